"""The step that `--config=auto` adds to a run. Each task registers its rules with `choose`."""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from typing import Any

from zoo import tasks
from zoo.config import RecipeConfig
from zoo.config.auto import AutoRequest
from zoo.config.dotted import Settings
from zoo.config.presets import STARTS, preset_for_model
from zoo.config.resolving import Config, resolve_choice
from zoo.data import Dataset
from zoo.errors import UserError
from zoo.runs.devices import Devices

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Problem:
    """What a choice may depend on. It must look at the data's training split alone.

    Attributes:
        config: The user's settings over the `finetune` preset.
        accelerated: Whether the run has a GPU or a TPU.
    """

    config: RecipeConfig
    request: AutoRequest
    dataset: Dataset
    accelerated: bool

    @functools.cached_property
    def given(self) -> Settings:
        """The user's own dotted settings, which will win over the choice."""
        return self.request.arguments.given

    @property
    def has_own_start(self) -> bool:
        """Whether the user has named a backbone, or weights to start from."""
        return bool(STARTS & self.given.keys())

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


def apply_auto(config: Config, devices: Devices) -> tuple[Config, Dataset]:
    """Returns the config with `auto`'s choice in it, and the data that it describes."""
    assert config.auto is not None
    task, needs_val = tasks.of(config), config.mode != "train"
    dataset = task.open_dataset(config, val=needs_val)
    choice = choose(config, Problem(config, config.auto, dataset, devices.is_accelerated))

    # Workers may round differently, and so all take the chief's settings.
    chosen = {**choice.settings, "initial.chosen_because": choice.reasons}
    preset, settings = devices.cluster.from_chief(lambda: (choice.preset, chosen))
    _log.info("\n  ".join(["--config=auto:", *choice.reasons]))
    return resolve_choice(type(config), config.auto, preset, settings), choice.dataset or dataset
