"""Writing files whole or not at all, and reading text as people save it."""

import contextlib
import errno
import io
import itertools
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

import psutil

from zoo import limits
from zoo.errors import UserError

__all__: list[str] = []

FORMAT_VERSION = 1
_UNFINISHED = ".unfinished-"
_REMEDIES = {
    errno.ENOSPC: "Make room or choose another place",
    errno.EDQUOT: "Make room or choose another place",
    errno.EFBIG: "Raise the limit on a file's size",
    errno.ENAMETOOLONG: "Give the input a shorter name",
    None: "Make room or choose another place",
}

_drafts = itertools.count()


def cache_directory() -> Path:
    """Returns the folder that keeps downloads and generated data sets."""
    if chosen := os.environ.get("ZOO_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "zoo"


@contextlib.contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yields a place to write a file or folder, which becomes `path` if the block ends well.

    Args:
        durable: Waits for the disk, so that the file survives a power cut as well as a kill.
    """
    # In a folder, so that it has its own name: that may be as long as a name can be.
    draft = path.with_name(f"{_UNFINISHED}{os.getpid()}-{next(_drafts)}") / path.name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.parent.mkdir(exist_ok=True)
        yield draft
        if draft.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif durable:
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
        draft.replace(path)
    except OSError as error:
        raise write_error(path, error) from error
    finally:
        _remove(draft.parent)


def write_error(path: Path, error: OSError) -> UserError:
    cause = os.strerror(error.errno) if error.errno else str(error)
    remedy = _REMEDIES.get(error.errno, "Choose another place")
    return UserError(f"Cannot write {path}: {cause}. {remedy}, then run again.")


def write_jpeg(path: Path, picture: Any) -> None:
    """Pillow's own way of writing a JPEG overlooks a write that was cut short."""
    picture.save(content := io.BytesIO(), "JPEG", quality=90)
    path.write_bytes(content.getvalue())


def remove_unfinished(directory: Path) -> None:
    """Clears away what killed processes were writing in `directory` and its subfolders."""
    for draft in [*directory.glob(f"{_UNFINISHED}*"), *directory.glob(f"*/{_UNFINISHED}*")]:
        writer = draft.name.split("-")[1]
        if writer.isdecimal() and not psutil.pid_exists(int(writer)):
            _remove(draft)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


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
