"""The panoptic and video recipes as people run them."""

import json
import shutil

import av
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from zoo_recipes import panoptic_coco, video_step

from tests.support import panoptic, processes, runs
from zoo import data, models, serving
from zoo.config.sections.data import PanopticData
from zoo.data.demo.panoptic_folders import write_clips, write_panoptic_scenes
from zoo.data.readers.panoptic import encodings
from zoo.errors import UserError
from zoo.serving.video import video_files

PRESETS = processes.ROOT / "recipes" / "configs"


def main(name, *flags):
    recipe = panoptic_coco if name == "PanopticDeepLab" else video_step
    recipe.main(recipe.command_line.parse([f"--model_name={name}", *map(str, flags)]))


def train_small(name, data_dir, model_dir, *more):
    main(
        *(name, f"--model_kwargs={panoptic.SMALL}", "--backbone=Twig", "--backbone_weights=none"),
        *("--image_size=32x64", "--batch_size=2", "--steps_per_epoch=3", "--epochs=1"),
        *(f"--data_dir={data_dir}", f"--model_dir={model_dir}", "--set=schedule.warmup_steps=0"),
        *("--set=inference={center_window: 5, stuff_area: 0}", *more),
    )


def command(name, *flags, model_dir, monkeypatch):
    monkeypatch.setattr(processes, "PATIENCE", 3600)
    recipe = "panoptic_coco.py" if name == "PanopticDeepLab" else "video_step.py"
    flags = f"--model_name={name}", f"--model_dir={model_dir}", *flags
    print(processes.run(processes.ROOT / "recipes" / recipe, *flags))
    return runs.scores(model_dir)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    write_clips(root := tmp_path_factory.mktemp("clips"), train=4, val=1, size=(40, 56))
    return root


@pytest.fixture(scope="module")
def still_run(clips, tmp_path_factory):
    train_small("PanopticDeepLab", clips, run := tmp_path_factory.mktemp("still"))
    return run


@pytest.fixture(scope="module")
def predictor():
    return serving.VideoPredictor(
        panoptic.make_eager_to_find_things(panoptic.model("MotionDeepLab"))
    )


def test_predictions_are_coco_panoptic_data(tmp_path):
    write_panoptic_scenes(root := tmp_path / "scenes", train=4, val=2, size=(40, 56))
    train_small(
        "PanopticDeepLab",
        root,
        run := tmp_path / "run",
        "--set=augment={crop_size: 32, mosaic: 1, copy_paste: 1, vertical_flip: true}",
    )
    scores = runs.scores(run)
    assert {"pq", "sq_things", "rq_stuff", "mean_iou", "mask_ap", "sq_per_class"} < scores.keys()

    # With its own answers for labels, a model is perfect.
    maps = root / "annotations" / "panoptic_own"
    flags = "PanopticDeepLab", f"--model_dir={run}", "--set=inference.center_threshold=0"
    main(*flags, "--mode=predict", f"--input={root / 'val'}", f"--output_dir={maps}")
    (maps / "panoptic.json").rename(maps.with_suffix(".json"))
    main(*flags, "--mode=eval", "--set=data.val_split=own")
    assert scores["pq"] < runs.trial_scores(run)["pq"] == 1
    assert data.open_dataset(PanopticData(dir=root)).category_ids == [1, 2, 3, 4, 5, 6]

    with pytest.raises(UserError, match="things and ignored label"):
        main(*flags, "--mode=eval", "--set=data.things=[car]")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["MotionDeepLab", "ViPDeepLab"])
def test_a_tracker_starts_from_a_still_model(name, clips, still_run, tmp_path):
    train_small(name, clips, tmp_path, f"--initial_checkpoint={still_run}")
    log = (tmp_path / "run.log").read_text()
    (new,) = (line for line in log.splitlines() if "skipped" in line)
    assert "not in the file" in new and "backbone/" not in new and "semantic" not in new
    assert ("widening" in new) == (name == "MotionDeepLab")
    scores = runs.scores(tmp_path)
    assert {"stq", "vpq_4", "pq"} < scores.keys()
    assert ({"dstq", "dvpq", "abs_rel"} < scores.keys()) == (name == "ViPDeepLab")


