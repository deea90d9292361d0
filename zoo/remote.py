"""Runs and data in `s3://` and `gs://` buckets.

All other code works on a local copy in the cache, which `pull` and `push` keep in step with the
bucket. An object appears there only once its upload has ended, so a file is whole or absent.

A cache may be cleared at any time, so a missing local file means nothing. An object is deleted
only after a call of `remove`, and only if it is still the version that this machine knows.
"""

import contextlib
import json
import logging
import os
import re
import shutil
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import filelock
import fsspec

from zoo import console, files
from zoo.errors import UserError, counted, first_few, first_line

__all__: list[str] = []

_log = logging.getLogger(__name__)

_URL = re.compile(r"(s3|gs)://(.*)")
_PACKAGES = {"s3": "s3fs", "gs": "gcsfs"}
_TRANSFERS = 16
_RETRY_SECONDS = (1, 2, 4, 8, 15, 30, 30, 30)


class _Receipt(NamedTuple):
    """An object's version and its local file's state, as they were when the two were last equal."""

    version: str | None = None
    state: list[int] | None = None
    is_removed: bool = False


class OutageError(UserError):
    """A bucket that this process has reached before does not answer now."""


# These outlive a cache that is cleared while the process runs.
_receipts: dict[Path, _Receipt] = {}
_reached: set[Path] = set()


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
    if url_of(path := local(place)):
        _transfer(path, "read", lambda bucket: _download(bucket, path), _RETRY_SECONDS)
    return path


def restore(folder: Path) -> None:
    """Fetches a folder again if files of it have gone from the cache while this process ran."""
    known = (file for file, receipt in _receipts.items() if not receipt.is_removed)
    if any(file.is_relative_to(folder) and not file.exists() for file in known):
        pull(folder)


def push(folder: Path, *, force: bool = False, wait: bool = True) -> None:
    """Sends what has changed in a local copy, in the order of writing; and then the removals.

    Args:
        force: Also replaces objects that have changed in the bucket, as a run does with its files.
        wait: Whether to wait for an outage to end. If not, a later push catches up.
    """
    if url_of(folder) is None:
        return
    try:
        pauses = _RETRY_SECONDS if wait else ()
        _transfer(folder, "write", lambda bucket: _upload(bucket, folder, force), pauses)
    except OutageError as error:
        if wait:
            raise UserError(f"{error} Until then, the files are in {folder}.") from error
        _log.warning("Cannot reach %s. Work goes on, and is sent later.", url_of(folder))


def remove(file: Path) -> None:
    """Deletes a file. If it is a local copy, the next `push` deletes the object too."""
    _note_removal(file)
    file.unlink(missing_ok=True)


def move(file: Path, target: Path) -> None:
    """Renames a file. If it is a local copy, the next `push` moves the object too."""
    target.parent.mkdir(parents=True, exist_ok=True)
    file.replace(target)
    _note_removal(file)


def _transfer(
    path: Path, action: str, work: Callable[[Any], None], pauses: tuple[int, ...]
) -> None:
    """Calls `work` with the file system, under a lock that this machine's processes share.

    It tries again after each of `pauses`, but only on a bucket that has answered before. A wrong
    name or key is thus reported at once.
    """
    scheme = str(url := url_of(path)).partition("://")[0]
    top = _top(path) / _key(path).partition("/")[0]
    for pause in (*pauses, None):
        try:
            bucket = fsspec.filesystem(scheme, use_listings_cache=False)
            with filelock.FileLock(_receipt_file(path).with_name(f".{path.name}.lock")):
                work(bucket)
        except UserError:
            raise
        except ImportError as error:
            package = _PACKAGES[scheme]
            raise UserError(f"{url} needs a further package: pip install {package}") from error
        except Exception as error:  # Each provider's client has errors of its own.
            failure = f"Cannot {action} {url} ({first_line(error)})."
            if top not in _reached or pause is None:
                raise (OutageError if top in _reached else UserError)(
                    f"{failure} Check its name, the credentials and the connection, and run again."
                ) from error
            _log.warning("%s Trying again in %d s.", failure, pause)
            time.sleep(pause)
        else:
            _reached.add(top)
            return


