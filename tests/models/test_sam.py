"""A small SAM with random weights. `test_transformers.py` has the published one."""

import numpy as np
import pytest

import zoo
from tests.support import detectors
from tests.support.published import pixels, small_sam
from tests.support.server import ask, png, serving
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
    sam.predict(IMAGE[::-1], BOXES[0])
    assert len(calls) == 2


def test_points_and_their_labels(sam):
    on, off = (sam.predict(IMAGE, None, [20, 30], label, multimask=True) for label in (1, 0))
    assert on["masks"].shape == (1, 3, 60, 52) and not np.allclose(on["scores"], off["scores"])
    assert sam.predict(IMAGE, [])["masks"].shape == (0, 60, 52)


def test_one_point_gets_the_best_of_its_three_masks(sam):
    three = sam.predict(IMAGE, points=[20, 30], multimask=True)
    one = sam.predict(IMAGE, points=[20, 30])
    best = three["scores"].argmax()
    np.testing.assert_array_equal(one["masks"], three["masks"][:, best])
    np.testing.assert_allclose(one["scores"], three["scores"][:, best], atol=1e-6)

    padded = {"points": [[20, 30], [-1, -1]], "point_labels": [1, -1]}
    three = sam.predict(IMAGE, **padded, multimask=True)
    assert sam.predict(IMAGE, **padded)["scores"] == pytest.approx(three["scores"].max(), abs=1e-6)


def test_the_server_refines_a_mask_with_further_points(sam):
    points, labels = np.float32([[[20, 30], [25, 9], [40, 50]]]), np.int32([[1, 1, 0]])
    expected = sam.model({"image": IMAGE, "points": points, "point_labels": labels})
    with serving(sam) as port:
        _, found = ask(port, "/predict?point=20,30&point=25,9&exclude=40,50", png(IMAGE))
        assert np.mean(rle.decode(*found["masks"]) != expected["masks"][0, 0]) < 1e-3
        np.testing.assert_allclose(found["scores"], expected["scores"][0], atol=1e-4)
        assert ask(port, "/predict?point=20,30", png(IMAGE))[1] == (
            sam.predict(IMAGE, points=[20, 30]).to_dict()
        )
        for query, status, message in [
            ("box=30,40,10,10", 400, "give [30,40,40,50]"),
            ("point=0.5,0.5", 400, "multiply x by 52"),
            ("point=5,5&exclude=500,5", 400, "outside the image"),
            ("exclude=5,5", 400, "needs a prompt"),
            ("point=nan,5", 422, "2 finite numbers"),
            ("box=1,2,3", 422, "left,top,right,bottom"),
        ]:
            found = ask(port, f"/predict?{query}", png(IMAGE))
            assert found[0] == status and message in str(found[1]["detail"])


@pytest.mark.parametrize(
    "box", [[0, 0, 1, 1], [0.1, 0.1, 1.1, 1.1], [51, 59, 52, 60], [-3, -2.5, 55, 64]]
)
def test_a_box_of_one_pixel_or_a_little_over_the_edge_is_outlined(sam, box):
    assert sam.predict(IMAGE, box)["masks"].shape == (1, 60, 52)


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ({}, "needs a prompt"),
        ({"boxes": [1, 2, 3]}, "boxes must be"),
        ({"points": [np.nan, 2]}, "points must be"),
        ({"points": [1, 2], "point_labels": 2}, "point_labels"),
        ({"boxes": BOXES, "points": [1, 2]}, "the same objects"),
        ({"points": [1, 2], "point_labels": -1}, "skips all points"),
        ({"boxes": [1, 2, np.inf, 9]}, "NaN or infinite"),
        ({"boxes": [30, 20, 10, 25]}, r"x, y, width, height, give \[30,20,40,45\]"),
        ({"boxes": [[5, 5, 9, 9], [0.2, 0.2, 0.6, 0.7]]}, "multiply x by 52 and y by 60"),
        ({"boxes": [0, -0.01, 1.02, 0.7]}, "fractions"),
        ({"points": [0.5, 0.25]}, "fractions"),
        ({"boxes": [53, 5, 58, 9]}, "outside the image, which is 52 pixels wide and 60 high"),
        ({"boxes": [10, 10, 300, 200]}, "outside the image"),
        ({"points": [58, 10]}, "outside the image"),
        ({"points": [[5, 5], [5, -4]]}, r"\[5,-4\] is outside"),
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
