"""A run's model, set up to predict as the run's config says."""

import logging
from pathlib import Path
from typing import Any

from zoo import models, tasks
from zoo.config import RecipeConfig
from zoo.errors import UserError
from zoo.hub.catalogue import PRETRAINED
from zoo.runs import model_files
from zoo.runs.directory import RunDirectory

_log = logging.getLogger(__name__)


def load_model(config: RecipeConfig) -> Any:
    """The one that `--checkpoint` names; by default the best, or else the last."""
    path = model_path(config)
    _log.info("Model: %s", path or config.checkpoint)
    if path is None:
        model = models.from_pretrained(str(config.checkpoint))
    elif path.suffix == ".h5":
        model = model_files.load_model(RunDirectory(config.output.model_dir).model_file())
        model_files.load_weights(model, path)
        tasks.of(config).calibrate(model, None)  # Those were of other weights.
    else:
        model = model_files.load_model(path)
        if not isinstance(model, tasks.of(config).model):
            raise UserError(
                f"{path} holds a {type(model).__name__}, which is no {config.recipe} model. Check "
                "--checkpoint."
            )
    return configured(model, config)


def model_path(config: RecipeConfig) -> Path | None:
    """The file that `load_model` takes. None for a pretrained model."""
    if config.checkpoint in PRETRAINED:
        return None
    return RunDirectory(config.output.model_dir).model_file(config.checkpoint)


def model_name(config: RecipeConfig) -> str:
    """A file outside the run goes by its whole path."""
    if (path := model_path(config)) is None:
        return str(config.checkpoint)
    return path.name if path.is_relative_to(config.output.model_dir) else str(path)


def configured(model: Any, config: RecipeConfig) -> Any:
    """The model, with the scale and the `inference` settings of this command."""
    if "image_size" in config.data.model_fields_set:  # A model made in Python may have none.
        model.infer_at(config.data.image_size)
    tasks.of(config).configure(model, config)
    return model