@pytest.mark.slow  # The shared contracts have a quick test of exact resuming.
def test_a_video_run_resumes_exactly_and_predicts_a_video_file(clips, tmp_path):
    flags = "--epochs=2", "--set=checkpoints.every_steps=4"
    train_small("MotionDeepLab", clips, tmp_path / "whole", *flags)
    shutil.copytree(tmp_path / "whole", run := tmp_path / "cut")
    (run / "checkpoints" / "step_00000006.npz").unlink()
    train_small("MotionDeepLab", clips, run, *flags)
    runs.assert_same_run(run, tmp_path / "whole")

    with video_files.writing(film := tmp_path / "a b:c.mp4", video_files.Fraction(25)) as append:
        for frame in panoptic.clip(frames=4)["image"]:
            append(frame)
    flags = "--mode=predict", f"--input={film}", "--set=prediction.format=davis"
    main("MotionDeepLab", f"--model_dir={run}", *flags)
    assert Image.open(run / "predictions/panoptic_maps/a b:c/000003.png").mode == "P"
    with (run / "predictions/overlays/a b:c.mp4").open("rb") as file, av.open(file) as shown:
        assert (shown.streams.video[0].frames, shown.streams.video[0].average_rate) == (4, 25)


def test_clips_that_fail_are_named_after_the_rest(predictor, tmp_path):
    frames = panoptic.clip(frames=5, size=(33, 47))["image"]
    for clip, numbers in ("good", [8, 9, 10]), ("gap", [0, 1, 3, 4]), ("sizes", [0, 1]):
        (tmp_path / "in" / clip).mkdir(parents=True)
        for frame, number in zip(frames, numbers, strict=False):
            cut = frame[number:] if clip == "sizes" else frame
            Image.fromarray(cut).save(tmp_path / "in" / clip / f"f{number}.png")
    (tmp_path / "in" / "text.mp4").write_text("ffconcat version 1.0\nfile good/f8.png\n")

    with pytest.raises(UserError, match="Predicted 1 of 4 clips") as caught:
        serving.predict_clips(predictor, tmp_path / "in", tmp_path / "out")
    for part in "between f1 and f3", "one size", "text.mp4 cannot be read":
        assert part in str(caught.value)
    _, tracks = encodings.read_step(tmp_path / "out/panoptic_maps/good/f10.png")
    np.testing.assert_array_equal(tracks, predictor.model(frames[:3])["instances"][2])


def test_a_data_sets_folder_is_predicted_by_clip_and_replaces_longer_results(
    predictor, clips, tmp_path
):
    source, out = shutil.copytree(clips / "train", tmp_path / "train"), tmp_path / "out"
    assert serving.predict_clips(predictor, source, out, settings="") == 8
    max(source.glob("*_leftImg8bit.jpg")).unlink()
    assert serving.predict_clips(predictor, source, out, settings="") == 7
    counts = [len(list(each.iterdir())) for each in sorted(out.glob("panoptic_maps/train/*"))]
    assert counts == [2, 2, 2, 1]


def test_labels_are_never_overwritten(predictor, tmp_path):
    for part in "images", "panoptic_maps":
        (tmp_path / part / "0002").mkdir(parents=True)
        Image.new("RGB", (32, 32)).save(tmp_path / part / "0002" / "0.png")
    with pytest.raises(UserError, match="is not a prediction"):
        serving.predict_clips(predictor, tmp_path / "images", tmp_path)


def test_more_tracks_than_the_divisor_is_an_error(predictor, tmp_path):
    small = serving.VideoPredictor(predictor.model, models.Grouping(center_window=3), divisor=2)
    frame = panoptic.clip()["image"][0]
    Image.fromarray(frame).save(tmp_path / "0.png")
    with pytest.raises(UserError, match="divisor 2 allows"):
        serving.predict_clips(small, tmp_path / "0.png", tmp_path / "out")
    with pytest.raises(tf.errors.InvalidArgumentError, match="divisor 2 allows"):
        small.signatures()["first_frame"].function(frame)


