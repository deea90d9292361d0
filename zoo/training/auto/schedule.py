"""Fits the length of a run to the size of the data."""

import math

from zoo.config.dotted import Settings
from zoo.data.views import in_tiles
from zoo.tasks.task import tiling
from zoo.training.auto.choice import Problem

EPOCHS = 5


def schedule(
    problem: Problem, *, batch_size: int, min_steps: int, passes: float, images: int | None = None
) -> tuple[Settings, list[str]]:
    """Returns settings for `min_steps`, or for `passes` over the data if that is more, and why.

    The steps are enough to see each tile of `data.tile_size` once.

    Args:
        images: The number of samples in a pass, if it is not that of the images.
    """
    given, images = problem.given, images or len(problem.dataset.train)
    tiles = len(in_tiles(problem.dataset, tiling(problem.config.data)).train)
    samples = max(min_steps * batch_size, passes * images, tiles)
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
