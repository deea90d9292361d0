"""The one loader behind `zoo.load`, `zoo.runs.load` and `zoo serve`."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from zoo.config import flags
from zoo.config.sections.runtime import DevicesConfig
from zoo.errors import UserError
from zoo.runs.locating import locate
from zoo.runs.trained_model import TrainedModel


def load(
    model: str | os.PathLike[str],
    checkpoint: str | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    class_names: Sequence[str] | str | None = None,
    threshold: float | str | None = None,
    trust_code: bool = False,
) -> TrainedModel:
    """Opens a run, a `.keras` file, or a pretrained model by its name.

    >>> zoo.load("resnet18_imagenet").predict(photos[0])["probabilities"].shape
    (1000,)

    Args:
        checkpoint: Which of a run's models to take, as `--checkpoint`. By default the best.
        settings: What `--set` would take, such as `{"inference.iou_threshold": 0.7}`.
        class_names: For `siglip2_base`, the classes to choose among, in words.
        threshold: The score that an object must pass. By default the model's own thresholds.
        trust_code: Lets a run from another machine import its `model.imports`.
    """
    keywords: dict[str, Any] = {
        "checkpoint": checkpoint,
        "threshold": threshold,
        "trust_code": trust_code,
    }
    keywords["class_names"] = class_names
    return open_model(os.fspath(model), flags.of_keywords(keywords, settings))


def open_model(name: str, arguments: flags.Arguments) -> TrainedModel:
    """Does what `load` does, for arguments that have been read already."""
    arguments = dataclasses.replace(arguments, flags=arguments.flags | {"mode": "predict"})
    task, config = locate(name, arguments)
    if config.devices != DevicesConfig():
        raise UserError(
            "In Python, TensorFlow and Keras set devices and precision. Leave those out."
        )
    return TrainedModel(task, config)
