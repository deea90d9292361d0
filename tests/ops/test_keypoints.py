"""Heatmaps give back the keypoints that they were taught, each to its own subject."""

import numpy as np
import pytest
import tensorflow as tf

from zoo.ops.detection.keypoints import Keypoints, find_peaks, heatmap_loss, snap_to_peaks
from zoo.ops.detection.seams import merge_tiles
from zoo.ops.image.tiles import Tiling

# Two subjects with three keypoints each: visible, hidden, and one that only the first has.
TRUTH = np.float32(
    [[[[13.3, 21.7, 2], [30.1, 9, 1], [20, 40, 2]], [[70.9, 25, 2], [58.2, 35.5, 1], [60, 8, 0]]]]
)
BOXES = np.float32([[[5, 5, 40, 45], [50, 5, 85, 45]]])


@pytest.fixture(scope="module")
def best_logits():
    """At logits of 0, the gradient is a half minus the target."""
    logits = tf.zeros((1, 6, 11, 3))
    with tf.GradientTape() as tape:
        tape.watch(logits)
        total, count = heatmap_loss(logits, TRUTH, np.ones((1, 66), bool), stride=8)
    assert count == 5
    targets = np.clip(0.5 - tape.gradient(total, logits), 1e-7, 1 - 1e-7)
    return np.log(targets / (1 - targets)).astype("f4")


def test_rough_estimates_become_exact_and_an_absent_keypoint_scores_low(best_logits):
    estimates = TRUTH[..., :2] + np.float32([2, -2])
    found = np.array(snap_to_peaks(estimates, BOXES, find_peaks(best_logits, 8, count=4)))
    is_labelled = TRUTH[..., 2] > 0
    np.testing.assert_allclose(found[is_labelled][:, :2], TRUTH[is_labelled][:, :2], atol=1e-3)
    assert found[is_labelled][:, 2].min() > 0.7 and found[0, 1, 2, 2] < 0.02
    np.testing.assert_allclose(found[0, 1, 2, :2], estimates[0, 1, 2])


def test_a_tile_gives_the_keypoints_that_it_is_surest_of():
    detections = {
        "boxes": tf.constant([[[10.0, 10, 64, 40]], [[0, 10, 50, 40]]]),
        "scores": tf.constant([[0.9], [0.8]]),
        "classes": tf.constant([[0], [0]]),
        "keypoints": tf.constant(
            [[[[12, 20, 0.9], [63, 30, 0.1]]], [[[1, 20, 0.2], [45, 31, 0.7]]]]
        ),
    }
    merged = merge_tiles(detections, {"keypoints": Keypoints()}, Tiling((64, 64)), 1, (64, 112))
    (found,) = np.array(merged["keypoints"])[np.array(merged["scores"]) > 0]
    np.testing.assert_allclose(found, [[12, 20, 0.9], [93, 31, 0.7]])
