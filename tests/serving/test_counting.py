"""Objects are counted by image, and in a video by their tracks."""

import csv

import numpy as np
import pytest
from PIL import Image

from tests.support import painted
from tests.support.commands import zoo_command
from zoo import serving
from zoo.errors import UserError
from zoo.serving.results.base import Input
from zoo.serving.results.detection import DetectionResult
from zoo.serving.video.tracking import with_ids

RED, GREEN, BLUE = painted.NAMES
FRAME = Input(np.zeros((200, 100, 3), np.uint8))


def table(path):
    return list(csv.reader(path.read_text().splitlines()))


def test_each_image_has_a_line_also_when_the_job_goes_on_later(finder, tmp_path):
    twice = np.hstack([painted.scene(), painted.scene(0, (0.9, 0, 0))])
    assert finder.predict(twice).counts == {RED: 2, GREEN: 1, BLUE: 1}
    assert finder.predict(twice).above(0.7).counts[GREEN] == 0
    (photos := tmp_path / "photos").mkdir()
    for name, image in {"b.png": twice, "a.png": 0 * twice}.items():
        Image.fromarray(image).save(photos / name)
        out = finder.save_predictions(photos, tmp_path / "out")
    assert table(out / "counts.csv") == [
        ["file", RED, GREEN, f"'{BLUE}"],
        ["a.png", "0", "0", "0"],
        ["b.png", "2", "1", "1"],
    ]
    (out / "counts.csv").write_text("mine")
    with pytest.raises(UserError, match=r"counts\.csv exists"):
        finder.save_predictions(photos, out)


def test_a_video_counts_tracks_and_crossings_but_no_flicker(finder_file, tmp_path):
    """Red goes right and green goes left. Blue shows in one frame only."""
    frames = [painted.scene(6 * n, (0.9, 0.7, 0.9 * (n == 5))) for n in range(16)]
    video = painted.write_video(tmp_path / "a.mp4", frames)
    flags = f"--model={finder_file}", f"--input={video}", f"--output_dir={tmp_path / 'out'}"
    assert f"a.mp4, right to left: 1 {GREEN}" in zoo_command("predict", *flags, "--line=80,0,80,96")
    assert table(tmp_path / "out/track_counts.csv") == [
        ["file", "class", "tracks", "left_to_right", "right_to_left"],
        ["a.mp4", RED, "1", "1", "0"],
        ["a.mp4", GREEN, "1", "0", "1"],
        ["a.mp4", f"'{BLUE}", "0", "0", "0"],
    ]
    assert table(tmp_path / "out/counts.csv")[5:7] == [
        ["a.mp4", "4", "1", "1", "0"],
        ["a.mp4", "5", "1", "1", "1"],
    ]
    assert len(table(tmp_path / "out/a_tracks.txt")) == 2 * 16


@pytest.mark.parametrize(
    ("line", "path", "crossings"),
    [
        ((50, 0, 50, 100), [(30, 50), *[(49, 50), (51, 50)] * 5, (70, 50)], (1, 0)),
        ((50, 0, 50, 100), [(30, 50), (70, 50), (30, 50), (51, 50)], (1, 1)),
        ((50, 0, 50, 100), [(30, 50), (30, 150), (70, 150), (70, 50)], (0, 0)),
        ((50, 100, 50, 0), [(30, 50), (70, 50)], (0, 1)),
        ((0, 50, 100, 50), [(20, 70), (20, 30)], (1, 0)),
    ],
    ids=["jitter", "there and back", "round its end", "drawn upwards", "level"],
)
def test_crossings(line, path, crossings):
    counter = serving.TrackCounter(line)
    for x, y in path:
        arrays = {"boxes": [[x - 10, y - 10, x + 10, y + 10]], "classes": [0], "ids": [4]}
        counter.update(DetectionResult({k: np.array(v) for k, v in arrays.items()}, FRAME, ["a"]))
    assert (counter.left_to_right["a"], counter.right_to_left["a"]) == crossings
    assert counter.tracks == {"a": 1}


@pytest.mark.parametrize(
    "line", ["1234", (1, 2, 3), (5, 5, 5, 5), (0, 0, np.nan, 9), (150, 0, 150, 9), (0.5, 0, 0.5, 1)]
)
def test_a_line_that_nothing_could_cross_is_refused(line):
    empty = {"classes": np.zeros(0, int), "ids": np.zeros(0, int)}
    with pytest.raises(UserError, match="pixels"):
        serving.TrackCounter(line).update(DetectionResult(empty, FRAME, ["a"]))


@pytest.mark.parametrize(
    ("is_live", "expected"),
    [
        (False, [[0], [], [], [1], [1], [1]]),
        (False, [[1], [], [1], [], [1]]),
        (True, [[0], [], [], [0], [0], [1]]),
    ],
)
def test_a_track_has_no_id_before_it_is_confirmed(is_live, expected):
    def frame(count):
        objects = {"boxes": np.array([[0, 0, 9, 9]]), "scores": np.ones(1), "classes": np.zeros(1)}
        return FRAME._replace(is_live=is_live), {k: each[:count] for k, each in objects.items()}

    tracked = with_ids(map(frame, map(len, expected)), lambda objects: objects["scores"] > 0)
    assert [objects["ids"].tolist() for _, objects in tracked] == expected
