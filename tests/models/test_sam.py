"""A small SAM with random weights. `test_transformers.py` has the published one."""

import numpy as np
import pytest

import zoo
from tests.support import detectors
from tests.support.published import pixels, small_sam
from tests.support.tensors import liven
from zoo import models
from zoo.data import rle
from zoo.errors import UserError
from zoo.models.adapters import DetectorWithSAM

IMAGE, BOXES = pixels()[::10, ::10], np.array([[5, 5, 30, 40], [20, 10, 50, 58]], np.float32)


@pytest.fixture(scope="module")
def sam(tmp_path_factory):
    small_sam().save(path := tmp_path_factory.mktemp("sam") / "sam.keras")
    return zoo.load(path)


def test_a_file_answers_each_box_as_the_model_does_all(sam):
    found, expected = sam.predict(IMAGE, BOXES), sam.model({"image": IMAGE, "boxes": BOXES})
    assert found["masks"].shape == (2, 60, 52) and 0 < found["masks"].mean() < 1
    assert np.mean(found["masks"] != expected["masks"][:, 0]) < 1e-3
    np.testing.assert_allclose(found["scores"], expected["scores"][:, 0], atol=1e-4)


def test_an_image_is_encoded_once(sam, monkeypatch):
    calls, encode = [], sam._predictor._encode
    monkeypatch.setattr(sam._predictor, "_encode", lambda image: calls.append(1) or encode(image))
    image = IMAGE[::-1].copy()
    sam.predict(image, BOXES), sam.predict(image.copy(), BOXES[0])
    assert len(calls) == 1
    image[0, 0] += 1
    sam.predict(image, BOXES[0])
    assert len(calls) == 2


def test_points_and_their_labels(sam):
    on, off = (sam.predict(IMAGE, None, [20, 30], label, multimask=True) for label in (1, 0))
    assert on["masks"].shape == (1, 3, 60, 52) and not np.allclose(on["scores"], off["scores"])
    assert sam.predict(IMAGE, [])["masks"].shape == (0, 60, 52)


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ({}, "needs a prompt"),
        ({"boxes": [1, 2, 3]}, "boxes must be"),
        ({"points": [np.nan, 2]}, "points must be"),
        ({"points": [1, 2], "point_labels": 2}, "point_labels"),
        ({"boxes": BOXES, "points": [1, 2]}, "the same objects"),
    ],
)
def test_a_bad_prompt(sam, prompt, message):
    with pytest.raises(UserError, match=message):
        sam.predict(IMAGE, **prompt)


def test_a_detectors_boxes_get_sams_masks(sam):
    detector = liven(detectors.detector("DETR", image_size=64))
    found = DetectorWithSAM(detector, sam.model).detect(
        IMAGE[None], models.Selection(max_detections=3)
    )
    boxes = found["boxes"][0].numpy()
    assert found["count"] == 3
    for box, ours, whole in zip(
        boxes, found["instance_masks"][0], sam.predict(IMAGE, boxes)["masks"], strict=True
    ):
        inside = rle.decode(rle.paste(np.ones((8, 8)), box, whole.shape)) > 0
        pasted = rle.decode(rle.paste(ours.numpy(), box, whole.shape))
        assert np.mean(pasted[inside] != whole[inside]) < 0.1
