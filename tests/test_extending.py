"""The page on extending works as it is written."""

import json
import shlex
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from tests.contracts import cases
from tests.support.processes import RECIPE, ROOT, run
from tests.test_docs import blocks
from zoo import data, tasks
from zoo.config.sections.data import DetectionData, SegmentationData
from zoo.data.fields import schema
from zoo.errors import UserError
from zoo.evaluation.protocol import better_is

PAGE = ROOT / "docs/extending.md"


@pytest.mark.slow(part="manual")
def test_the_page_trains_and_exports(tmp_path):
    (source, _), (commands,) = blocks(PAGE, "python"), blocks(PAGE, "sh")
    assert len(source.splitlines()) < 60
    (tmp_path / "my_parts.py").write_text(source)
    rows = ["split,image,mask"]
    for number in range(10):
        mask = np.random.default_rng(number).integers(0, 3, (2, 2), np.uint8)
        mask = mask.repeat(32, 0).repeat(32, 1)
        Image.fromarray(mask).save(tmp_path / f"mask{number}.png")
        Image.fromarray(255 * np.eye(3, dtype=np.uint8)[mask]).save(tmp_path / f"{number}.png")
        rows.append(f"{'train' if number < 8 else 'val'},{number}.png,mask{number}.png")
    (tmp_path / "manifest.csv").write_text("\n".join(rows))

    short = ["--image_size=64", "--epochs=1", "--steps_per_epoch=80", "--learning_rate=0.02"]
    for command, more in zip(commands.splitlines(), (short, []), strict=True):
        run(RECIPE, *shlex.split(command)[2:], *more, cwd=tmp_path)
    scores = json.loads((tmp_path / "runs/own/metrics.json").read_text())
    assert scores["mean_iou"] > 0.7 and list(scores["per_class"]) == ["ground", "crop", "weed"]
    assert (tmp_path / "runs/own/export/saved_model/saved_model.pb").is_file()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dataset": "own:nothng"}, "own:nothing"),
        ({"val_split": "test"}, "data.val_split does not apply"),
        ({"ignore_label": 0}, "Make them agree"),
    ],
)
def test_settings_that_an_own_data_set_would_ignore_are_refused(settings, message):
    @data.register_dataset
    def nothing(settings):
        return data.Dataset("nothing", ["a", "b"], [], [])

    with pytest.raises(UserError, match=message):
        data.open_dataset(SegmentationData(**{"dataset": "own:nothing"} | settings))


def test_two_modules_cannot_register_one_name():
    def twice(settings): ...

    def namesake(settings): ...

    namesake.__name__, namesake.__module__ = "twice", "elsewhere"
    data.register_dataset(twice)
    with pytest.raises(UserError, match="has registered own:twice already"):
        data.register_dataset(namesake)


def boxed(label, image=Path("a.jpg")):
    return data.Record(
        "a", image, objects=data.Objects.of("", [data.Entry("", (0, 0, 5, 5), label)])
    )


@pytest.mark.parametrize(
    ("train", "val", "message"),
    [
        ([boxed(2)], [boxed(1)], "has the class 2, and classes count from 0 to 1"),
        ([boxed(0, "a.jpg")], [boxed(1)], "by a string"),
        (
            [boxed(0)],
            [data.Record("b", Path("b.jpg"))],
            "the record b differs .* in boxes, classes",
        ),
        ([boxed(0)], [], "no val records"),
    ],
)
def test_mistakes_in_own_records_are_named(train, val, message):
    @data.register_dataset
    def faulty(settings):
        return data.Dataset("faulty", ["a", "b"], train, val)

    with pytest.raises(UserError, match=message):
        data.open_dataset(DetectionData(dataset="own:faulty"))


def test_the_pages_field_turns_with_the_image():
    with mock.patch.dict(schema.FIELDS):
        exec(blocks(PAGE, "python")[1], names := {"__name__": "example"})
    assert names["mirrored"]["heading"].numpy().tolist() == [[-1, 0]]


def test_the_pages_task_chooses_by_its_own_score():
    exec(*blocks(PAGE, "py"), {"__name__": "grading"})
    evaluator = tasks.find("grading").evaluator(None, cases.classifier())
    assert better_is(evaluator.main_score, evaluator) == "min"
    assert evaluator.result()["error"] == 1
