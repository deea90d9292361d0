"""Classification's scores, on worked examples."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.runs import Stump
from zoo import data, evaluation, models
from zoo.evaluation.evaluators.classification import average_precision
from zoo.evaluation.extremes import BestAndWorst
from zoo.evaluation.protocol import better_is


def scores_of(rows, multi_label=False):
    """Half of the rows go to a second worker."""
    names = list("abcdefg"[: len(rows[0][1])])
    model = models.Classifier(len(names), Stump(), class_names=names, multi_label=multi_label)
    workers = [evaluation.ClassificationEvaluator(model) for _ in range(2)]
    for index, (truth, probabilities) in enumerate(rows):
        record = data.Record("", Path(), **{"labels" if multi_label else "label": truth})
        found = np.array(probabilities)
        measured = {"probabilities": found, "classes": np.argsort(-found), "present": found > 0.5}
        workers[index % 2].update(record, {}, measured)
    workers[0].merge(workers[1].state())
    return workers[0].result(), workers[0].details()


def test_one_label_an_image():
    falling = [0.4, 0.2, 0.15, 0.12, 0.08, 0.05, 0.0]
    second = [0.2, 0.4, *falling[2:]]
    scores, details = scores_of([(0, falling), (0, second), (1, second), (5, falling), (4, second)])
    assert (scores["accuracy"], scores["top5_accuracy"]) == (2 / 5, 4 / 5)
    assert scores["loss"] == pytest.approx(-np.log([0.4, 0.2, 0.4, 0.05, 0.08]).mean())
    assert list(scores["precision_per_class"].values()) == [1 / 2, 1 / 3, None, None, 0, 0, None]
    assert list(scores["recall_per_class"].values()) == [1 / 2, 1, None, None, 0, 0, None]
    assert scores["f1"] == (1 / 2 + 1 / 2) / 4 and scores["never_predicted"] == ["e", "f"]
    assert np.argwhere(details["confusion"]).tolist() == [[0, 0], [0, 1], [1, 1], [4, 1], [5, 0]]


def test_several_labels_an_image():
    rows = [((0, 1), [0.9, 0.6]), ((1,), [0.8, 0.7]), ((0,), [0.4, 0.1]), ((), [0.1, 0.2])]
    scores, _ = scores_of(rows, multi_label=True)
    assert scores["ap_per_class"] == pytest.approx({"a": (1 + 2 / 3) / 2, "b": 1})
    assert (scores["accuracy"], scores["per_class"]) == (1 / 2, {"a": 1 / 2, "b": 1})


def test_tied_scores_count_together():
    assert average_precision(np.ones(4), np.array([1, 0, 0, 0])) == 1 / 4


def test_a_scores_direction_is_declared_or_else_guessed_aloud(caplog):
    class Counting:
        directions = {"miscounts": "min", "error_free": "max"}  # noqa: RUF012

    assert [better_is(each, Counting) for each in ("val_miscounts", "error_free")] == ["min", "max"]
    assert caplog.messages == []
    guessed = [better_is(each, Counting) for each in ("rmse", "depth_error", "val_mae", "dice")]
    assert guessed == ["min", "min", "min", "max"]
    assert len(caplog.messages) == 4 and "directions = {'dice': 'max'}" in caplog.messages[-1]


@pytest.mark.parametrize(("images", "worst", "best"), [(50, 16, 4), (10, 6, 4), (3, 1, 2)])
def test_the_report_gets_as_many_mistakes_as_it_has_room_for(images, worst, best):
    extremes = BestAndWorst(16)
    for number in range(images):
        extremes.offer(str(number), number, lambda: Image.new("RGB", (1, 1)))
    ends = extremes.both_ends([extremes.entries()])
    assert [each["score"] for each in ends["worst"]] == list(range(worst))
    assert len(ends["best"]) == best
