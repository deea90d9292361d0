"""Fits the length of a run to the size of the data."""

import math

from zoo.config.dotted import Settings
from zoo.training.auto.choice import Problem

EPOCHS = 5


def schedule(
    problem: Problem, *, batch_size: int, min_steps: int, passes: float
) -> tuple[Settings, list[str]]:
    """Returns settings, and why, for `min_steps` or `passes` over the data, whichever is more."""
    given, samples = problem.given, max(min_steps * batch_size, passes * problem.samples)
    batch_size = int(given.get("train.batch_size", batch_size))
    epochs = int(given.get("train.epochs", EPOCHS))
    per_epoch = int(given.get("train.steps_per_epoch") or math.ceil(samples / batch_size / EPOCHS))
    settings = {
        "train.batch_size": batch_size,
        "train.epochs": epochs,
        "train.steps_per_epoch": per_epoch,
    }
    if problem.config.train.minutes:  # A measurement will replace these.
        return settings, []
    steps = epochs * per_epoch
    return settings, [
        f"It trains for {steps:,} steps of {batch_size} images, and keeps the best of {epochs} "
        "epochs. --minutes sets the time instead."
    ]
