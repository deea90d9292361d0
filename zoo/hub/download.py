"""Fetches a file from the Hugging Face hub, once, and again if it is damaged."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import logging
import re
from pathlib import Path

import safetensors

from zoo.errors import UserError, first_line

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class HubFile:
    """A safetensors or JSON file of a repository on the Hugging Face hub, at a commit or branch."""

    repository: str
    revision: str
    name: str = "model.safetensors"

    @property
    def cache_folder(self) -> Path:
        """The repository's folder in the cache. It holds the files, and the links to them."""
        from huggingface_hub import constants

        return Path(constants.HF_HUB_CACHE, f"models--{self.repository.replace('/', '--')}")


def fetch(source: HubFile, ways_out: str = "") -> Path:
    """Returns a file's path, and downloads it unless the cache has it intact.

    `ways_out` ends the message of a failed download.
    """
    from huggingface_hub import hf_hub_download

    repository, revision, name = dataclasses.astuple(source)
    download = functools.partial(hf_hub_download, repository, name, revision=revision)
    if _is_intact(by_hand := source.cache_folder / "snapshots" / revision / name):
        return by_hand
    path = None
    with contextlib.suppress(FileNotFoundError):
        path = Path(download(local_files_only=True))
    remedy = (
        f"Check the connection, or fetch https://huggingface.co/{repository}/resolve/{revision}/"
        f"{name} on another machine and put it at {by_hand}. {ways_out}".strip()
    )
    try:
        if path is None:
            _log.info("Downloading %s of %s from the Hugging Face hub", name, repository)
            path = Path(download())
        if not _is_intact(path):
            _log.warning("%s is damaged. Downloading it again.", path)
            path = Path(download(force_download=True))
    except Exception as error:  # The hub's errors, and its HTTP client's, share no base class.
        damage = f"{path or by_hand} is damaged. " if path or by_hand.exists() else ""
        cause = first_line(error.__cause__ or error)
        raise UserError(f"{damage}Could not download {repository} ({cause}). {remedy}") from error
    if not _is_intact(path):
        raise UserError(f"{name} of {repository} arrived damaged. {remedy}")
    return path


def _is_intact(path: Path) -> bool:
    """Checks that a cached file opens, and that it has the checksum which the hub gave it."""
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        else:
            safetensors.safe_open(path, "numpy")
        # The hub keeps a large file under its SHA-256, and links to that.
        checksum = path.readlink().name if path.is_symlink() else ""
        if not re.fullmatch("[0-9a-f]{64}", checksum):
            return True
        return checksum == _sha256(path, path.stat().st_ctime_ns)
    except (OSError, ValueError, safetensors.SafetensorError):
        return False


@functools.cache
def _sha256(path: Path, changed_at: int) -> str:
    """Reads each version of a file once, since loading one model fetches it several times."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
