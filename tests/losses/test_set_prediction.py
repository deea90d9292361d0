import numpy as np
import pytest
import tensorflow as tf

from zoo.losses.query_masks import BoxMasks, QueryMasks, SegmentMasks, mask_costs, mask_errors
from zoo.losses.set_prediction import Objects, QueryOutputs, SigmoidClasses, set_losses
from zoo.ops.image.sampling import cell_centres


def masks_of(logits):
    """From `[h, w, Q]`."""
    return QueryMasks(tf.eye(logits.shape[-1])[None], tf.constant(logits[None], tf.float32))


def test_a_score_learns_its_boxes_overlap_in_each_group():
    """In both groups, one query at a probability of 0.5 covers half of the object."""
    near, far = [0.3, 0.3, 0.2, 0.4], [0.9, 0.9, 0.1, 0.1]
    predicted = QueryOutputs(
        SigmoidClasses(tf.zeros((1, 2, 2, 1))), tf.constant([[[near, far], [far, near]]])
    )
    truth = Objects(tf.constant([[0]]), tf.constant([[[0.3, 0.3, 0.4, 0.4]]]))
    terms = set_losses([predicted] * 3, truth, {"class": 2, "bbox": 5, "giou": 2})
    found = {name: float(total / count) / 3 for name, (total, count) in terms.items()}
    assert found == pytest.approx({"class": 1.25 * np.log(2), "bbox": 0.2, "giou": 0.5}, rel=1e-5)


def test_void_counts_for_nothing_and_a_cost_is_the_loss_of_that_pair():
    random = np.random.default_rng(0)
    ids, logits = random.integers(-1, 3, (6, 8), np.int32), random.normal(size=(6, 8, 3))
    truth = SegmentMasks(tf.constant(ids[None]), 3)
    errors = np.array(mask_errors(masks_of(logits), truth, None))[:, 0]

    probabilities, targets = 1 / (1 + np.exp(-logits[ids >= 0])), np.eye(3)[ids[ids >= 0]]
    cross_entropy = -np.log(np.where(targets, probabilities, 1 - probabilities)).mean(0)
    dice = 1 - (2 * (probabilities * targets).sum(0) + 1) / ((probabilities + targets).sum(0) + 1)
    np.testing.assert_allclose(errors, [cross_entropy, dice], rtol=1e-4)
    costs = np.array(mask_costs(masks_of(logits), truth, None))[:, 0]
    np.testing.assert_allclose(np.diagonal(costs, axis1=1, axis2=2), errors, rtol=1e-4)


def test_a_boxes_mask_lands_in_its_box():
    truth = BoxMasks(tf.constant([[[[1.0, 0], [1, 1]]]]), tf.constant([[[0.5, 0.25, 1, 0.75]]]))
    targets, _ = truth.at(cell_centres(4, 4, "float32")[None])
    expected = [[0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 1, 1], [0, 0, 0, 0]]
    np.testing.assert_array_equal(np.reshape(targets, (4, 4)), expected)
