"""Runs and data in `s3://` and `gs://` buckets.

All other code works on a local copy in the cache, which `pull` and `push` keep in step with the
bucket. An object appears there only once its upload has ended, so a file is whole or absent.
"""

import contextlib
import json
import logging
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import filelock
import fsspec

from zoo import console, files
from zoo.errors import UserError, first_line

__all__: list[str] = []

_log = logging.getLogger(__name__)

_URL = re.compile(r"(s3|gs)://(.*)")
_PACKAGES = {"s3": "s3fs", "gs": "gcsfs"}
_TRANSFERS = 16

# A file that was gone before this process looked may have been cleared away with the cache.
_seen: set[Path] = set()


def is_url(place: object) -> bool:
    return isinstance(place, str) and bool(_URL.fullmatch(place))


def local(place: str | os.PathLike[str]) -> Path:
    """Returns the local copy of a bucket's URL, or any other path itself. Nothing is fetched."""
    if not (url := _URL.fullmatch(os.fspath(place))):
        return Path(place).expanduser()
    if not _is_plain(key := url[2].rstrip("/")):
        raise UserError(f"{place} is no place in a bucket. Write it as {url[1]}://bucket/folder.")
    return _copies() / url[1] / key


def url_of(path: Path) -> str | None:
    """Returns the URL that a local copy stands for, or None for any other path."""
    if not path.is_relative_to(_copies()):
        return None
    scheme, _, key = path.relative_to(_copies()).as_posix().partition("/")
    return f"{scheme}://{key}" if scheme in _PACKAGES and key else None


def pull(place: str | os.PathLike[str]) -> Path:
    """Returns `local(place)`, having fetched what has changed in the bucket at or below it."""
    if url_of(path := local(place)) is None:
        return path
    with _connected(path, "read") as (bucket, key):
        top = path.parents[key.count("/")]
        listed = bucket.find(key, detail=True)
        stored = {top / name: info for name, info in listed.items() if _is_plain(name)}
        for gone in _synced(path) - stored.keys():
            gone.unlink(missing_ok=True)
            _receipt(gone).unlink()
        due = [p for p, info in stored.items() if _read(p)[0] != _version(info) or not p.exists()]
        _require_room(path, sum(stored[each]["size"] for each in due))

        def download(file: Path) -> None:
            with files.atomic(file, durable=False) as draft:
                try:
                    bucket.get_file(stored[file]["name"], str(draft))
                except FileNotFoundError:  # A trainer has just dropped an old checkpoint.
                    raise _GoneError from None
            _note(file, stored[file])

        def unless_gone(file: Path) -> None:
            with contextlib.suppress(_GoneError):
                download(file)

        with ThreadPoolExecutor(_TRANSFERS) as pool:
            list(console.track(pool.map(unless_gone, due), "Fetching", len(due)))
        _seen.update(_files(path))
    if due:
        _log.info("Fetched %d files of %s into %s", len(due), url_of(path), path)
    return path


def push(folder: Path) -> None:
    """Sends what has changed in a local copy, in the order of writing; and then the removals."""
    if url_of(folder) is None:
        return
    with _connected(folder, "write") as (bucket, key):
        top = folder.parents[key.count("/")]
        states = {each: _state(each) for each in _files(folder)}
        changed = [each for each, state in states.items() if state and state != _read(each)[1]]
        for file in sorted(changed, key=states.__getitem__):
            bucket.put_file(str(file), name := file.relative_to(top).as_posix())
            _note(file, bucket.info(name), states[file])
        _seen.update(states)
        for gone in (_synced(folder) - states.keys()) & _seen:
            with contextlib.suppress(FileNotFoundError):
                bucket.rm_file(gone.relative_to(top).as_posix())
            _receipt(gone).unlink()


class _GoneError(Exception):
    pass


@contextlib.contextmanager
def _connected(path: Path, action: str) -> Iterator[tuple[Any, str]]:
    """Yields the file system and the key, under a lock that this machine's processes share."""
    scheme, _, key = str(url := url_of(path)).partition("://")
    try:
        bucket = fsspec.filesystem(scheme, use_listings_cache=False)
        with filelock.FileLock(_receipt(path).with_name(f".{path.name}.lock")):
            yield bucket, key
    except UserError:
        raise
    except ImportError as error:
        raise UserError(
            f"{url} needs a further package: pip install {_PACKAGES[scheme]}"
        ) from error
    except Exception as error:  # Each provider's client has errors of its own.
        raise UserError(
            f"Cannot {action} {url} ({first_line(error)}). Check its name, the credentials and the "
            "connection, and run again."
        ) from error


def _copies() -> Path:
    return files.cache_directory().absolute() / "remote"


def _is_plain(key: str) -> bool:
    """Returns whether a key names a file, and cannot lead out of the local copy."""
    return {"", ".", ".."}.isdisjoint(re.split(r"[/\\]", key))


def _files(place: Path) -> list[Path]:
    """Lists the files in a place, without the hidden locks and drafts."""
    found = [place] if place.is_file() else place.rglob("*")
    visible = (p for p in found if not any(n.startswith(".") for n in p.relative_to(place).parts))
    return [each for each in visible if each.is_file()]


def _receipt(path: Path) -> Path:
    """Holds a file's version in the bucket and its state here, as of their last being equal."""
    return _copies() / "receipts" / path.relative_to(_copies())


def _synced(place: Path) -> set[Path]:
    return {place / each.relative_to(_receipt(place)) for each in _files(_receipt(place))}


def _read(file: Path) -> list[Any]:
    with contextlib.suppress(OSError, ValueError):
        return json.loads(_receipt(file).read_bytes())
    return [None, None]


def _note(file: Path, info: Mapping[str, Any], state: list[int] | None = None) -> None:
    with files.atomic(_receipt(file), durable=False) as draft:
        draft.write_text(json.dumps([_version(info), state or _state(file)]))


def _version(info: Mapping[str, Any]) -> str:
    return str(info.get("ETag") or info["etag"])


def _state(file: Path) -> list[int]:
    with contextlib.suppress(FileNotFoundError):
        return [(status := file.stat()).st_mtime_ns, status.st_size]
    return []


def _require_room(path: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(_copies()).free):
        raise UserError(
            f"A copy of {url_of(path)} needs {size / 1e9:,.1f} GB, and {_copies()} has "
            f"{free / 1e9:,.1f}. Set ZOO_CACHE_DIR to a larger disk, or mount the bucket."
        )
