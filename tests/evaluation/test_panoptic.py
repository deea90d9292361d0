"""Panoptic and video scores, against the official scorers' figures and worked examples."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.support import panoptic
from tests.support.tensors import mirrored
from zoo import data, evaluation
from zoo.config.sections.data import PanopticData, VideoData
from zoo.data.demo.panoptic_folders import write_clips
from zoo.data.readers.panoptic import encodings


def answer(labels, instances, **more):
    """As a model would give it, with all instances equally sure."""
    labels, instances = np.asarray(labels), np.asarray(instances)
    classes, ids = np.unique([labels[instances > 0], instances[instances > 0]], axis=1)
    listed = {"classes": classes, "ids": ids, "scores": np.ones(len(ids)), "count": len(ids)}
    return {"labels": labels, "instances": instances, **listed, **more}


def scores_of(frames, kind=evaluation.PanopticEvaluator, **options):
    """Each frame is a row of true ids and one of predicted ids, as class * 10 + instance."""
    evaluator = kind(panoptic.model("ViPDeepLab", 3, ignore_label=9, max_depth=50, **options))
    for index, (truth, prediction, *depths) in enumerate(frames):
        sample = dict(zip(["mask", "instances"], np.divmod([truth], 10), strict=True))
        measured = answer(*np.divmod([prediction], 10))
        if depths:
            sample["depth"], measured["depth"] = (np.array([each], float) for each in depths)
        evaluator.update(data.Record(str(index), None, clip="clip"), sample, measured)
    return evaluator.result()


def test_pq_equals_panopticapi(real_data):
    config = PanopticData(dir=real_data("coco_panoptic"), val_split="all")
    dataset, folder = data.open_dataset(config, train=False), real_data("scoring") / "panoptic"
    model = panoptic.model("PanopticDeepLab", dataset.num_classes, things=dataset.things)
    evaluator = evaluation.PanopticEvaluator(model)
    entries = json.loads((folder / "prediction.json").read_text())["annotations"]
    for record in dataset.val:
        (entry,) = (each for each in entries if each["image_id"] == record.id)
        ids = np.asarray(Image.open(folder / "prediction" / entry["file_name"])) @ [1, 256, 256**2]
        labels = np.full(ids.shape, 255)
        for segment in entry["segments_info"]:
            labels[ids == segment["id"]] = dataset.category_ids.index(segment["category_id"])
        evaluator.update(record, record.read(), answer(labels, ids))

    scores = evaluator.result()
    for part, figures in json.loads((folder / "expected.json").read_text()).items():
        for name in "pq", "sq", "rq":
            key = name if part == "all" else f"{name}_{part}"
            assert scores[key] == pytest.approx(figures[name], abs=1e-5), key
    assert sum(each is not None for each in scores["per_class"].values()) == 9


def test_video_scores_equal_deeplab2s_also_when_merged(real_data):
    folder = real_data("scoring") / "video"
    model = panoptic.model("ViPDeepLab", 19, things=[11, 13])
    merged, by_clip = evaluation.VideoEvaluator(model), []
    for clip in sorted((folder / "truth").iterdir()):
        evaluator = evaluation.VideoEvaluator(model)
        for path in sorted(clip.iterdir()):
            truth, prediction = (
                (
                    *encodings.read_step(folder / side / clip.name / path.name),
                    encodings.read_depth(folder / f"{side}_depth" / clip.name / path.name, 256),
                )
                for side in ("truth", "prediction")
            )
            sample = dict(zip(["mask", "instances", "depth"], truth, strict=True))
            record = data.Record(str(path), path, clip=clip.name)
            evaluator.update(record, sample, answer(*prediction[:2], depth=prediction[2]))
        by_clip.append(evaluator.result()["stq"])
        merged.merge(json.loads(json.dumps(evaluator.state())))

    scores, expected = merged.result(), json.loads((folder / "expected.json").read_text())
    assert by_clip == pytest.approx(expected.pop("STQ_per_sequence"), abs=1e-5)
    for name, figure in expected.items():
        key = "stq_iou" if name == "IoU" else name.lower().replace("@", "_")
        assert scores[key] == pytest.approx(figure, abs=1e-5), key


def test_void_and_crowds_excuse_a_prediction():
    truth = [0, 0, 0, 0, 11, 11, 11, 90, 10, 10, 90, 90, 21]
    found = [0, 0, 0, 11, 11, 11, 11, 11, 12, 12, 22, 22, 0]
    scores = scores_of([(truth, found)])
    assert list(scores["per_class"].values()) == pytest.approx([3 / 5, 3 / 4, 0])
    assert list(scores["rq_per_class"].values()) == [1, 1, 0]
    assert (scores["pq_stuff"], scores["pq_things"]) == pytest.approx((3 / 5, 3 / 8))
    assert scores["mean_iou"] == pytest.approx((3 / 5 + 5 / 6 + 0) / 3)
    assert scores["never_predicted"] == ["class_2"]


def test_mask_ap_counts_things_alone():
    scores = scores_of([([0, 11, 11, 12, 12, 21, 21], [0, 13, 13, 14, 14, 0, 0])])
    assert scores["mask_ap"] == pytest.approx(0.5)


def test_a_swap_of_ids_costs_association_and_not_single_frames():
    frames = [([11, 12, 0], [11, 12, 0]), ([11, 12, 0], [12, 11, 0])]
    scores = scores_of(frames, evaluation.VideoEvaluator)
    assert (scores["pq"], scores["vpq_1"], scores["vpq_2"], scores["vpq_3"]) == (1, 1, 0.5, None)
    assert (scores["aq"], scores["stq"]) == pytest.approx((1 / 3, 3**-0.5))


def test_depth_errors_and_dvpq():
    ids = [11] * 5
    frames = [(ids, ids, [10, 10, 10, 10, 0], [10, 10, 12, 14, 40]), (ids, ids, [0] * 5, [1] * 5)]
    scores = scores_of(frames, evaluation.VideoEvaluator, vpq_windows=[1])
    assert (scores["abs_rel"], scores["sq_rel"]) == pytest.approx((0.6 / 4, 0.2 / 4))
    assert scores["silog"] == pytest.approx(100 * np.std(np.log([1, 1, 1.2, 1.4])))
    assert (scores["depth_inliers"], scores["dq_1.1"]) == (0.75, 0.5)
    by_tolerance = [scores[f"dvpq_{each}"] for each in (0.5, 0.25, 0.1)]
    assert by_tolerance == pytest.approx([1, (4 / 5 + 1) / 2, (3 / 5 + 1) / 2])


@pytest.mark.slow
def test_clips_shared_over_devices_score_as_on_one(tmp_path):
    write_clips(tmp_path, train=0, val=3, size=(32, 48))
    records = data.open_dataset(VideoData(dir=tmp_path), train=False, depth=True).val[:24]
    results = []
    for strategy in None, mirrored(2):
        with mirrored(2).scope():
            model = panoptic.make_eager_to_find_things(
                panoptic.model("MotionDeepLab", 6, things=[4, 5])
            )
        results.append(evaluation.Scorer(evaluation.VideoEvaluator(model), records, strategy)())

    by_hand = evaluation.VideoEvaluator(model)
    for start in 0, 10, 20:
        samples = [record.read() for record in records[start : start + 10]]
        answers = model(np.stack([each["image"] for each in samples]))
        for index, sample in enumerate(samples):
            measured = {key: each[index].numpy() for key, each in answers.items()}
            by_hand.update(records[start + index], sample, measured)
    assert results[0]["images"] == 24 and by_hand.result()["aq"] > 0
    for scores in results:
        assert scores["aq"] == pytest.approx(by_hand.result()["aq"], rel=1e-6)
