"""A model that is scored on other classes adds up the probabilities of those that match."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.runs import Sprout, Stump
from tests.support.tensors import liven
from zoo import evaluation, models
from zoo.models.adapters import Relabelled
from zoo.ops.image import strips

IMAGES = np.random.default_rng(0).integers(0, 256, (1, 32, 48, 3), np.uint8)
NAMES, LABELS = ["a", "b", "unknown to it"], [1, -1, 0, 1]


def test_a_segmenter_is_scored_strip_by_strip_among_the_datas_classes(monkeypatch):
    monkeypatch.setattr(strips, "_MAX_VALUES_WHOLE", 0)
    monkeypatch.setattr(strips, "_VALUES_PER_STRIP", 1000)
    model = liven(Sprout(4, Stump()))
    evaluator = evaluation.SegmentationEvaluator(Relabelled(model, NAMES, LABELS))
    measured = evaluator.measure({"image": IMAGES[0], "mask": tf.zeros((32, 48), tf.int32)})

    own = tf.nn.softmax(model.segment(IMAGES)["logits"][0]).numpy()
    a, b = own[..., 2], own[..., 0] + own[..., 3]
    np.testing.assert_array_equal(measured["labels"], b > a)
    np.testing.assert_allclose(measured["loss"], -np.log(a / (a + b)).sum(), rtol=1e-4)


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_classifier_adds_classes_up_or_with_several_labels_takes_the_highest(multi_label):
    model = liven(models.Classifier(4, Stump(), multi_label=multi_label))
    own = model.classify(IMAGES)["probabilities"][0].numpy()
    sums = np.array([own[2], own[0] + own[3], 0])
    expected = [own[2], max(own[0], own[3]), 0] if multi_label else sums / sums.sum()
    found = Relabelled(model, NAMES, LABELS).classify(IMAGES)["probabilities"][0]
    np.testing.assert_allclose(found, expected, rtol=1e-5)
