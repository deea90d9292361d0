"""A class has one colour everywhere, and labels leave the objects visible."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.ndimage

from zoo import tasks
from zoo.data import rle
from zoo.data.instances import Instance
from zoo.reporting.drawing import masks
from zoo.reporting.drawing.colors import class_colors
from zoo.reporting.drawing.detections import draw_objects
from zoo.reporting.drawing.labels import Label, draw_labels
from zoo.reporting.drawing.overlays import overlay, with_legend
from zoo.reporting.drawing.segments import overlay_classes, overlay_segments
from zoo.serving.results import detection
from zoo.serving.results.base import Input
from zoo.training.setup.preview import _legend

NAMES = ["cat", "dog", "bird"]
COLORS = class_colors(3, has_background=False)
BLACK = np.zeros((200, 300, 3), np.uint8)


def has_color(picture, color):
    return (np.asarray(picture) == color).all(axis=-1)


def block(left, top, right, bottom):
    inside = np.zeros(BLACK.shape[:2], bool)
    inside[top:bottom, left:right] = True
    return inside


def test_a_box_has_the_colour_of_its_class_whatever_its_place_or_track():
    boxes = np.float32([[10, 50, 90, 150], [110, 50, 190, 150], [210, 50, 290, 150]])
    for labels, ids in ([0, 2, 0], [None] * 3), ([2, 0, 1], [5, 9, 1]):
        objects = [Instance(b, n, 0.9, None, i) for b, n, i in zip(boxes, labels, ids, strict=True)]
        picture = draw_objects(BLACK, objects, NAMES)
        np.testing.assert_array_equal(picture[100, [10, 110, 210]], COLORS[labels])
    assert len(np.unique(class_colors(150, has_background=True), axis=0)) == 150


def test_masks_maps_and_legends_agree_on_a_classes_colour():
    inside, names = block(100, 20, 280, 190), ["background", *NAMES]
    labels = 2 * inside.astype(np.int32)
    for picture in (
        draw_objects(BLACK, [Instance.of_mask(inside, 1)], NAMES),
        overlay(BLACK, labels),
        overlay_classes(BLACK, labels, names),
        overlay_segments(BLACK, labels, labels, names, [2], 255),
        overlay_segments(BLACK, labels // 2, labels, NAMES, [0, 1], 255),
    ):
        tinted = picture[170, 120]
        np.testing.assert_allclose(tinted / tinted.max(), COLORS[1] / COLORS[1].max(), atol=0.02)
    assert has_color(with_legend({"a": BLACK}, [2], names), COLORS[1]).any()
    assert has_color(with_legend({"a": BLACK}, [1], NAMES, has_background=False), COLORS[1]).any()


def test_a_training_sample_is_enlarged_and_coloured_by_class():
    boxes = np.float32([[4, 20, 28, 50], [34, 20, 60, 50], [0, 0, 0, 0]])
    sample = {"image": np.zeros((64, 64, 3)), "boxes": boxes, "classes": np.array([2, 2, -1])}
    dataset = SimpleNamespace(class_names=NAMES, ignore_label=255, things=None)
    (picture,) = tasks.find("detection").draw_sample(sample, dataset)
    assert picture.shape == (400, 400, 3)
    np.testing.assert_array_equal(picture[200, [25, 374]], COLORS[[2, 2]])
    assert _legend([sample], dataset) == ([2], False)
    assert _legend([{"mask": np.array([[0, 255, 1]])}], dataset) == ([0, 1], True)


def test_touching_instances_of_one_class_are_parted_by_a_line():
    halves = block(20, 20, 150, 190), block(150, 20, 280, 190)
    instances = halves[0] + 2 * halves[1]
    box = np.float32([20, 20, 280, 190])  # For both, so that no box parts them.
    for picture in (
        draw_objects(BLACK, [Instance(box, 1, None, rle.encode(half)) for half in halves], NAMES),
        overlay_segments(BLACK, instances.clip(0, 1), instances, NAMES, [1], 255),
    ):
        left, line, right = picture[170, [100, 150, 200]].astype(int)
        assert (left == right).all() and (line - left).min() > 80


def test_bands_leave_no_seams_and_only_objects_change(monkeypatch):
    random = np.random.default_rng(0)
    image = random.integers(0, 256, (60, 1400, 3), np.uint8)
    instances = random.integers(0, 4, (4, 70)).repeat(15, 0).repeat(20, 1)
    colors, whole, banded = class_colors(4, has_background=False), image.copy(), image.copy()
    masks.tint(whole, instances, colors, instances, instances_only=True)
    monkeypatch.setattr(masks, "_PIXELS_AT_ONCE", 7 * 1400)
    masks.tint(banded, instances, colors, instances, instances_only=True)
    np.testing.assert_array_equal(banded, whole)
    np.testing.assert_array_equal(whole[instances == 0], image[instances == 0])
    middles = np.s_[7::15, 10::20]
    expected = 0.4 * (image[middles] @ [0.299, 0.587, 0.114])[..., None]
    expected = expected + 0.6 * colors[instances[middles]]
    is_object = instances[middles] > 0
    np.testing.assert_allclose(whole[middles][is_object], expected[is_object], atol=2)


@pytest.mark.parametrize("void", [255, 1, -1, -100])
def test_void_is_pale(void):
    grey = overlay(BLACK, np.full(BLACK.shape[:2], void), void)[0, 0]
    assert grey.min() == grey.max() > 100


def test_a_large_images_masks_are_drawn_where_they_are(monkeypatch):
    monkeypatch.setattr(detection, "_LONGEST_MASK_SIDE", 100)
    rows, columns = np.ogrid[:28, :28]
    arrays = {"boxes": np.float32([[100, 60, 280, 190]]), "classes": np.array([1])}
    arrays |= {"scores": np.float32([0.9]), "instance_masks": np.float32([rows > columns])}
    result = detection.DetectionResult(arrays, Input(BLACK), NAMES)
    differs = np.asarray(result.plot()).any(axis=-1) != result.masks[0]
    assert not scipy.ndimage.binary_erosion(differs[60:], iterations=2).any()


@pytest.mark.parametrize(("side", "count", "least"), [(64, 3, 1), (200, 12, 5), (640, 60, 30)])
def test_labels_hide_neither_each_other_nor_the_objects(side, count, least):
    starts = np.random.default_rng(0).integers(0, side * 7 // 8, (count, 2))
    boxes = np.hstack([starts, starts + side // 8])
    pixels, covered = np.zeros((side, side, 3), np.uint8), np.zeros((side, side))
    places = draw_labels(pixels, [Label("car", (255, 0, 0), box, 0.95) for box in boxes])
    for left, top, right, bottom in places:
        assert 0 <= left < right <= side and 0 <= top < bottom <= side
        covered[top:bottom, left:right] += 1
    np.testing.assert_array_equal(covered, pixels.any(axis=-1))
    assert len(places) >= least and covered.mean() <= 0.15
    assert max(covered[top:bottom, left:right].mean() for left, top, right, bottom in boxes) <= 0.2


def test_in_a_crowd_each_class_is_named_and_each_track_keeps_its_id():
    boxes = [[x, y, x + 30, y + 20] for y in (20, 70) for x in range(0, 200, 40)]
    crowd = [Label("person", (255, 0, 0), box, 0.9) for box in boxes]
    pixels = np.zeros((100, 200, 3), np.uint8)
    placed = draw_labels(pixels, [*crowd[:-1], Label("dog", (0, 0, 255), boxes[-1], 0.1)])
    assert len(placed) < len(boxes) and has_color(pixels, (0, 0, 255)).any()
    tracks = [label._replace(track_id=number) for number, label in enumerate(crowd, 100)]
    assert len(draw_labels(pixels, tracks)) == len(boxes)

    first, second = (
        [overlay_segments(BLACK, labels, n * labels, NAMES, [1], 255, shown) for n in (1, 2)]
        for labels, shown in ((block(50, 50, 250, 150).astype(int), s) for s in (False, True))
    )
    assert (first[0] == first[1]).all() and (second[0] != second[1]).any()


def test_letters_beyond_ascii_are_drawn():
    """A font draws the same empty box for every letter that it lacks."""
    pictures = set()
    for letter in (letters := "üéñłşжωệ\U0010ffff"):
        draw_labels(pixels := BLACK.copy(), [Label(letter, (255, 0, 0), [50, 50, 150, 150])])
        pictures.add(pixels.tobytes())
    assert len(pictures) == len(letters)


@pytest.mark.parametrize("side", [8, 64, 300])
def test_panels_are_titled_and_apart(side):
    panel = np.full((side, side, 3), (1, 2, 3), np.uint8)
    sheet = np.asarray(with_legend({"truth": panel, "prediction": panel}, [], []))
    left, right = scipy.ndimage.find_objects(scipy.ndimage.label(has_color(sheet, (1, 2, 3)))[0])
    assert right[1].start - left[1].stop >= 8 and left[1].stop >= 200
    assert all(sheet[: rows.start, columns].min() < 100 for rows, columns in (left, right))


def test_a_legend_of_very_many_classes_stays_small():
    names = [f"class {number}" for number in range(10_000)]
    assert with_legend({"truth": BLACK}, range(10_000), names).height < 1000
