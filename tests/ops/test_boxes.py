"""Box operations on worked examples. `test_torchvision.py` compares them with a peer."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

from tests.support.tensors import random_boxes, relative_gap
from zoo import ops
from zoo.losses.detection import focal_loss
from zoo.ops import random
from zoo.ops.detection import boxes, matching
from zoo.ops.detection.anchors import anchor_grid
from zoo.ops.detection.nms import batched_nms
from zoo.ops.detection.roi_align import roi_align
from zoo.ops.kernels import xla_kernels


def test_iou():
    first = tf.constant([[0, 0, 4, 2], [0, 0, 0, 0]], tf.float32)
    second = tf.constant([[2, 1, 6, 3], [0, 0, 4, 2], [4, 0, 5, 2], [0, 0, 0, 0]], tf.float32)
    np.testing.assert_allclose(boxes.iou(first, second), [[1 / 7, 1, 0, 0], [0, 0, 0, 0]])


def test_coding():
    anchor, box, weights = (
        tf.constant([0.0, 0, 10, 20]),
        tf.constant([5.0, 0, 25, 10]),
        (10, 9, 5, 4),
    )
    deltas = boxes.encode(box, anchor, weights)
    np.testing.assert_allclose(deltas, [10, -9 / 4, 5 * np.log(2), -4 * np.log(2)], rtol=1e-6)
    np.testing.assert_allclose(boxes.decode(deltas, anchor, weights), box, atol=1e-5)
    assert np.isfinite(boxes.decode(deltas * 1e4, anchor, weights)).all()


def test_anchors_are_in_the_order_of_a_convs_outputs():
    anchors = anchor_grid(tf.zeros((1, 2, 3, 1)), 8, sizes=[16, 32], ratios=[1, 4]).numpy()
    cell = anchors.reshape(2, 3, 4, 4)[1, 2] - [20, 12, 20, 12]
    np.testing.assert_allclose(cell[:, 2:], [[8, 8], [4, 16], [16, 16], [8, 32]])
    np.testing.assert_allclose(cell[:, :2], -cell[:, 2:])


@pytest.mark.parametrize("keep_best", [0, 1, 2])
def test_matching(keep_best):
    objects = tf.constant([[[0, 0, 10, 10], [50, 0, 52, 2], [0, 0, 0, 0]]], tf.float32)
    widths = [[0, 0, width, 10] for width in (5, 4.5, 3)]
    candidates = tf.constant([[*widths, [50, 0, 60, 10], [90, 0, 99, 9], [0, 0, 0, 0]]])
    index, positive, negative = matching.match(objects, candidates, 0.5, 0.4, keep_best=keep_best)
    assert index[0, :4].numpy().tolist() == [0, 0, 0, 1]
    assert positive[0].numpy().tolist() == [True, keep_best > 1, False, keep_best > 0, False, False]
    assert negative[0].numpy().tolist() == [False, False, True, not keep_best, True, False]


def test_sampling_is_balanced_and_even():
    places, images = np.arange(40), 600
    rows = [(places < 20, places >= 30), (places < 1, places >= 10), (places < 2, places >= 37)]
    positive, negative = (np.tile(each, (images // 3, 1)) for each in zip(*rows, strict=True))
    matches = matching.Matches(
        *map(tf.constant, (np.tile(places, (images, 1)), positive, negative))
    )
    with random.step_scope(*tf.constant([1, 2, 0], tf.int64)):
        indices, drawn = matching.sample(matches, 8, max_positives=3)
    np.testing.assert_array_equal(drawn.object_index, indices)
    kinds = (2 * drawn.is_positive.numpy() + drawn.is_negative.numpy())[:3].tolist()
    assert kinds == [[2] * 3 + [1] * 5, [2] + [1] * 7, [2, 2, 1, 1, 1, 0, 0, 0]]
    assert np.take_along_axis(positive, indices.numpy(), 1)[drawn.is_positive].all()
    assert np.take_along_axis(negative, indices.numpy(), 1)[drawn.is_negative].all()
    assert np.bincount(indices[::3, :3].numpy().ravel(), minlength=20).min() > 12


@pytest.mark.parametrize("xla", [False, True])
@pytest.mark.parametrize("sigma", [None, 0.5])
def test_suppression_is_the_greedy_algorithm(sigma, xla):
    generator = np.random.default_rng(0)
    corners, scores = random_boxes((2, 60), 60), generator.uniform(size=(2, 60)).astype("f4")
    groups = generator.integers(0, 2, (2, 60))
    options = {"iou_threshold": 0.3, "score_threshold": 0.2, "soft_sigma": sigma}
    run = tf.function(lambda *inputs: batched_nms(*inputs, 50, **options), jit_compile=xla)
    with xla_kernels() if xla else contextlib.nullcontext():
        indices, kept_scores = run(corners, scores, groups)
    for image, left in enumerate(scores.copy()):
        overlaps = boxes.iou(corners[image], corners[image]).numpy()
        overlaps *= groups[image] == groups[image][:, None]
        expected = {}
        while left.max() > 0.2:
            expected[best := left.argmax()] = left.max()
            left *= np.exp(-(overlaps[best] ** 2) / sigma) if sigma else overlaps[best] <= 0.3
            left[best] = 0
        assert 5 < len(expected) < (scores[image] > 0.2).sum()
        assert indices[image, : len(expected)].numpy().tolist() == list(expected)
        padded = np.pad(list(expected.values()), (0, 50 - len(expected)))
        np.testing.assert_allclose(kept_scores[image], padded, atol=1e-4)


def test_roi_align_reads_the_right_place_image_and_level():
    def ramp(stride):
        """Channels: x and y in pixels of the image, the stride, and the place in the batch."""
        image, y, x = np.mgrid[:2, : 512 // stride, : 640 // stride]
        channels = [(x + 0.5) * stride, (y + 0.5) * stride, 0 * x + stride, image]
        return tf.constant(np.stack(channels, -1), tf.float32)

    regions = np.float32([[30, 41, 30 + 2 * side, 41 + side / 2] for side in (20, 111, 113, 230)])
    crops = roi_align({s: ramp(s) for s in (4, 8, 16)}, tf.stack([regions] * 2), 4).numpy()
    centres = regions[:, None, :2] + np.arange(0.5, 4)[:, None] / 4 * boxes.sides(regions)[:, None]
    np.testing.assert_allclose(crops[1, :, 0, :, 0], centres[..., 0], atol=1e-3)
    np.testing.assert_allclose(crops[1, :, :, 0, 1], centres[..., 1], atol=1e-3)
    np.testing.assert_allclose(crops[0, :, 0, 0, 2], [4, 4, 8, 16], atol=1e-4)
    np.testing.assert_allclose(crops[:, 0, 0, 0, 3], [0, 1], atol=1e-6)


def test_roi_align_has_one_gradient_on_overlapping_boxes():
    maps = {stride: tf.random.normal((2, 160 // stride, 192 // stride, 6)) for stride in (4, 8)}
    regions, direction = random_boxes((2, 256), 220) - 20, tf.random.normal((2, 256, 7, 7, 6))

    def run():
        with tf.GradientTape() as tape:
            tape.watch(maps)
            crops = roi_align(maps, regions, 7)
        gradients = tape.gradient(crops, list(maps.values()), direction)
        return crops, *map(tf.convert_to_tensor, gradients)

    tuned, stock = run(), ops.stock_kernels()(run)()
    assert relative_gap(tuned, run()) == 0
    assert all(relative_gap(*pair) < 1e-5 for pair in zip(tuned, stock, strict=True))
    # It is linear, so its gradient is its adjoint.
    adjoint = sum(np.vdot(g, m) for g, m in zip(tuned[1:], maps.values(), strict=True))
    assert adjoint == pytest.approx(np.vdot(tuned[0], direction), rel=1e-3)


def test_focal_loss():
    logits = tf.Variable([np.log(3), np.log(3), 200, -200], dtype=tf.float32)
    with tf.GradientTape() as tape:
        losses = focal_loss(tf.constant([1.0, 0, 1, 1]), logits, alpha=0.25, gamma=0.5)
    expected = [0.25 * 0.5 * np.log(4 / 3), 0.75 * 0.75**0.5 * np.log(4), 0, 50]
    np.testing.assert_allclose(losses, expected, atol=1e-5)
    assert np.isfinite(tape.gradient(losses, logits)).all()


def largest_tensor(function, *specs):
    """In bytes, of those whose shapes are known, in a graph and in its loops."""
    graph = tf.function(function, autograph=False).get_concrete_function(*specs).graph
    tensors = [each for op in graph.get_operations() for each in op.outputs]
    return max((each.shape.num_elements() or 0) * each.dtype.size for each in tensors)


def pooled_with_gradient(maps, regions):
    with tf.GradientTape() as tape:
        tape.watch(maps)
        pooled = roi_align({4: maps}, regions, 7)
    return pooled, tape.gradient(pooled, maps)


@pytest.mark.parametrize("xla", [False, True])
def test_roi_aligns_gradient_is_summed_in_float32(xla):
    maps = tf.cast(tf.random.normal((1, 16, 16, 4)), tf.bfloat16)
    regions = tf.constant([8.0, 8, 24, 24]) + tf.random.uniform((1, 512, 4))
    exact = pooled_with_gradient(tf.cast(maps, tf.float64), tf.cast(regions, tf.float64))
    with ops.stock_kernels():
        halved = tf.function(pooled_with_gradient, jit_compile=xla)(maps, regions)
    for pair in zip(halved, exact, strict=True):
        assert relative_gap(*pair) < 0.005


def test_roi_align_holds_one_tap_at_a_time():
    specs = tf.TensorSpec((8, 64, 64, 256), tf.bfloat16), tf.TensorSpec((8, 512, 4))
    with ops.stock_kernels():
        assert largest_tensor(pooled_with_gradient, *specs) == 8 * 512 * 49 * 256 * 4


@pytest.mark.parametrize("keep_best", [0, 1, 3])
@pytest.mark.parametrize("chunk", [1, 4, 50])
def test_matching_in_chunks_equals_the_dense_table(chunk, keep_best, monkeypatch):
    objects, anchors = random_boxes((2, 11), 90).numpy(), random_boxes((1, 200), 90, seed=1)
    objects[0, 3] = objects[0, 9]  # Of equals, the first wins.
    objects[1, 5:] = objects[:, 10] = 0
    monkeypatch.setattr(matching, "_MAX_PAIRS", 2 * 200 * chunk)
    found = matching.match(tf.constant(objects), anchors, 0.6, 0.3, keep_best=keep_best)

    table = boxes.iou(objects, anchors).numpy()
    best = (table > np.sort(table)[..., [-keep_best]] * (1 - 1e-5)).any(1) & bool(keep_best)
    is_positive = (table.max(1) >= 0.6) | best
    np.testing.assert_array_equal(
        found, [table.argmax(1), is_positive, (table.max(1) < 0.3) & ~is_positive]
    )


def test_matching_at_cocos_size_compares_few_pairs_at_once(monkeypatch):
    sizes, iou = [], boxes.iou
    monkeypatch.setattr(boxes, "iou", lambda *pair: sizes.append((t := iou(*pair)).shape) or t)
    matching.match(random_boxes((16, 2), 900), random_boxes((1, 451_143), 900), 0.5, 0.4)
    assert sizes == [(16, 1, 451_143)] * 2


def test_nms_reads_no_index_beyond_those_it_keeps(monkeypatch):
    """A GPU's kernel leaves them uninitialised when no box passes."""
    garbage = tf.fill([5], 10**9), tf.constant(0)
    monkeypatch.setattr(tf.raw_ops, "NonMaxSuppressionV4", lambda **_: garbage)
    found = batched_nms(
        random_boxes((1, 3), 9), tf.zeros((1, 3)), tf.zeros((1, 3)), 5, iou_threshold=0.5
    )
    assert not np.any(found)
