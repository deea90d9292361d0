"""Fits the length of a run to the size of the data."""

import math

from zoo.config.dotted import Settings
from zoo.training.auto.choice import Problem

_EPOCHS = 5


def schedule(
    problem: Problem, *, batch_size: int, min_steps: int, passes: float
) -> tuple[Settings, str]:
    """Returns settings for `min_steps`, or for `passes` over the data if that is more, and why."""
    given, images = problem.given, len(problem.dataset.train)
    samples = max(min_steps * batch_size, passes * images)
    batch_size = int(given.get("train.batch_size", batch_size))
    epochs = int(given.get("train.epochs", _EPOCHS))
    per_epoch = int(given.get("train.steps_per_epoch") or math.ceil(samples / batch_size / _EPOCHS))
    settings = {
        "train.batch_size": batch_size,
        "train.epochs": epochs,
        "train.steps_per_epoch": per_epoch,
        "evaluation.every_epochs": _EPOCHS,
    }
    steps = epochs * per_epoch
    return settings, (
        f"It trains for {steps:,} steps of {batch_size} images, and so sees each of the "
        f"{images:,} training images {steps * batch_size / images:.3g} times. "
        f"--epochs={2 * epochs} doubles that."
    )
