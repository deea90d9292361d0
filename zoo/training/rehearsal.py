"""Times a recipe by running its first few steps, on a few images and in a temporary folder."""

import dataclasses
import tempfile
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from zoo import console
from zoo.config import RecipeConfig
from zoo.config.tasks.base import BackboneRecipeConfig
from zoo.data import Dataset
from zoo.errors import UserError
from zoo.runs.devices import Devices

_IMAGES = 6

Recipe = Callable[[Any], object]
"""A recipe's `train`, which takes its config."""


class Timing(NamedTuple):
    """The seconds that each part of a run takes on this machine.

    Attributes:
        start: Building the model, and tracing its step and its evaluation.
        step: One step, apart from filling the feature cache.
        score: Scoring one image, apart from filling the feature cache.
        encode: Filling the feature cache with one view, or 0 without a cache.
        save: Saving the models and the checkpoint of one epoch.
        stride: Not a time: the number that the model's images are multiples of.
        view_bytes: Not a time: the size of one view in the feature cache.
    """

    start: float
    step: float
    score: float
    encode: float
    save: float
    stride: int
    view_bytes: float = 0

    def for_area(self, factor: float) -> "Timing":
        """Estimates the timing for images with `factor` times as many pixels."""
        by_area = "step", "score", "encode", "view_bytes"
        return self._replace(**{name: factor * getattr(self, name) for name in by_area})


class Timed(Exception):  # noqa: N818
    """Ends a rehearsal, from within `fit`."""

    def __init__(self, timing: Timing) -> None:
        self.timing = timing


@dataclasses.dataclass(frozen=True)
class Rehearsal:
    """What a rehearsal's `Run` takes over from the real one, in place of opening it again."""

    devices: Devices
    dataset: Dataset
    class_counts: list[int]


current: ContextVar[Rehearsal | None] = ContextVar("rehearsal", default=None)


def rehearse(recipe: Recipe, config: RecipeConfig, shared: Rehearsal) -> Timing:
    """Calls the recipe until `callbacks.from_config` has timed it. Every worker must call this."""
    train, val = shared.dataset.train, shared.dataset.val
    few = dataclasses.replace(
        shared.dataset, train=train[:: -(-len(train) // _IMAGES)], val=val[:_IMAGES]
    )
    token = current.set(dataclasses.replace(shared, dataset=few))
    try:
        # The real run logs it all again.
        with console.errors_only(), tempfile.TemporaryDirectory() as folder:
            recipe(_for_rehearsal(config, Path(folder)))
    except Timed as timed:
        return timed.timing
    finally:
        current.reset(token)
    raise UserError("--minutes needs `*callbacks.from_config(run, scoring)` among the callbacks.")


def _for_rehearsal(config: RecipeConfig, folder: Path) -> RecipeConfig:
    settings: dict[str, Any] = {
        "output.model_dir": folder,
        **dict.fromkeys(["output.weights_path", "output.tensorboard_path", "train.minutes"]),
        "logging.profile_steps": None,
        "train.callbacks": [],
        "train.steps_per_epoch": 10_000,
    }
    if isinstance(config, BackboneRecipeConfig) and config.cache.views:
        settings["cache.views"] = 1
    return config.with_settings(settings)
