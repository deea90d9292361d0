"""Remembers what a pass over a data set found, for as long as its files stay the same."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from zoo import __version__, files
from zoo.errors import UserError


def stamp(paths: Iterable[Path]) -> str:
    """Changes when a file is added, removed or written, even if its date is then set back."""
    digest = hashlib.sha256()
    for path in paths:
        facts: object = None
        with contextlib.suppress(OSError):
            status = path.stat()
            facts = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        digest.update(ascii((str(path), facts)).encode())
    return digest.hexdigest()


def remembered(
    key: object, compute: Callable[[], Any], is_lasting: Callable[[Any], bool] = bool
) -> Any:
    """The JSON value of `compute()`. A cache that cannot be read or written only costs time."""
    name = hashlib.sha256(ascii((__version__, key)).encode()).hexdigest()
    path = files.cache_directory() / "checks" / f"{name}.json"
    with contextlib.suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    if is_lasting(value := compute()):
        with contextlib.suppress(UserError):
            files.write_text(path, json.dumps(value))
    return value
