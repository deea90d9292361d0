"""Finds and reads the safetensors files of pretrained backbones."""

import contextlib
import logging
import os
from pathlib import Path

import numpy as np
import safetensors.numpy

from zoo.errors import UserError, first_line

_log = logging.getLogger(__name__)

_FILE_NAME = "model.safetensors"
_WAYS_OUT = (
    "pass the path of a safetensors file (weights=PATH, or --backbone_weights=PATH), or "
    "start from random weights (weights=None, or --backbone_weights=none)"
)


def locate_weights(weights: str | os.PathLike[str], repository: str | None, model: str) -> Path:
    """The local file for `weights`. "imagenet" asks the hub only if its cache lacks the file."""
    if weights != "imagenet":
        if not (path := Path(weights).expanduser()).is_file():
            raise UserError(f"There is no weights file {path}. Use 'imagenet', or {_WAYS_OUT}.")
        return path
    if repository is None:
        raise UserError(
            f"No ImageNet weights exist for {model} with this stem. You can {_WAYS_OUT}."
        )

    from huggingface_hub import hf_hub_download

    with contextlib.suppress(FileNotFoundError):
        return Path(hf_hub_download(repository, _FILE_NAME, local_files_only=True))
    _log.info("Downloading %s from the Hugging Face hub", repository)
    try:
        return Path(hf_hub_download(repository, _FILE_NAME))
    except Exception as error:  # The hub's errors, and its HTTP client's, share no base class.
        cause = first_line(error.__cause__ or error)
        raise UserError(
            f"Could not download {_FILE_NAME} from https://huggingface.co/{repository} ({cause}). "
            f"Check the connection and try again, {_WAYS_OUT}."
        ) from error


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise UserError(f"{path} is not a safetensors file ({error}). Fetch it again.") from error
