"""Corrects the folder in a run's `config.yaml`, which is stale once the run is moved or copied."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zoo import remote
from zoo.config.dotted import Settings
from zoo.errors import UserError


def relocate(settings: Settings, path: Path, given: Mapping[str, Any]) -> Settings:
    """Relocates the settings of `--config=path`, so that a copy never writes into the original."""
    folder = path.expanduser().absolute().parent
    if named := given.get("output.model_dir"):
        return moved_to(settings, remote.local(str(named)).absolute())
    if path.name == "config.yaml" and any(
        (folder / n).exists() for n in ("checkpoints", "run.log")
    ):
        return moved_to(settings, folder)
    original = _folder_of(settings)
    if original == folder:
        return settings
    is_training = given.get("mode", "train") in ("train", "train_and_eval")
    if is_training and original and (original / "config.yaml").is_file():
        raise UserError(
            f"{path} is a copy of the config of {original}. Add --model_dir with a new folder to "
            "train anew, or with that one to go on there."
        )
    return settings


def moved_to(settings: Settings, folder: Path) -> Settings:
    """Moves each output path that lies in the run's old folder to the same place in `folder`."""
    if (original := _folder_of(settings)) is None:
        return settings
    output = {
        key: str(folder / remote.local(each).relative_to(original))
        if isinstance(each, str) and remote.local(each).is_relative_to(original)
        else each
        for key, each in settings["output"].items()
    }
    return settings | {"output": output}


def _folder_of(settings: Settings) -> Path | None:
    output = settings.get("output")
    name = output.get("model_dir") if isinstance(output, dict) else None
    return remote.local(name) if isinstance(name, str) else None
