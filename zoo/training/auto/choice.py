"""The step that `--config=auto` and `realtime` add to a run. Each task registers its rules."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping
from typing import Any

from zoo import tasks
from zoo.config import RecipeConfig
from zoo.config.dotted import Settings
from zoo.config.presets import STARTS, preset_for_model
from zoo.config.resolving import Config, resolve_choice
from zoo.config.tasks.base import AutoRequest
from zoo.data import Dataset
from zoo.data.sources.registered import is_registered
from zoo.data.views import in_tiles
from zoo.errors import UserError
from zoo.runs.devices import Devices
from zoo.tasks.task import tiling

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Problem:
    """What a choice may depend on. It must look at the data's training split alone.

    Attributes:
        config: The user's settings over the `finetune` preset, or the real-time one that is named.
        accelerated: Whether the run has a GPU or a TPU.
        open_dataset: Opens the data for another config, as `Task.open_dataset` does.
    """

    config: RecipeConfig
    request: AutoRequest
    dataset: Dataset
    accelerated: bool
    open_dataset: Callable[..., Dataset]

    @functools.cached_property
    def given(self) -> Settings:
        """The user's own dotted settings, which will win over the choice."""
        return self.request.arguments.given

    @property
    def has_own_start(self) -> bool:
        """Whether the user has named a backbone, or weights to start from."""
        return bool(STARTS & self.given.keys())

    @functools.cached_property
    def samples(self) -> int:
        """The number of training images, or of their tiles if the config has `data.tile_size`."""
        # Without unlabelled images, a teacher's records are of the same images once more.
        train = [r for r in self.dataset.train if self.config.unlabelled or not r.labelled_by]
        distinct = dataclasses.replace(self.dataset, train=train)
        return len(in_tiles(distinct, tiling(self.config.data)).train)

    def with_tiles(self, size: tuple[int, int] | None) -> "Problem":
        """Returns the problem with that `data.tile_size`."""
        return dataclasses.replace(self, config=self.config.with_settings({"data.tile_size": size}))

    def preset(self, name: str, model: str) -> Settings:
        """Returns the dotted settings that a preset has for a model."""
        return preset_for_model(type(self.config), self.request.presets[name], model)


@dataclasses.dataclass(frozen=True)
class Choice:
    """A preset, dotted settings on top of it, and the reasons for them, a sentence each.

    Attributes:
        dataset: The data as these settings read it, where that differs from the problem's.
    """

    preset: str
    settings: Mapping[str, Any]
    reasons: list[str]
    dataset: Dataset | None = None


FINETUNE = Choice("finetune", {}, ["You chose the network, so all of it is fine-tuned."])


@functools.singledispatch
def choose(config: RecipeConfig, problem: Problem) -> Choice:
    """Applies the rules that are registered for the class of `config`."""
    raise UserError(f"The {config.recipe} recipe has no --config=auto. Use --config=finetune.")


@functools.singledispatch
def fit_realtime(config: RecipeConfig, problem: Problem) -> Choice:
    """Fits a real-time preset to the data, by the rules for the class of `config` if it has any."""
    return Choice(problem.request.name, {}, [])


def apply_auto(
    config: Config, devices: Devices, open_dataset: Callable[..., Dataset] | None = None
) -> tuple[Config, Dataset | None]:
    """Has the chief open the data, measure it and choose the settings for all workers.

    Args:
        open_dataset: A teacher's, in place of the task's.

    Returns:
        The config with the choice in it, and the data as that config reads it. The data is None
        where the caller must open it: on other workers, and for a registered data set, whose
        function may depend on the chosen settings and on the seed.
    """
    request, dataset = config.auto, None
    assert request is not None
    open_data = open_dataset or tasks.of(config).open_dataset

    def choose_on_chief() -> tuple[str, Mapping[str, Any], list[str]]:
        nonlocal dataset
        opened = open_data(config, val=config.mode != "train")
        rules = choose if request.name == "auto" else fit_realtime
        problem = Problem(config, request, opened, devices.is_accelerated, open_data)
        choice = rules(config, problem)
        if not is_registered(config.data):
            dataset = choice.dataset or opened
        return choice.preset, choice.settings, choice.reasons

    preset, settings, reasons = devices.cluster.from_chief(choose_on_chief)
    _log.info("\n  ".join([f"--config={request.name}:", *reasons]))
    chosen = {**settings, "initial.chosen_because": reasons}
    return resolve_choice(type(config), request, preset, chosen), dataset
