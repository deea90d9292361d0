"""A run says when it has not learnt enough, and why its loss rises."""

import shlex

import pytest

from tests.support import runs
from zoo.training.callbacks.advice import judge, why_the_loss_rose


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0.1, 0.2, 0.3, 0.33, 0.36], "still rising at the end, from 0.300 to 0.360"),
        ([0.1, 0.3, 0.35, 0.355, 0.36], None),
        ([0.1, 0.2, 0.3, 0.4, 0.36], None),
        ([0.06, 0.06, 0.06], "0.060, is poor"),
        ([0.5], None),
    ],
)
def test_the_verdict(scores, expected):
    rows = [{"step": 10 * epoch, "val_ap": score} for epoch, score in enumerate(scores, 1)]
    verdict = judge(rows, "ap", "COMMAND")
    assert verdict is None if expected is None else expected in verdict and "COMMAND" in verdict


@pytest.mark.parametrize(
    ("last", "own_reason", "expected"),
    [
        ({"loss": 1.01}, None, None),
        ({"loss": 2, "learning_rate": 0.2}, "Normal.", "So has the learning rate"),
        ({"loss": 2}, "Normal.", "Normal."),
        ({"loss": 2, "val_ap": 0.4}, None, "best so far"),
        ({"loss": 2, "val_ap": 0.2}, None, "--learning_rate"),
    ],
)
def test_a_rising_loss_is_explained(last, own_reason, expected):
    first = {"loss": 1, "learning_rate": 0.1, "val_ap": 0.3}
    cause = why_the_loss_rose([first, first | last], "val_ap", own_reason)
    assert cause is None if expected is None else expected in cause


def test_the_command_that_is_given_goes_on(scenes, tmp_path, caplog):
    runs.train(scenes, run := tmp_path / "my run", "--epochs=1")
    (verdict,) = [message for message in caplog.messages if "is poor" in message]
    command, task, *flags = shlex.split(verdict.splitlines()[-1])
    runs.main(*flags)
    assert (command, task, runs.kept_steps(run)[-1]) == ("zoo", "segmentation", 8)
