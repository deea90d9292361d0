"""`zoo label`, with a small SAM of random weights."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools.coco import COCO

from tests.support import exports, layouts
from tests.support.published import small_sam
from zoo import data
from zoo.config.labelling import LabelConfig
from zoo.config.sections.data import DetectionData
from zoo.config.validation import validate
from zoo.data.readers.images.decoder import is_image
from zoo.errors import UserError
from zoo.labelling.outline import label
from zoo.serving.predictors.prompts import PromptPredictor


@pytest.fixture(scope="module")
def sam_file(tmp_path_factory):
    small_sam().save(path := tmp_path_factory.mktemp("sam") / "sam.keras")
    return str(path)


@pytest.fixture
def outline(sam_file, tmp_path):
    def outline(source, output=tmp_path / "masks"):
        settings = {"data": {"dir": source}, "output_dir": output, "model": sam_file}
        label(validate(LabelConfig, settings))
        return output

    return outline


@pytest.fixture
def prompts(monkeypatch):
    """In place of SAM's work: answers each box with its left half, and notes the boxes."""
    seen = []

    def halves(self, image):
        seen.append(boxes := np.concatenate([prompt["boxes"] for prompt in self._prompts]))
        for box in boxes.astype(int):
            yield layouts.left_half(image.shape[:2], box)[None] > 0, box[2:3] / 100

    monkeypatch.setattr(PromptPredictor, "outline", halves)
    return seen


def test_the_result_is_a_data_set_with_the_same_splits_and_boxes(outline, tmp_path):
    source = exports.BOXES_ONLY["Roboflow VOC"](tmp_path / "boxes")
    before = {path: path.read_bytes() for path in source.rglob("*.*")}
    output = outline(source)
    assert {path: path.read_bytes() for path in source.rglob("*.*")} == before

    old = data.open_dataset(DetectionData(dir=source))
    new = data.open_dataset(DetectionData(dir=output), instance_masks=True)
    assert new.class_names == old.class_names
    for ours, theirs in zip([*new.train, *new.val], [*old.train, *old.val], strict=True):
        ours, theirs = ours.read(), theirs.read()
        np.testing.assert_equal({key: ours[key] for key in theirs}, theirs)
        assert all(mask.any() for mask in ours["instance_masks"])


def test_the_masks_are_sams_and_marked_so(outline, prompts, tmp_path):
    document = layouts.coco_document()
    document["categories"][0]["name"] = "<b>dog"
    output = outline(layouts.write_coco(tmp_path / "boxes", document))
    paths = sorted((output / "annotations").glob("*.json"))
    assert len(paths) == 2
    for coco in map(COCO, paths):
        assert "model-labelled" in coco.dataset["info"]["description"]
        for each in coco.anns.values():
            (x, y, width, height), mask = map(int, each["bbox"]), coco.annToMask(each)
            expected = layouts.left_half(mask.shape, (x, y, x + width, y + height))
            np.testing.assert_array_equal(mask, expected)
    page = (output / "review.html").read_text()
    assert page.index("0.12") < page.index("0.20") < page.index("0.38")
    assert "&lt;b&gt;dog" in page and "<b>dog" not in page


def test_it_goes_on_where_it_was_stopped(outline, prompts, tmp_path, monkeypatch):
    source, answer = layouts.write_coco(tmp_path / "boxes"), PromptPredictor.outline

    def stopping(*arguments):
        if prompts:
            raise KeyboardInterrupt
        return answer(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PromptPredictor, "outline", stopping)
        outline(source)
    resumed = outline(source)
    assert [len(boxes) for boxes in prompts] == [2, 1]
    for path in (outline(source, tmp_path / "whole") / "annotations").iterdir():
        assert path.read_text() == (resumed / "annotations" / path.name).read_text()


def test_changed_images_get_their_own_copies_and_masks(outline, prompts, tmp_path):
    source = layouts.write_coco(tmp_path / "boxes")
    output = outline(source)
    for path in (path for path in source.rglob("*") if is_image(path)):
        ImageOps.invert(Image.open(path).convert("RGB")).save(path)
    prompts.clear()
    outline(source)
    assert [len(boxes) for boxes in prompts] == [2, 1]
    ours, theirs = (data.open_dataset(DetectionData(dir=each)) for each in (output, source))
    for copy, original in zip(ours.train, theirs.train, strict=True):
        np.testing.assert_array_equal(copy.read_image(), original.read_image())


def test_nothing_of_the_users_is_overwritten(outline, prompts, tmp_path):
    source = layouts.write_coco(tmp_path / "boxes")
    with pytest.raises(UserError, match="--output_dir"):
        outline(source, source)
    path = next((outline(source) / "annotations").iterdir())
    path.write_text(edited := json.dumps(json.loads(path.read_text()) | {"annotations": []}))
    with pytest.raises(UserError, match="changed since"):
        outline(source)
    assert path.read_text() == edited
    with pytest.raises(UserError, match="was made from"):
        outline(layouts.write_coco(tmp_path / "other"))
