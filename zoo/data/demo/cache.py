"""Keeps the demo sets in the cache, each in a layout that the ordinary readers find."""

import logging
from collections.abc import Callable
from pathlib import Path

import filelock

from zoo import files
from zoo.data.demo.dancers import write_dancers
from zoo.data.demo.harbours import write_harbours
from zoo.data.demo.panoptic_folders import write_clips, write_panoptic_scenes
from zoo.data.demo.picture_folders import write_domains, write_figures, write_pairs
from zoo.data.demo.voc_folder import write_scenes

_log = logging.getLogger(__name__)

_VERSION = 1  # Raise it whenever the scenes change, so that cached copies are not taken for them.
_SIZE = (128, 192)
_WRITERS: dict[str, Callable[[Path], None]] = {
    "voc": lambda root: write_scenes(root / "VOCdevkit" / "Demo", train=400, val=40, size=_SIZE),
    "panoptic": lambda root: write_panoptic_scenes(root, train=400, val=40, size=_SIZE),
    "video": lambda root: write_clips(root, train=400, val=12, size=_SIZE),
    "oriented": lambda root: write_harbours(root, train=400, val=40, size=_SIZE),
    "keypoints": lambda root: write_dancers(root, train=400, val=40, size=_SIZE),
    "images": lambda root: write_figures(root, count=2000, side=32),
    "pairs": lambda root: write_pairs(root, train=400, val=100, side=64),
    "domains": lambda root: write_domains(root, train=400, val=100, side=32),
}


def demo_folder(kind: str) -> Path:
    """Returns the folder of the demo set of this `kind`, and writes it on first use."""
    folder = files.cache_directory() / "datasets" / f"demo-{kind}-{_VERSION}"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise files.write_error(folder, error) from error
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            _log.info("Generating the demo set")
            files.remove_unfinished(folder.parent)
            with files.atomic(folder) as draft:
                _WRITERS[kind](draft)
    return folder
