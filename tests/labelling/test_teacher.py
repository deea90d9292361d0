"""`--teacher` and `--unlabelled`, with teachers whose right answers are known."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.support import detectors, painted, processes, runs
from tests.support.commands import zoo_command
from tests.test_docs import RECIPES
from zoo import models
from zoo.data import transforms
from zoo.data.demo.picture_folders import write_figures
from zoo.data.demo.scenes import Scene
from zoo.errors import UserError
from zoo.labelling.model import LabellingModel
from zoo.labelling.teacher import Teacher
from zoo.training import teaching

SMALL = "--backbone=Twig", "--backbone_weights=none", "--image_size=64", "--batch_size=2"
DENSE = "--config=realtime", *SMALL, "--epochs=1", "--steps_per_epoch=2", "--set=augment.mosaic=0"


def write_photos(folder, images):
    folder.mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{'p' * (number + 1)}.png")
    return folder


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """A teacher with the threshold 0.4, labelled `boxes`, and `photos` of fainter patches."""
    root, model = tmp_path_factory.mktemp("teacher"), painted.PatchFinder()
    model.thresholds = models.Thresholds(0.4)
    model.save(root / "finder.keras")
    painted.write_boxes(root / "boxes", train=painted.labelled([0]), valid=painted.labelled([1]))
    write_photos(root / "photos", [painted.patches(n, (0.8, 0.3, 0.1))[0] for n in range(10, 16)])
    return root


def taught(task, student, *flags):
    """Returns the data as it is checked, and as the student trains on it."""
    config = RECIPES[task].parse([f"--model_name={student}", *map(str, flags)])
    teacher = Teacher(config.teacher.model, config)
    dataset = teacher.open_dataset(config)
    return dataset, teacher.with_targets(dataset, getattr(models, student, None))


def flags(place, *more):
    return f"--teacher={place}/finder.keras", f"--unlabelled={place}/photos", *more


def test_a_dense_student_gets_soft_boxes_and_peoples_labels_are_a_quarter(place):
    checked, trained = taught(
        "detection", "DenseDetector", *flags(place, f"--data_dir={place}/boxes")
    )
    assert [bool(r.labelled_by) for r in checked.train] == [False] + [True] * 6
    assert [bool(r.labelled_by) for r in trained.train] == [False] * 2 + [True] * 6
    assert (
        not checked.is_model_labelled and trained.train[0].read()["confidences"].tolist() == [1] * 3
    )
    boxes, sample = painted.patches(10)[1], trained.train[2].read()
    assert checked.train[1].objects.boxes.tolist() == boxes[:1]
    assert sample["boxes"].tolist() == boxes[:2] and "instance_masks" not in sample
    np.testing.assert_allclose(sample["confidences"], [1, 0.5 * 0.3 / 0.4], atol=0.01)


def test_another_student_is_not_shown_what_the_teacher_is_unsure_of(place):
    _, trained = taught("detection", "MaskRCNN", *flags(place))
    sample, original = trained.train[0].read(), trained.train[0].read_image()
    assert sample["classes"].tolist() == [0] and sample["instance_masks"].min() == 1
    is_changed = (sample["image"] != original).any(axis=-1)
    np.testing.assert_array_equal(is_changed, original[..., 1] > 0)


def test_a_confidence_scales_what_the_dense_detector_learns_of_a_box():
    model, batch = detectors.detector("DenseDetector"), detectors.images_with_objects()

    def losses(confidence):
        more = {} if confidence is None else {"confidences": np.full((4, 4), confidence, "f4")}
        return {k: float(v.total) for k, v in model.compute_losses(batch | more, False).items()}

    plain, full, half, none = map(losses, (None, 1, 0.5, 0))
    assert full == plain and none["giou"] == 0 < plain["giou"]
    assert half == pytest.approx({key: (full[key] + none[key]) / 2 for key in full}, rel=1e-5)


def test_predictions_are_made_once_and_again_for_another_teacher(place, monkeypatch, tmp_path):
    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path))
    seen, predict = [], LabellingModel.predict_stream

    def counting(self, records):
        return predict(self, (seen.append(record) or record for record in records))

    monkeypatch.setattr(LabellingModel, "predict_stream", counting)
    first = taught("detection", "DenseDetector", *flags(place))[0]
    next(tmp_path.glob("predictions/*/*.npz")).write_bytes(b"damaged")
    taught("detection", "DenseDetector", *flags(place, "--class_names=red <b>,=blue"))
    assert len(seen) == 6 + 1
    other = "--set=teacher.settings={threshold: 0.2}"
    second = taught("detection", "DenseDetector", *flags(place, other))[0]
    assert len(seen) == 7 + 6 and first.train[0].labelled_by != second.train[0].labelled_by


def test_a_classifier_teaches_its_probabilities_but_not_near_ties(tmp_path):
    write_figures(tmp_path / "figures", count=20, side=32)
    photos = write_photos(tmp_path / "photos", [Scene(n, 32, 32).frame().image for n in range(20)])
    names = sorted((path.name for path in (tmp_path / "figures").iterdir()), reverse=True)
    model = models.Classifier(4, detectors.Twig(), class_names=names, image_size=32)
    kernel = model.head.get_layer("logits").kernel
    kernel.assign(400 * kernel)
    model.save(file := tmp_path / "teacher.keras")
    given = f"--teacher={file}", f"--unlabelled={photos}", f"--data_dir={tmp_path}/figures"
    _, trained = taught("classification", "Classifier", *given)

    results = {r.source: r["probabilities"][::-1] for r in zoo.load(file).predict(photos)}
    sure = {path: p for path, p in results.items() if np.sort(p)[-1] >= 2 * np.sort(p)[-2]}
    targets = {r: transforms.one_hot(r.read(), 4)["label"].numpy() for r in trained.train}
    assert {r.image for r in targets if r.labelled_by} == sure.keys() and 0 < len(sure) < 20
    for record, target in targets.items():
        expected = sure[record.image] if record.labelled_by else np.eye(4)[record.label]
        np.testing.assert_allclose(target, expected, atol=1e-5)


def test_a_segmenter_teaches_its_sure_pixels_and_other_classes_as_background(tmp_path):
    photos = write_photos(tmp_path / "photos", [Scene(n, 32, 48).frame().image for n in range(3)])
    model = runs.Sprout(3, runs.Stump(), class_names=["sky", "road", "tree"])
    kernel = model.head.get_layer("logits").kernel
    kernel.assign(10 * kernel)
    model.save(file := tmp_path / "teacher.keras")
    given = f"--teacher={file}", f"--unlabelled={photos}", "--class_names=Tree"
    _, trained = taught("segmentation", "Sprout", *given)
    sample = trained.train[0].read()
    probabilities = model(sample["image"][None].astype("float32"))[0].numpy()
    expected = np.where(probabilities.max(-1) >= 0.7, probabilities.argmax(-1) == 2, 255)
    assert trained.class_names == ["background", "Tree"] and 0.05 < np.mean(expected == 255) < 0.95
    assert np.mean(sample["mask"] == expected) > 0.999


def test_without_labels_the_score_is_called_agreement(place, tmp_path):
    output = zoo_command(
        "detection", *DENSE, "--model_name=DenseDetector", *flags(place), f"--model_dir={tmp_path}"
    )
    scores, page = runs.scores(tmp_path), (tmp_path / "report.html").read_text()
    assert (
        "agreement_ap" in scores
        and not {"ap", "ap75", "f1"} & scores.keys()
        and "val_ap" not in output
    )
    assert "val_agreement_ap" in runs.history(tmp_path)[0] and "model-labelled" in output
    assert "agreement with the teacher" in page and "red <b>" not in page
    assert "Model-labelled" in (tmp_path / "coco" / "truth.json").read_text()
    assert zoo.load(tmp_path).class_names == painted.NAMES
    with pytest.raises(UserError, match="needs --data_dir"):
        zoo.load(tmp_path).evaluate()


def test_a_student_resumes_exactly_is_compared_and_starts_anew_for_new_photos(scenes, tmp_path):
    teacher, whole, parts = (tmp_path / name for name in ("teacher", "whole", "parts"))
    runs.train(scenes, teacher, "--epochs=2")
    photos = write_photos(
        tmp_path / "photos", [Scene(n, 40, 56).frame().image for n in range(90, 94)]
    )
    shutil.copy(scenes / "JPEGImages" / "scene_0020.jpg", photos)  # A validation image.
    more = f"--teacher={teacher}", f"--unlabelled={photos}", "schedule.name=constant"
    runs.train(scenes, whole, *more, "--epochs=2")
    runs.train(scenes, parts, *more, "--epochs=1")
    runs.train(scenes, parts, *more, "--epochs=2")
    runs.assert_same_run(parts, whole)

    counts = json.loads((whole / "data_report.json").read_text())["splits"]
    assert (counts["train"]["images"], counts["train"]["model_labelled"]["images"]) == (20, 4)
    compared = json.loads((whole / "teacher.json").read_text())
    for role, run in ("teacher", teacher), ("student", whole):
        best = json.loads((run / "best.json").read_text())["mean_iou"]
        assert compared[role]["score"] == pytest.approx(best) and compared[role]["milliseconds"] > 0
        assert (
            f"<td>{best:.3f}</td><td>{compared[role]['milliseconds']}"
            in (whole / "report.html").read_text()
        )

    Image.fromarray(Scene(99, 40, 56).frame().image).save(photos / "new.png")
    runs.train(scenes, parts, *more, "--epochs=1")
    assert (parts / "earlier" / "1" / "teacher.json").is_file()


def test_without_labels_no_copy_of_a_held_out_image_is_trained_on(place, tmp_path):
    images = [painted.patches(seed)[0] for seed in range(10)]
    photos = write_photos(tmp_path / "photos", images + [image[:, ::-1] for image in images])
    given = f"--teacher={place}/finder.keras", f"--unlabelled={photos}"
    dataset, _ = taught("detection", "DenseDetector", *given)
    train, val = ({len(r.image.stem) % 10 for r in each} for each in (dataset.train, dataset.val))
    assert train and val and not train & val


def test_the_data_check_shows_what_a_teacher_adds(place, tmp_path):
    given = flags(
        place, f"--data_dir={place}/boxes", f"--model_dir={tmp_path}", "--mode=check_data"
    )
    output = zoo_command("detection", *DENSE, *given)
    assert ["grün", "1", "0", "1"] in [line.split() for line in output.splitlines()]
    assert ["red", "<b>", "7", "6", "1"] in [line.split() for line in output.splitlines()]


def test_without_photos_the_teacher_labels_the_training_images_again(place):
    given = f"--teacher={place}/finder.keras", f"--data_dir={place}/boxes"
    own, again = taught("detection", "DenseDetector", *given)[1].train
    assert own.image == again.image and again.labelled_by and not own.labelled_by


@pytest.mark.slow
def test_auto_trains_the_teacher_first_and_resumes_either_stage(tmp_path):
    write_figures(tmp_path / "figures", count=20, side=32)
    photos = write_photos(tmp_path / "photos", [Scene(n, 32, 32).frame().image for n in range(8)])
    command = ["classification", "--config=realtime", *SMALL, "--epochs=1", "--steps_per_epoch=2"]
    command += [f"--data_dir={tmp_path}/figures", f"--model_dir={tmp_path}/run", "--teacher=auto"]
    command += [f"--unlabelled={photos}", "--set=teacher.settings={train.steps_per_epoch: 3}"]
    first, second = zoo_command(*command), zoo_command(*command)
    assert "DINOv2" in first and "finished" not in first and second.count("run finished") == 2
    assert zoo.load(tmp_path / "run" / "teacher").config.train.steps_per_epoch == 3


def test_autos_teacher_gets_a_third_of_the_minutes_and_none_of_those_added(tmp_path, monkeypatch):
    shares = []

    def train(task, arguments):
        shares.append(arguments.flags["train.minutes"])
        (tmp_path / "teacher").mkdir(exist_ok=True)
        stored = {"versions": {}, "train": {"minutes": shares[-1]}}
        (tmp_path / "teacher/config.yaml").write_text(json.dumps(stored))

    monkeypatch.setattr(teaching, "run_script", train)
    monkeypatch.setattr(teaching, "Teacher", lambda *_: None)
    for minutes in 30, 90:
        given = "--teacher=auto", f"--minutes={minutes}", f"--model_dir={tmp_path}"
        teaching.open_teacher(RECIPES["detection"].parse(given), replicas=1)
    assert shares == [10, 10]


@pytest.mark.parametrize(
    ("task", "given", "message"),
    [
        ("detection", ["--unlabelled={}/photos"], "Add --teacher=auto"),
        ("detection", ["--teacher=auto", "--unlabelled={}/photos"], "needs --data_dir"),
        ("detection", ["--teacher={}/finder.keras", "--unlabelled={}/gone"], "Check --unlabelled"),
        ("detection", ["--teacher={}/gone", "--unlabelled={}/photos"], "is not a run"),
        ("detection", ["--teacher={}/finder.keras"], "Add --unlabelled"),
        ("segmentation", ["--teacher={}/finder.keras"], "cannot teach segmentation"),
        (
            "detection",
            ["--teacher=auto", "--data_dir={}/boxes", "--unlabelled={}/finder.keras"],
            "no image or video",
        ),
        ("gan", ["--teacher={}/finder.keras"], "teacher"),
        (
            "detection",
            ["--teacher={}/finder.keras", "--unlabelled={}/photos", "--class_names=grün,cat"],
            "does not know cat",
        ),
        (
            "detection",
            ["--teacher={}/finder.keras", "--unlabelled={}/photos", "--class_names==blue"],
            "finds no =blue",
        ),
    ],
)
def test_mistakes(place, tmp_path, task, given, message):
    with pytest.raises(SystemExit) as stop:
        zoo_command(task, f"--model_dir={tmp_path}", *(each.format(place) for each in given))
    assert message in stop.value.__notes__[0]


def test_several_sources_by_commas_or_by_repeating_the_flag(tmp_path):
    (own := tmp_path / "a,b").mkdir()
    given = "--teacher=auto", "--data_dir=.", f"--unlabelled={own}", "--unlabelled=/c,/d.mp4"
    config = RECIPES["detection"].parse(given)
    assert list(map(str, config.teacher.unlabelled)) == [str(own), "/c", "/d.mp4"]


@pytest.mark.slow
def test_two_workers_are_taught_as_one_device_is(scenes, tmp_path):
    runs.train(scenes, tmp_path / "teacher")
    photos = write_photos(tmp_path / "photos", [Scene(n, 40, 56).frame().image for n in (90, 91)])
    more = f"--teacher={tmp_path}/teacher", f"--unlabelled={photos}", "optimizer.name=sgd"
    runs.train(scenes, tmp_path / "alone", *more)
    command = "-m", "tests.support.recipe", *runs.flags(scenes, tmp_path / "run", *more)
    with processes.workers(*command) as workers:
        assert "Student (Sprout)" in "".join(map(processes.finish, workers))
    ours, theirs = (runs.newest(tmp_path / name).weights() for name in ("run", "alone"))
    for name, weight in ours.items():
        np.testing.assert_allclose(weight, theirs[name], atol=1e-4)
