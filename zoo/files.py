"""Writing files whole or not at all, and reading text as people save it."""

import contextlib
import csv
import errno
import hashlib
import io
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import filelock

from zoo import __version__, limits
from zoo.errors import UserError

__all__: list[str] = []

FORMAT_VERSION = 1
_UNFINISHED = ".unfinished-"
_LOCK = ".lock"
_REMEDIES = {
    errno.ENOSPC: "Make room or choose another place",
    errno.EDQUOT: "Make room or choose another place",
    errno.EFBIG: "Raise the limit on a file's size",
    errno.ENAMETOOLONG: "Give the input a shorter name",
    None: "Make room or choose another place",
}


def cache_directory() -> Path:
    """Returns the folder that keeps downloads and generated data sets."""
    if chosen := os.environ.get("ZOO_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "zoo"


def cache_key(*parts: object) -> str:
    """Hashes plain values with Zoo's version, so that no release reads another's entries."""
    return hashlib.sha256(ascii((__version__, parts)).encode()).hexdigest()


@contextlib.contextmanager
def draft_of(path: Path, within: Path | None = None) -> Iterator[Path]:
    """Yields an unused place that has the name of `path`, and removes it after the block.

    The place is in a hidden folder, beside `path` or in `within`. A lock marks that folder as in
    use, since a process id means nothing in another container.
    """
    parent, folder = within or path.parent, None
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{_UNFINISHED}{os.getpid()}-", dir=parent))
        with filelock.FileLock(folder / _LOCK):
            yield folder / path.name
    except OSError as error:
        failed = Path(str(error.filename))
        if folder and failed.is_relative_to(folder / path.name):
            path = path.parent / failed.relative_to(folder)
        raise write_error(path, error) from error
    finally:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yields a place to write a file or folder, which becomes `path` if the block ends well.

    It replaces whatever is there. For a folder that may hold the user's files, see `zoo.outputs`.

    Args:
        durable: Waits for the disk, so that the file survives a power cut as well as a kill.
    """
    with draft_of(path) as draft:
        yield draft
        if draft.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif durable:
            sync(draft)
        draft.replace(path)


def sync(path: Path) -> None:
    with path.open("r+b") as written:
        os.fsync(written.fileno())


@contextlib.contextmanager
def locked(lock: Path, refusal: str) -> Iterator[None]:
    """Holds a lock file, or raises `refusal`. The system frees the lock when its holder dies."""
    held = filelock.FileLock(lock, timeout=0)
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        held.acquire()
    except filelock.Timeout:
        raise UserError(refusal) from None
    except OSError as error:
        raise write_error(lock.parent, error) from error
    try:
        yield
    finally:
        held.release()


def is_temporary(relative: Path) -> bool:
    """Returns whether a path is a lock, or lies in a draft."""
    is_lock = relative.name.startswith(".") and relative.name.endswith(_LOCK)
    return is_lock or any(part.startswith(_UNFINISHED) for part in relative.parts)


def remove_unfinished(directory: Path) -> None:
    """Clears away the drafts that killed processes have left anywhere below `directory`."""
    for parent, folders, _ in os.walk(directory):
        for name in [name for name in folders if name.startswith(_UNFINISHED)]:
            folders.remove(name)
            with contextlib.suppress(OSError):  # A live writer's lock raises one too.
                with filelock.FileLock(Path(parent, name, _LOCK), timeout=0):
                    shutil.rmtree(Path(parent, name), ignore_errors=True)
                shutil.rmtree(Path(parent, name))  # Windows keeps a file for as long as it is open.


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_error(path: Path, error: OSError) -> UserError:
    cause = os.strerror(error.errno) if error.errno else str(error)
    remedy = _REMEDIES.get(error.errno, "Choose another place")
    return UserError(f"Cannot write {path}: {cause}. {remedy}, then run again.")


def write_jpeg(path: Path, picture: Any) -> None:
    """Pillow's own way of writing a JPEG overlooks a write that was cut short."""
    picture.save(content := io.BytesIO(), "JPEG", quality=90)
    try:
        path.write_bytes(content.getvalue())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextlib.contextmanager
def writing_text(path: Path) -> Iterator[TextIO]:
    with (
        atomic(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


def write_text(path: Path, text: str) -> None:
    with writing_text(path) as file:
        file.write(text)


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Formats rows as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""

    def guarded(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if is_formula else cell

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(guarded, row) for row in rows)
    return text.getvalue()


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, as_json(content))


def as_json(content: dict[str, Any]) -> str:
    versioned = {"format_version": FORMAT_VERSION, **content}
    return json.dumps(versioned, indent=2, ensure_ascii=False) + "\n"


def require_known_format(version: Any, source: object) -> None:
    if version != FORMAT_VERSION:
        raise UserError(
            f"{source} has format version {version}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade the package."
        )


def read_text(path: Path, max_bytes: int = limits.TEXT_BYTES, errors: str = "strict") -> str:
    """Reads UTF-8 or UTF-16, with or without a byte order mark, and with any line ending."""
    try:
        limits.require_size(path, max_bytes)
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw), errors)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}). Save it so.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_start(path: Path, count: int) -> str:
    """Reads `count` bytes as text, to tell a format by. An unreadable file gives none."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return (raw := file.read(count)).decode(json.detect_encoding(raw), "replace")
    return ""


def read_lines(path: Path) -> list[str]:
    """Returns the entries of a list file: its lines, stripped, without the blank ones."""
    if not (lines := [line.strip() for line in read_text(path).split("\n") if line.strip()]):
        raise UserError(f"{path} is empty. List one name per line in it.")
    return lines


def wait_for(appeared: Callable[[], object], seconds: float) -> bool:
    """Polls for what another process is to write. Returns False if the time runs out."""
    deadline = time.monotonic() + seconds
    while not appeared():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.5)
    return True