@pytest.mark.parametrize(
    "path", [*PRESETS.glob("panoptic_*"), *PRESETS.glob("video_*")], ids=lambda path: path.stem
)
def test_presets_suit_their_models(path):
    kind, _, preset = path.stem.partition("_")
    recipe = panoptic_coco if kind == "panoptic" else video_step
    config = recipe.command_line.parse([f"--config={preset}"])
    model = panoptic.model(config.model.name, **config.model.kwargs)
    assert json.dumps(model.get_config()) and isinstance(model, models.Tracker) == (kind == "video")
    assert config.loss.weights.keys() <= {"center", "depth", *getattr(model, "offset_heads", ())}


@pytest.mark.parametrize(
    ("name", "score", "least"),
    [
        pytest.param("PanopticDeepLab", "pq", 0.6, marks=pytest.mark.slow(part="learn-panoptic")),
        pytest.param("MotionDeepLab", "stq", 0.6, marks=pytest.mark.slow(part="learn-video")),
        pytest.param("ViPDeepLab", "vpq", 0.5, marks=pytest.mark.slow(part="learn-video")),
    ],
)
def test_the_demo(name, score, least, tmp_path, monkeypatch):
    scores = command(name, model_dir=tmp_path, monkeypatch=monkeypatch)
    assert scores[score] >= least
    assert name != "ViPDeepLab" or scores["abs_rel"] < 0.15


@pytest.mark.slow(part="learn-panoptic")
def test_overfitting_real_coco(real_data, tmp_path, monkeypatch):
    scores = command(
        *("PanopticDeepLab", f"--data_dir={real_data('coco_panoptic')}", "--backbone=ResNet18"),
        *("--model_kwargs={'filters': 64, 'sigma': 4}", "--image_size=416x640", "--batch_size=2"),
        *("--epochs=1", "--steps_per_epoch=200", "--learning_rate=1e-2"),
        "--set=data={train_split: all, val_split: all}",
        "--set=augment={scales: [1, 1], flip: false}",
        "--set=inference={center_window: 7, stuff_area: 0}",
        "--set=optimizer.backbone_rate_scale=0.03",
        "--set=loss.weights.offset=0.05",
        model_dir=tmp_path,
        monkeypatch=monkeypatch,
    )
    assert scores["pq"] >= 0.6


@pytest.mark.slow(part="learn-video")
def test_following_real_objects_through_frames_that_were_held_out(real_data, tmp_path, monkeypatch):
    source, root = real_data("davis"), tmp_path / "davis"
    for path in source.glob("*/480p/*/*"):
        part = "train" if int(path.stem) < 24 else "val"
        link = root / path.parts[-4] / f"{path.parent.name}-{part}" / path.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
    (root / "ImageSets").mkdir()
    for part in "train", "val":
        names = [clip.name for clip in root.glob(f"JPEGImages/*-{part}")]
        (root / "ImageSets" / f"{part}.txt").write_text("\n".join(sorted(names)))
    scores = command(
        *("MotionDeepLab", f"--data_dir={root}", "--backbone=ResNet18", "--image_size=192x320"),
        *(
            "--model_kwargs={'filters': 64}",
            "--batch_size=4",
            "--epochs=1",
            "--steps_per_epoch=300",
        ),
        *("--learning_rate=3e-3", "--set=augment.scales=[0.5, 2]"),
        model_dir=tmp_path / "run",
        monkeypatch=monkeypatch,
    )
    assert scores["stq"] >= 0.5


@pytest.mark.slow(part="learn-video")
def test_fitting_real_depth(real_data, tmp_path, monkeypatch):
    scores = command(
        *("ViPDeepLab", f"--data_dir={real_data('rgbd')}", "--backbone=ResNet18"),
        *("--model_kwargs={'filters': 64}", "--image_size=192x256", "--batch_size=2", "--epochs=1"),
        *("--steps_per_epoch=200", "--learning_rate=3e-3", "--set=augment.scales=[1, 1]"),
        model_dir=tmp_path,
        monkeypatch=monkeypatch,
    )
    assert scores["abs_rel"] < 0.15
