import keras
import numpy as np
import pytest

from tests.support.runs import Sprout, Stump
from tests.support.tensors import liven, mirrored
from zoo import data
from zoo.config.sections.data import SegmentationData
from zoo.errors import Interrupted
from zoo.evaluation import Scorer, SegmentationEvaluator
from zoo.evaluation.metrics.confusion import ConfusionMatrix


def test_a_worked_example():
    confusion = ConfusionMatrix(4, ignore_label=255)
    confusion.update(np.array([0, 0, 0, 1, 255]), np.array([0, 0, 1, 1, 3]))
    confusion.update(np.array([2]), np.array([0]))
    assert confusion.iou() == [0.5, 0.5, 0.0, None]
    assert (confusion.accuracy(), confusion.never_predicted()) == (0.6, [2])


def test_an_ignored_class_is_not_scored():
    confusion = ConfusionMatrix(2, ignore_label=0)
    confusion.update(np.array([0, 1, 1]), np.array([1, 1, 0]))
    assert confusion.iou() == [None, 0.5]


def test_counts_stay_exact_past_int32():
    evaluator = SegmentationEvaluator(Sprout(2, Stump()))
    for _ in range(3):
        evaluator.merge({"cells": [[0, 0, 2**31 + 1], [1, 1, 1]], "loss": 0})
    assert evaluator.details()["confusion"] == [[3 * 2**31 + 3, 0], [0, 3]]


def test_real_images_score_as_by_keras_at_their_own_size(voc2007):
    records = data.open_dataset(SegmentationData(dir=voc2007)).val[:7]
    model = liven(Sprout(21, Stump(), image_size=64))
    peer = keras.metrics.MeanIoU(21, ignore_class=255)
    surprises = []
    for sample in (record.read() for record in records):
        answer = model.segment(sample["image"][None])
        peer.update_state(sample["mask"], answer["labels"][0])
        valid = sample["mask"] != 255
        logits = answer["logits"].numpy()[0][valid]
        surprises.append(
            keras.losses.sparse_categorical_crossentropy(sample["mask"][valid], logits, True)
        )

    scores = Scorer(SegmentationEvaluator(model), records)()
    assert scores["mean_iou"] == pytest.approx(float(peer.result()), rel=1e-5)
    assert scores["loss"] == pytest.approx(np.concatenate(surprises).mean(), rel=1e-4)
    assert scores["mean_iou"] > 0


def test_seven_images_on_two_replicas_score_as_on_one(scenes):
    records = data.open_dataset(SegmentationData(dir=scenes)).val
    alone = liven(Sprout(5, Stump()))
    with mirrored(2).scope():
        shared = Sprout(5, Stump())
    shared.set_weights(alone.get_weights())
    scorer = Scorer(SegmentationEvaluator(shared), records, mirrored(2))
    expected = Scorer(SegmentationEvaluator(alone), records)()
    assert scorer() == scorer() == expected
    assert expected["images"] == 7

    shared.head.get_layer("logits").bias.value.values[1].assign([0, 99, 0, 0, 0])
    assert scorer() != expected  # So the second replica did take part.
    with pytest.raises(Interrupted):
        scorer(lambda: 15)
