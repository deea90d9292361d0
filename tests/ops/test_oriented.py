"""Oriented boxes against shapely."""

import numpy as np
import pytest
import shapely
import shapely.affinity
import tensorflow as tf

from zoo.ops.detection import oriented
from zoo.ops.detection.oriented_nms import oriented_nms
from zoo.ops.detection.seams import merge_tiles
from zoo.ops.image.tiles import Tiling


def polygon(box):
    x, y, width, height, angle = map(float, box)
    upright = shapely.box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return shapely.affinity.rotate(upright, angle, use_radians=True)


def true_iou(first, second):
    first, second = (np.array([polygon(box) for box in boxes]) for boxes in (first, second))
    shared = shapely.area(shapely.intersection(first[:, None], second, grid_size=1e-9))
    return shared / (shapely.area(first)[:, None] + shapely.area(second) - shared)


def random_boxes(seed, count=60):
    """Thin and square ones, far from the origin. A third are upright, and share their edges."""
    random = np.random.default_rng(seed)
    centres, sides = random.uniform(900, 940, (count, 2)), np.exp(random.uniform(0, 4, (count, 2)))
    boxes = np.column_stack([centres, sides, random.uniform(-7, 7, count)])
    boxes[::3, :4] = boxes[::3, :4].round(-1) + 10
    boxes[::3, 4] = np.pi / 2 * random.integers(-2, 3, len(boxes[::3]))
    return boxes.astype(np.float32)


@pytest.mark.parametrize("seed", range(4))
def test_the_overlap_is_shapelys(seed):
    boxes = random_boxes(seed)
    np.testing.assert_allclose(oriented.iou(boxes, boxes[None]), true_iou(boxes, boxes), atol=3e-4)


@pytest.mark.parametrize(("seed", "limit"), [(0, 0.11), (1, 0.31), (2, 0.21)])
def test_nms_keeps_what_a_plain_loop_over_shapely_keeps(seed, limit):
    random = np.random.default_rng(seed)
    boxes = np.stack([random_boxes(seed), random_boxes(seed + 9)])
    scores, groups = random.uniform(size=(2, 60)).astype("f4"), random.integers(0, 2, (2, 60))
    kept, kept_scores, _ = oriented_nms(
        boxes, scores, groups, 50, iou_threshold=limit, score_threshold=0.2
    )
    for image in range(2):
        overlaps = true_iou(boxes[image], boxes[image]) * np.equal.outer(*[groups[image]] * 2)
        expected = []
        for index in np.argsort(-scores[image]):
            if scores[image, index] > 0.2 and not (overlaps[index, expected] > limit).any():
                expected.append(index)
        assert 5 < len(expected) < np.sum(scores[image] > 0.2)
        assert np.array(kept[image])[np.array(kept_scores[image]) > 0].tolist() == expected


def test_soft_nms_a_limit_and_equal_scores_give_what_the_plain_loop_gives():
    boxes = random_boxes(3)
    scores = np.random.default_rng(0).choice([0.3, 0.6, 0.9], 60).astype("f4")
    overlaps = true_iou(boxes, boxes)
    for sigma, factors in (None, overlaps <= 0.11), (0.05, np.exp(-(overlaps**2) / 0.05)):
        waiting, expected = scores.copy(), []
        for _ in range(30):
            expected.append(waiting[best := waiting.argmax()])
            waiting = waiting * factors[best] * (np.arange(60) != best)
        _, found, _ = oriented_nms(
            boxes[None],
            scores[None],
            np.zeros((1, 60), int),
            30,
            iou_threshold=0.11,
            soft_sigma=sigma,
        )
        np.testing.assert_allclose(found[0], expected, atol=2e-3)


def test_crossing_boxes_are_both_kept_and_copies_vote():
    boxes = np.float32([[[50, 50, 80, 4, angle] for angle in (0.8, -0.8, 0.81)]])
    _, scores, votes = oriented_nms(
        boxes,
        np.float32([[0.9, 0.8, 0.3]]),
        np.zeros((1, 3), int),
        3,
        iou_threshold=0.5,
        voting_iou=0.6,
    )
    np.testing.assert_allclose(scores, [[0.9, 0.8, 0]])
    np.testing.assert_allclose(votes[0, :2], [[0.9, 0, 0.1], [0, 1, 0]], atol=1e-6)


def test_a_code_is_the_same_however_its_box_is_written():
    boxes = random_boxes(5)
    x, y, width, height, angle = boxes.T
    codes = oriented.encode(boxes)
    for same in (height, width, angle + np.pi / 2), (width, height, angle - np.pi):
        other = np.column_stack([x, y, *same]).astype("f4")
        np.testing.assert_allclose(oriented.encode(other), codes, atol=1e-4)
    assert true_iou(boxes, oriented.canonical(oriented.decode(codes))).diagonal().min() > 0.999


@pytest.mark.parametrize("sides", [(90, 3), (20, 20)])
def test_codes_and_overlaps_have_no_jump_through_a_whole_turn(sides):
    angles = np.linspace(-np.pi, np.pi, 2001)
    boxes = oriented.canonical(np.float32([[0, 0, *sides, angle] for angle in angles]))
    assert np.abs(np.diff(oriented.encode(boxes), axis=0)).max() < 0.03
    overlaps = np.array(oriented.iou(np.float32([0, 0, *sides, np.pi / 2]), boxes))
    assert (
        np.abs(np.diff(overlaps)).max() < 0.05 and overlaps.min() < 0.71
    )  # It sees a square turn.


def test_the_gaussian_overlap_is_a_worked_examples():
    """Half a side apart, the Bhattacharyya distance is 0.25 x 12 / 8."""
    first, second = np.float32([[[0, 0, 8, 2, np.pi / 2]], [[0, 4, 2, 8, 0]]])
    assert float(oriented.gaussian_iou(first, second)[0, 0]) == pytest.approx(
        1 - np.sqrt(1 - np.exp(-0.375)), abs=1e-5
    )


def test_tiles_join_long_boxes_and_keep_slanted_neighbours_apart():
    """Each tile reports the part of each bar whose middle line it sees."""
    bars = [[150 + 7 * n, 140 - 7 * n, 300, 6, np.pi / 4] for n in range(-2, 3)]
    tiling, size = Tiling((128, 128)), (300, 300)
    down, across = tiling.axes(size)
    parts = np.zeros((down.count * across.count, len(bars), 5), "f4")
    scores = np.zeros(parts.shape[:2], "f4")
    for tile, (top, left) in enumerate((y, x) for y in down.starts for x in across.starts):
        for row, (x, y, length, width, angle) in enumerate(bars):
            line = shapely.LineString(np.outer([-length, length], [8**-0.5] * 2) + np.array([x, y]))
            if (seen := line & shapely.box(left, top, left + 128, top + 128)).length > 10:
                centre = seen.centroid
                parts[tile, row] = centre.x - left, centre.y - top, seen.length, width, angle
                scores[tile, row] = 0.5 + 0.1 * ((row + tile) % 5)
    detections = {"boxes": oriented.upright(parts), "scores": scores, "oriented_boxes": parts}
    detections["classes"] = np.zeros(scores.shape, "i4")
    detections = {name: tf.constant(each) for name, each in detections.items()}
    merged = merge_tiles(detections, {"oriented_boxes": oriented.OrientedBoxes()}, tiling, 1, size)
    found = np.array(merged["oriented_boxes"])[np.array(merged["scores"]) > 0]
    assert len(found) == len(bars) and true_iou(bars, found).max(axis=1).min() > 0.97
