"""Caches the results of a pass over a data set, for as long as its files stay the same."""

import contextlib
import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from zoo import files
from zoo.errors import UserError

Arrays = dict[str, np.ndarray]


def fingerprint(paths: Iterable[Path | str]) -> str:
    """Returns a hash that changes when a file is added, removed or written, whatever its date."""
    digest = hashlib.sha256()
    for path in paths:
        state: object = None
        with contextlib.suppress(OSError):
            status = os.stat(path)  # noqa: PTH116
            state = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        digest.update(ascii((str(path), state)).encode())
    return digest.hexdigest()


def cached_json(
    key: object, compute: Callable[[], Any], is_cacheable: Callable[[Any], bool] = bool
) -> Any:
    """Returns `compute()`, cached as JSON. A cache that cannot be used only costs time."""
    path = _entry(key, ".json")
    with contextlib.suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    if is_cacheable(value := compute()):
        with contextlib.suppress(UserError):
            files.write_text(path, json.dumps(value))
    return value


def cached_arrays(key: object, state: str, compute: Callable[[], Arrays]) -> Arrays:
    """Returns `compute()`, cached as arrays. Another `state` of the files replaces the entry."""
    path = _entry(key, ".npz")
    with (
        contextlib.suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile),
        path.open("rb") as file,
        np.load(file, allow_pickle=False) as archive,
    ):
        if archive["stamp"] == state:
            return {name: archive[name] for name in archive if name != "stamp"}
    arrays: dict[str, Any] = compute()
    with contextlib.suppress(UserError), files.atomic(path, durable=False) as draft:
        np.savez(draft, stamp=state, **arrays)
    return arrays


def _entry(key: object, suffix: str) -> Path:
    return files.cache_directory() / "checks" / f"{files.cache_key(key)}{suffix}"
