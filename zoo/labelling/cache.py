"""Keeps what a model has made of each image on disk, so that nothing is computed twice."""

import functools
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo import console, files
from zoo.data import Record
from zoo.data.check.hashes import image_hash
from zoo.errors import UserError
from zoo.serving.labellers.base import Prediction
from zoo.serving.results.base import Arrays


def cached_predictions(
    fingerprint: str,
    records: Sequence[Record],
    predict: Callable[[Iterable[Record]], Iterable[Arrays]],
    description: str = "Predicting",
) -> list[Prediction]:
    """Returns a reader of each image's arrays. An entry goes by the image's content, not its name.

    Args:
        fingerprint: Of all else that decides the arrays.
        predict: Is called with the records that have no entry yet, if there are any.
    """
    folder = files.cache_directory() / "predictions" / fingerprint
    paths = [folder / f"{files.cache_key(image_hash(r.image), r.decoding)}.npz" for r in records]
    missing = {path: r for path, r in zip(paths, records, strict=True) if not _is_whole(path)}
    tracked = console.track(missing.values(), description, len(missing))
    for path, prediction in zip(missing, predict(tracked) if missing else (), strict=True):
        arrays: dict[str, Any] = prediction
        with files.atomic(path, durable=False) as draft:
            np.savez_compressed(draft, **arrays)
    return [functools.partial(_read, path) for path in paths]


def _is_whole(path: Path) -> bool:
    try:
        return bool(_read(path))
    except UserError:
        return False


def _read(path: Path) -> Arrays:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"The cached {path} is gone or damaged. Run the command again.") from error
