"""Every task reads video, and a detector's objects keep their ids."""

import csv
import json
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from benchmarks.tracking import identity_scores, kitti_tracks, tracked_with_noise
from tests.support import gans, painted, panoptic, videos
from tests.support.runs import Sprout, Stump
from tests.support.tensors import liven
from zoo import models, serving
from zoo.errors import UserError
from zoo.serving.video import video_files
from zoo.serving.video.tracking import ByteTracker

_BLEED = 4  # Pixels by which the codec widens a patch of colour.


def test_objects_keep_their_ids_while_they_pass_fade_and_vanish(finder, tmp_path):
    red = [0.9] * 4 + [0.3] * 3 + [0.9] * 3 + [0] * 2 + [0.9] * 4
    frames = [painted.scene(5 * n, (score, 0.7, 0)) for n, score in enumerate(red)]
    path = painted.write_video(tmp_path / "clip.MP4", frames)
    results = list(finder.predict(path))
    assert [each.frame for each in results] == list(range(16))
    ids = [dict(zip(each.names, each["ids"].tolist(), strict=True)) for each in results]
    assert ids == [{"red <b>": 1, "grün": 2} if score > 0.5 else {"grün": 2} for score in red]

    out = finder.save_predictions(path, tmp_path / "out")
    rows = np.loadtxt(out / "clip_tracks.txt", delimiter=",")
    entries = json.loads((out / "detections.json").read_text())
    assert rows.shape == (sum(map(len, ids)), 10)
    expected = [[e["frame"] + 1, e["track_id"], *e["bbox"], e["score"]] for e in entries]
    np.testing.assert_allclose(rows[:, :7], expected, atol=0.01)
    assert [painted.NAMES[int(n) - 1] for n in rows[:, 7]] == [e["category_name"] for e in entries]
    np.testing.assert_allclose(rows[0, :6], [1, 1, 6, 6, 39, 39], atol=_BLEED)
    assert video_files.frame_rate(out / "clip_overlay.mp4") == Fraction(30000, 1001)
    assert video_files.frame_count(out / "clip_overlay.mp4") == 16


def test_an_overlay_keeps_each_frames_time(finder, tmp_path):
    frames = [videos.frame(painted.scene(shift)) for shift in range(4)]
    path = videos.write(tmp_path / "a.mkv", frames, milliseconds=[5000, 5033, 5600, 8000])
    out = finder.save_predictions(path, tmp_path / "out")
    assert videos.stored_times(out / "a_overlay.mp4") == pytest.approx([0, 0.033, 0.6, 3], abs=1e-3)


def test_weak_boxes_carry_a_track_round_a_corner():
    def ids(weak_score):
        tracker, found = ByteTracker(), []
        for frame in range(30):
            x, y = 3 * min(frame, 10), 3 * max(frame - 10, 0)
            scores = np.array([weak_score if 10 < frame < 25 else 0.9])
            box = np.array([[x, y, x + 40, y + 40]])
            found += tracker.update(box, scores, np.zeros(1), scores > 0.5).tolist()
        return found[-1]

    assert (ids(0.2), ids(0.01)) == (1, 2)


def test_real_tracks_with_noise(real_data):
    clips = kitti_tracks(real_data("scoring") / "video" / "truth")
    pairs = [pair for seed in range(3) for pair in tracked_with_noise(clips, 0.05, seed)]
    assert identity_scores(pairs)["idf1"] > 0.8


def test_the_identity_scores_on_a_worked_example():
    """One of two tracks changes its id after 3 of 5 frames."""
    clip = [([1, 2], [7, 8 if frame < 3 else 9]) for frame in range(5)]
    assert identity_scores([clip]) == {"idf1": 0.8, "switches": 1, "boxes": 10}


def test_a_phones_rotation_is_kept(finder, tmp_path):
    with av.open(tmp_path / "phone.mov", "w") as container:
        stream = container.add_stream("h264", 24, width=96, height=160)
        stream.set_display_rotation(90)
        frame = av.VideoFrame.from_ndarray(np.rot90(painted.scene(), -1).copy(), "rgb24")
        container.mux([*stream.encode(frame), *stream.encode()])
    out = finder.save_predictions(tmp_path / "phone.mov", tmp_path / "out")
    (shown,) = videos.images(out / "phone_overlay.mp4")
    assert shown.shape == (96, 160, 3)
    np.testing.assert_allclose(
        json.loads((out / "detections.json").read_text())[0]["bbox"], [6, 6, 39, 39], atol=_BLEED
    )


PREDICTORS = {
    "classification": lambda: serving.ClassificationPredictor(
        liven(models.Classifier(3, Stump(), image_size=32))
    ),
    "segmentation": lambda: serving.SegmentationPredictor(liven(Sprout(3, Stump(), image_size=32))),
    "panoptic": lambda: serving.PanopticPredictor(
        panoptic.make_eager_to_find_things(panoptic.model("PanopticDeepLab"))
    ),
    "translation": lambda: serving.TranslationPredictor(gans.model("Pix2Pix")),
}


@pytest.mark.parametrize("task", PREDICTORS)
def test_every_task_reads_videos_beside_images(task, tmp_path):
    predictor, out = PREDICTORS[task](), tmp_path / "out"
    (folder := tmp_path / "in" / "deep").mkdir(parents=True)
    Image.fromarray(painted.scene()).save(folder / "a.png")
    for count in 3, 2:  # The longer one's frames do not stay.
        painted.write_video(folder / "a.mp4", map(painted.scene, range(count)), Fraction(12))
        assert serving.predict_files(predictor, folder.parent, out) == count + 1
    frames = videos.images(out / "deep/a_overlay.mp4")
    assert np.shape(frames) == (2, 96, 160, 3)
    assert video_files.frame_rate(out / "deep/a_overlay.mp4") == 12
    assert len(list(out.glob("deep/a_frames/*"))) == 2 * (task != "classification")
    if task == "classification":
        with (out / "predictions.csv").open() as file:
            assert [row["frame"] for row in csv.DictReader(file)] == ["", "0", "1"]
    elif task == "panoptic":
        annotations = json.loads((out / "panoptic.json").read_text())["annotations"]
        assert [(out / each["file_name"]).is_file() for each in annotations] == [True] * 3
    elif task == "segmentation":
        last = videos.images(folder / "a.mp4")[-1]
        written = np.asarray(Image.open(out / "deep/a_frames/000001.png"))
        assert np.mean(written == predictor.predict_image(last)["labels"]) > 0.999
        (out / "deep/a_frames/notes.txt").write_text("mine")
        serving.predict_files(predictor, folder.parent, out)
        assert (out / "deep/a_frames/notes.txt").read_text() == "mine"


def test_a_damaged_video_costs_no_other_answer(finder, tmp_path):
    (tmp_path / "a.mp4").write_text("no")
    painted.write_video(tmp_path / "b.mp4", [painted.scene()])
    with pytest.raises(UserError, match=r"Predicted 1 of 2 .*\n.*a\.mp4 cannot be read"):
        finder.save_predictions(tmp_path, tmp_path / "out")
    assert len(json.loads((tmp_path / "out/detections.json").read_text())) == 3
    with pytest.raises(UserError, match="cannot be read"):
        finder.predict(tmp_path / "a.mp4")
