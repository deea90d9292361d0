"""Says when the loss rises, and at the end whether the model has learnt enough."""

import logging
import shlex
import sys
from typing import Any

import keras

from zoo import remote
from zoo.reporting.run_files import read_rows
from zoo.training.callbacks.evaluation import Evaluation
from zoo.training.run import Run

_log = logging.getLogger(__name__)

_RISING_LOSS = 0.05  # Of the lowest so far.
_RISING_SCORE = 0.02  # Over the last third of the run, for a score from 0 to 1.
_POOR_SCORES = {
    "ap": 0.2,
    "keypoint_ap": 0.2,
    "mask_ap": 0.15,
    "mean_iou": 0.4,
    "accuracy": 0.6,
    "pq": 0.2,
    "stq": 0.3,
}

Row = dict[str, float]


class Advice(keras.callbacks.Callback):
    """Reads `training.csv`, so it comes after `CSVLogger`."""

    def __init__(self, run: Run, evaluation: Evaluation) -> None:
        super().__init__()
        self._run, self._evaluation = run, evaluation
        self._said: set[str] = set()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        score = f"val_{self._evaluation.main_score}"
        cause = why_the_loss_rose(self._rows(), score, self.model.why_losses_rise)
        if cause and cause not in self._said:
            self._said.add(cause)
            _log.info("The loss has risen. %s", cause)

    def on_train_end(self, logs: Any = None) -> None:
        run, name = self._run, self._evaluation.main_score
        if name not in _POOR_SCORES or not run.cluster.is_chief:
            return
        script = sys.modules["__main__"]  # The user's copy of a recipe must go on, and not ours.
        is_recipe = hasattr(script, "command_line") and script.__spec__ is None  # Not from `zoo`.
        program = ["python", sys.argv[0]] if is_recipe else ["zoo", run.task.name]
        config = remote.url_of(run.directory.config) or run.directory.config
        flags = [f"--config={config}", f"--epochs={2 * run.config.train.epochs}"]
        command = shlex.join([*program, *flags])
        if verdict := judge(self._rows(), name, command):
            _log.warning("%s", verdict)

    def _rows(self) -> list[Row]:
        rows = read_rows(self._run.directory.history) if self._run.cluster.is_chief else []
        columns = "step", "loss", "learning_rate", f"val_{self._evaluation.main_score}"
        return [{name: float(row[name]) for name in columns if row.get(name)} for row in rows]


def why_the_loss_rose(rows: list[Row], score: str, models_own_reason: str | None) -> str | None:
    """Explains the last of the epochs' `rows`, if its loss has risen to well above the lowest."""
    if len(rows) < 2:
        return None
    *earlier, last = rows
    lowest = min(row["loss"] for row in earlier)
    if last["loss"] <= max(earlier[-1]["loss"], lowest + _RISING_LOSS * abs(lowest)):
        return None
    if last["learning_rate"] > earlier[-1]["learning_rate"]:
        return "So has the learning rate, in warm-up or after --epochs was raised. Both will fall."
    if models_own_reason:
        return models_own_reason
    scores = [row[score] for row in earlier if score in row]
    if scores and last.get(score, 0) > max(scores):
        return "The score is the best so far, so these batches were only harder."
    return (
        "If it falls again, these batches were only harder. If it keeps rising, start anew with a "
        "third of the --learning_rate."
    )


def judge(rows: list[Row], name: str, command: str) -> str | None:
    """Says whether the score `name` is still rising or is poor, and what to do. Else None."""
    scores = [(row["step"], row[f"val_{name}"]) for row in rows if f"val_{name}" in row]
    if not scores:
        return None
    (last_step, last), best = scores[-1], max(score for _, score in scores)
    earlier = [score for step, score in scores if step <= 2 / 3 * last_step]
    more = f"To train twice as long, run:\n  {command}"
    if earlier and last >= max(earlier) + _RISING_SCORE and last == best:
        rise = f"from {max(earlier):.3f} to {last:.3f}"
        return f"The {name} was still rising at the end, {rise}. {more}"
    if best < _POOR_SCORES[name]:
        return (
            f"The best {name}, {best:.3f}, is poor. Look at the worst images in report.html: wrong "
            f"or missing labels, and too few images, are the usual causes. {more}"
        )
    return None
