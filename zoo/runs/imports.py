"""Imports the modules in which a user registers models, networks, losses and callbacks."""

import importlib
import sys
from pathlib import Path

from zoo.config.sections.model import ModelConfig
from zoo.errors import UserError


def import_modules(config: ModelConfig) -> None:
    """Each of `model.imports` is an installed module's name, or the path of a `.py` file."""
    for entry in config.imports:
        name, path = entry, Path(entry)
        if path.suffix == ".py":
            if not path.is_file():
                raise UserError(f"{path} does not exist. Check model.imports.")
            name = path.stem
            if str(path.parent) not in sys.path:
                sys.path.append(str(path.parent))
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise UserError(
                f"Cannot import {entry} of model.imports: {error}. Install it, or give the path of "
                "a .py file."
            ) from error
        if path.suffix == ".py" and Path(module.__file__ or "").resolve() != path.resolve():
            raise UserError(f"{path} has the name of another module. Rename it.")
