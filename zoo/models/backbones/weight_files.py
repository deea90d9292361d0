"""Finds the file that a backbone's `weights` stand for."""

import os
from pathlib import Path

from zoo.errors import UserError
from zoo.hub.catalogue import PRETRAINED
from zoo.hub.download import HubFile, fetch

_WAYS_OUT = (
    "pass the path of a safetensors file (weights=PATH, or --backbone_weights=PATH), or "
    "start from random weights (weights=None, or --backbone_weights=none)"
)


def locate_weights(weights: str | os.PathLike[str], imagenet: HubFile | None, model: str) -> Path:
    """Returns the file for `weights`: "imagenet", a pretrained model's name, or a path.

    `model` is the backbone's class name.
    """
    if record := PRETRAINED.get(str(weights)):
        if record.backbone != model:
            advice = f"Use --backbone={record.backbone}" if record.backbone else "Use 'imagenet'"
            raise UserError(f"{record.name} has no weights for {model}. {advice}.")
        return fetch(record.source, f"Or {_WAYS_OUT}.")
    if weights != "imagenet":
        if not (path := Path(weights).expanduser()).is_file():
            raise UserError(f"There is no weights file {path}. Use 'imagenet', or {_WAYS_OUT}.")
        return path
    if imagenet is None:
        raise UserError(
            f"No ImageNet weights exist for {model} with this stem. You can {_WAYS_OUT}."
        )
    return fetch(imagenet, f"Or {_WAYS_OUT}.")
