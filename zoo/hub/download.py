"""Fetches a file from the Hugging Face hub, once."""

import contextlib
import dataclasses
import logging
from pathlib import Path

from zoo.errors import UserError, first_line

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class HubFile:
    """A file of a repository on the Hugging Face hub, at a commit or a branch."""

    repository: str
    revision: str
    name: str = "model.safetensors"


def fetch(source: HubFile, ways_out: str = "") -> Path:
    """Returns a file's path, and downloads it unless it is cached.

    `ways_out` ends the message of a failed download.
    """
    from huggingface_hub import constants, hf_hub_download

    repository, revision, name = dataclasses.astuple(source)
    folder = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    if (cached := folder / "snapshots" / revision / name).is_file():
        return cached
    with contextlib.suppress(FileNotFoundError):
        return Path(hf_hub_download(repository, name, revision=revision, local_files_only=True))
    _log.info("Downloading %s of %s from the Hugging Face hub", name, repository)
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # The hub's errors, and its HTTP client's, share no base class.
        raise UserError(
            f"Could not download {repository} ({first_line(error.__cause__ or error)}). Check the "
            f"connection, or fetch https://huggingface.co/{repository}/resolve/{revision}/"
            f"{name} on another machine and put it at {cached}. {ways_out}".strip()
        ) from error
