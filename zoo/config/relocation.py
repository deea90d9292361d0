"""A run's `config.yaml` names the run's folder, and goes on doing so when it is copied."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zoo import remote
from zoo.errors import UserError

Settings = dict[str, Any]


def at_its_own_place(of_run: Settings, path: Path, given: Mapping[str, Any]) -> Settings:
    """For `--config=path`, so that a copy never writes into the original. `given` is dotted."""
    folder = path.expanduser().absolute().parent
    if named := given.get("output.model_dir"):
        return moved_to(of_run, remote.local(str(named)).absolute())
    if path.name == "config.yaml" and any(
        (folder / n).exists() for n in ("checkpoints", "run.log")
    ):
        return moved_to(of_run, folder)
    original = _folder_of(of_run)
    if original == folder:
        return of_run
    is_training = given.get("mode", "train") in ("train", "train_and_eval")
    if is_training and original and (original / "config.yaml").is_file():
        raise UserError(
            f"{path} is a copy of the config of {original}. Add --model_dir with a new folder to "
            "train anew, or with that one to go on there."
        )
    return of_run


def moved_to(of_run: Settings, folder: Path) -> Settings:
    """What the run wrote within its folder moves with it."""
    if (original := _folder_of(of_run)) is None:
        return of_run
    output = {
        key: str(folder / remote.local(each).relative_to(original))
        if isinstance(each, str) and remote.local(each).is_relative_to(original)
        else each
        for key, each in of_run["output"].items()
    }
    return of_run | {"output": output}


def _folder_of(of_run: Settings) -> Path | None:
    output = of_run.get("output")
    name = output.get("model_dir") if isinstance(output, dict) else None
    return remote.local(name) if isinstance(name, str) else None