def _download(bucket: Any, path: Path) -> None:
    stored = _objects(bucket, path)
    for gone in _with_receipts(path) - stored.keys():
        if _state(gone) == _receipt(gone).state:  # Or it has changes that are yet to be sent.
            gone.unlink()
        _forget(gone)

    def is_due(file: Path) -> bool:
        receipt = _receipt(file)
        is_known = receipt.version == _version(stored[file])
        return not (is_known and (receipt.is_removed or file.exists()))

    def fetch(file: Path) -> None:
        try:
            with files.atomic(file, durable=False) as draft:
                bucket.get_file(stored[file]["name"], str(draft))
        except UserError as error:
            if isinstance(cause := error.__cause__, FileNotFoundError):
                return  # A trainer has just dropped an old checkpoint.
            raise cause or error from None  # It may be the connection's fault, and not the disk's.
        _note(file, _Receipt(_version(stored[file]), _state(file)))

    if due := list(filter(is_due, stored)):
        files.remove_unfinished(path)
        _require_room(path, sum(stored[each]["size"] for each in due))
        with ThreadPoolExecutor(_TRANSFERS) as pool:
            list(console.track(pool.map(fetch, due), "Fetching", len(due)))
        _log.info("Fetched %s of %s into %s", counted(len(due), "file"), url_of(path), path)


def _upload(bucket: Any, folder: Path, force: bool) -> None:
    states = {each: _state(each) for each in _files(folder)}
    changed = [each for each, state in states.items() if state and state != _receipt(each).state]
    theirs = []
    for file in sorted(changed, key=states.__getitem__):
        if not force and _stored_version(bucket, file) not in (None, _receipt(file).version):
            theirs.append(file.relative_to(folder).as_posix())
        elif file.exists():
            bucket.put_file(str(file), _key(file))
            _note(file, _Receipt(_stored_version(bucket, file), states[file]))
    for file in _with_receipts(folder) - states.keys():
        if (receipt := _receipt(file)).is_removed:
            if _stored_version(bucket, file) == receipt.version:
                bucket.rm_file(_key(file))
            _forget(file)
    if theirs:
        _log.warning(
            "Someone has changed %s in %s meanwhile, so their version stays.",
            first_few(theirs),
            url_of(folder),
        )


def _objects(bucket: Any, path: Path) -> dict[Path, Mapping[str, Any]]:
    """Lists the objects at or below a path, without the empty ones that stand for folders."""
    listed = bucket.find(key := _key(path), detail=True)
    folders = {str(parent) for name in listed for parent in PurePosixPath(name).parents}

    def is_marker(name: str, info: Mapping[str, Any]) -> bool:
        is_named_so = name in folders or name == key or name.endswith("_$folder$")
        return info.get("type") == "directory" or (is_named_so and not info["size"])

    return {
        _top(path) / name: info
        for name, info in listed.items()
        if _is_plain(name) and not is_marker(name, info)
    }


def _copies() -> Path:
    return files.cache_directory().absolute() / "remote"


def _top(path: Path) -> Path:
    """Returns the folder that holds the copies of all buckets of this path's provider."""
    return _copies() / path.relative_to(_copies()).parts[0]


def _key(path: Path) -> str:
    return path.relative_to(_top(path)).as_posix()


def _is_plain(key: str) -> bool:
    """Returns whether a key names a file, and cannot lead out of the local copy."""
    return {"", ".", ".."}.isdisjoint(re.split(r"[/\\]", key))


def _files(place: Path) -> list[Path]:
    found = [place] if place.is_file() else place.rglob("*")
    return [p for p in found if not files.is_temporary(p.relative_to(place)) and p.is_file()]


def _receipt_file(path: Path) -> Path:
    return _copies() / "receipts" / path.relative_to(_copies())


def _with_receipts(place: Path) -> set[Path]:
    folder = _receipt_file(place)
    on_disk = {place / each.relative_to(folder) for each in _files(folder)}
    return on_disk | {file for file in _receipts if file.is_relative_to(place)}


def _receipt(file: Path) -> _Receipt:
    with contextlib.suppress(OSError, ValueError):
        _receipts[file] = _Receipt(*json.loads(_receipt_file(file).read_bytes()))
    return _receipts.get(file, _Receipt())


def _note(file: Path, receipt: _Receipt) -> None:
    _receipts[file] = receipt
    with files.atomic(_receipt_file(file), durable=False) as draft:
        draft.write_text(json.dumps(receipt))


def _note_removal(file: Path) -> None:
    if url_of(file) and (version := _receipt(file).version):
        _note(file, _Receipt(version, is_removed=True))


def _forget(file: Path) -> None:
    _receipts.pop(file, None)
    _receipt_file(file).unlink(missing_ok=True)


def _stored_version(bucket: Any, file: Path) -> str | None:
    with contextlib.suppress(FileNotFoundError):
        return _version(bucket.info(_key(file)))
    return None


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
