"""`--minutes`: chooses the steps, and if need be a smaller image size, to take about that long."""

import dataclasses
import math
from collections.abc import Collection

from zoo import console
from zoo.config import RecipeConfig
from zoo.config.dotted import Settings, flatten
from zoo.config.tasks.base import BackboneRecipeConfig
from zoo.data import Dataset
from zoo.data.views import size_of_record
from zoo.errors import UserError
from zoo.tasks.task import tiling
from zoo.training.auto.scale import rounded
from zoo.training.auto.schedule import EPOCHS
from zoo.training.rehearsal import Timing

_SIZES = "data.image_size", "augment.crop_size"
_CHOSEN = (
    *("train.epochs", "train.steps_per_epoch", "evaluation.every_epochs"),
    *("schedule.warmup_steps", "schedule.boundaries", *_SIZES),
)
_ZOOMS = 1, 7 / 8, 3 / 4, 5 / 8, 1 / 2
_ENOUGH_STEPS = 300  # With fewer, more steps on smaller images teach more.
_SCORING_SHARE = 0.2


@dataclasses.dataclass(frozen=True)
class Work:
    """The size of a run.

    Attributes:
        train: The training images, or their tiles.
        val: The images that each evaluation scores.
        val_tiles: The tiles of those, or the same number.
        usual_steps: What the run would take without `--minutes`.
    """

    train: int
    val: int
    val_tiles: int
    usual_steps: int

    @classmethod
    def of(cls, config: RecipeConfig, dataset: Dataset, steps_per_epoch: int) -> "Work":
        """Counts the work in a data set whose training images are cut into any tiles."""
        val = dataset.val[: config.evaluation.max_images]
        val_tiles = len(val)
        if tiles := tiling(config.data):
            grids = (tiles.axes(size_of_record(record)) for record in val)
            val_tiles = sum(down.count * across.count for down, across in grids)
        return cls(len(dataset.train), len(val), val_tiles, config.train.epochs * steps_per_epoch)


def fit_to_minutes(
    config: RecipeConfig, named: Collection[str], work: Work, timing: Timing, spent: float
) -> tuple[Settings, str]:
    """Returns the dotted settings with which a run takes `train.minutes`, and a sentence on them.

    Args:
        named: The dotted settings that the user has given, which stay.
        spent: The seconds that have passed already.
    """
    assert config.train.minutes
    own, total = flatten(config.stored()), 60 * config.train.minutes
    views = work.train * (own.get("cache.views") or 0)
    epochs = own["train.epochs"] if "train.epochs" in named else EPOCHS
    can_shrink = isinstance(config, BackboneRecipeConfig) and not {*_SIZES} & {*named}
    for zoom in _ZOOMS if can_shrink else _ZOOMS[:1]:
        scaled = timing.for_area(zoom**2)
        if scaled.view_bytes * views > 1e9 * own.get("cache.gigabytes", 0):
            scaled = _with_a_full_cache(scaled, work, own)
        every = _scoring_interval(own, named, epochs, work.val * scaled.score / total)
        fixed = _fixed_seconds(scaled, work, epochs, every)
        steps = _steps_in(total - spent - fixed, scaled, views, config.train.batch_size)
        if steps >= min(_ENOUGH_STEPS, work.usual_steps / 4):
            break

    if "train.steps_per_epoch" in named:
        per_epoch = own["train.steps_per_epoch"]
        epochs = round(steps / per_epoch)
    else:
        per_epoch = int(steps // epochs)
    if min(epochs, per_epoch) < 1:
        needed = math.ceil(1.5 * (spent + fixed) / 60 + 0.5)
        raise UserError(
            f"--minutes={config.train.minutes:g} leaves no time to train. Here it takes "
            f"{console.duration(spent + fixed)} to start, score and save. Give --minutes={needed} "
            "or more."
        )
    steps = epochs * per_epoch
    settings: Settings = {
        "train.epochs": epochs,
        "train.steps_per_epoch": per_epoch,
        "evaluation.every_epochs": every,
        "schedule.warmup_steps": min(config.schedule.warmup_steps, steps // 10),
        "schedule.boundaries": [
            math.ceil(step * steps / work.usual_steps) for step in config.schedule.boundaries
        ],
    }
    for key in filter(own.get, _SIZES if zoom < 1 else ()):
        settings[key] = tuple(rounded(zoom * side, timing.stride) for side in own[key])
    height, width = (own | settings)["data.image_size"]
    return {key: each for key, each in settings.items() if key not in named}, (
        f"--minutes={config.train.minutes:g}: a step takes {scaled.step:.2f} s here at "
        f"{height}x{width}, so it trains for {steps:,} steps. That will take about "
        f"{console.duration(total - spent)} from now."
    )


def resumed_choice(config: RecipeConfig, named: Collection[str], stored: RecipeConfig) -> Settings:
    """Returns the choice that a run has `stored`. More minutes than then add as many epochs."""
    before = flatten(stored.model_dump())
    settings = {key: before[key] for key in _CHOSEN if key in before}
    if stored.train.minutes is None:
        raise UserError(
            f"The run in {config.run_dir} began without --minutes. Raise --epochs to go on with "
            "it, or use another --model_dir."
        )
    assert config.train.minutes
    epochs = stored.train.epochs * config.train.minutes / stored.train.minutes
    settings["train.epochs"] = max(round(epochs), 1)
    return {key: each for key, each in settings.items() if key not in named}


def _with_a_full_cache(timing: Timing, work: Work, own: Settings) -> Timing:
    """Adds the backbone's time for the views that do not fit, and for each scored image."""
    kept = 1e9 * own["cache.gigabytes"] / (timing.view_bytes * work.train * own["cache.views"])
    return timing._replace(
        step=timing.step + (1 - kept) * own["train.batch_size"] * timing.encode,
        score=timing.score + timing.encode * work.val_tiles / max(work.val, 1),
        encode=kept * timing.encode,
    )


def _scoring_interval(own: Settings, named: Collection[str], epochs: int, share: float) -> int:
    """Returns `evaluation.every_epochs`, where one evaluation takes that `share` of the time."""
    if "evaluation.every_epochs" in named:
        return own["evaluation.every_epochs"]
    return min(max(math.ceil(epochs * share / _SCORING_SHARE), 1), epochs)


def _fixed_seconds(timing: Timing, work: Work, epochs: int, every: int) -> float:
    scoring = math.ceil(epochs / every) * work.val * timing.score + work.val_tiles * timing.encode
    return timing.start + epochs * timing.save + scoring


def _steps_in(seconds: float, timing: Timing, views: int, batch_size: int) -> float:
    """Counts the steps that fit. They are slower until the cache holds all the `views`."""
    while_filling = seconds / (timing.step + batch_size * timing.encode)
    return max(while_filling, (seconds - views * timing.encode) / timing.step)
