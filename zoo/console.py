"""What a command shows in the terminal: log lines and progress bars."""

import contextlib
import errno
import io
import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO, TypeVar

from rich import progress
from rich.console import Console

__all__: list[str] = []

Item = TypeVar("Item")

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30
_console = Console(markup=False, highlight=False, emoji=False)


class _LineHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.capitalize()}: " if record.levelno >= logging.WARNING else ""
        # Looked up on each line, since a live progress bar swaps the streams to stay below them.
        stream = sys.stderr if prefix else sys.stdout
        with unread_output_dropped(stream):
            print(prefix + self.format(record), file=stream)


@contextlib.contextmanager
def unread_output_dropped(stream: TextIO) -> Iterator[None]:
    """Lets work go on when a pipe's reader has gone, as `head` does, or a terminal is closed."""
    try:
        yield
        stream.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def show(*lines: object) -> None:
    """Prints what is a command's result, and no part of its log."""
    with unread_output_dropped(sys.stdout):
        print(*lines, sep="\n")


def show_log(level: str) -> None:
    """Prints the package's log from `level` up. Files still get every informative line."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name must not fail in an ASCII terminal.
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("zoo")
    logger.handlers = [_LineHandler(level.upper())]
    logger.setLevel(logging.DEBUG if level == "debug" else logging.INFO)
    logger.propagate = False


@contextlib.contextmanager
def showing_log(level: str) -> Iterator[None]:
    """Applies `show_log` for a while, and then restores the calling program's logging."""
    logger = logging.getLogger("zoo")
    handlers, own_level, propagates = logger.handlers, logger.level, logger.propagate
    show_log(level)
    try:
        yield
    finally:
        logger.handlers, logger.propagate = handlers, propagates
        logger.setLevel(own_level)


@contextlib.contextmanager
def errors_only() -> Iterator[None]:
    """Drops every logger's lines below an error, for a while."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(disabled)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drops what libraries write to standard error, from C++ too."""
    standard_error = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)


def progress_bar(*, in_bytes: bool = False) -> progress.Progress:
    """Makes a bar that shows in a terminal only, and leaves no trace."""
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn() if in_bytes else progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=_console,
        transient=True,
        disable=not _console.is_terminal,
    )


def track(items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    """Yields the items, with a progress bar in a terminal and a line now and then elsewhere."""
    pace = Pace(total)
    with progress_bar() as bar:
        for done, item in enumerate(bar.track(items, total=total, description=description), 1):
            yield item
            pace.advance(done)
            if bar.disable and done != total and pace.is_line_due():
                _log.info("%s  %d/%s%s", description, done, total or "?", pace.remaining())


class Pace:
    """Tells the time left from the time so far. The first item, which traces, does not count."""

    def __init__(self, total: int | None) -> None:
        self._total = total
        self._last_line = time.monotonic()
        self._first = self._latest = (0, self._last_line)

    def advance(self, done: int) -> None:
        self._latest = done, time.monotonic()
        self._first = self._first if self._first[0] else self._latest

    def restart(self) -> None:
        """Forgets the pace so far, which says nothing of the rest."""
        self._first = self._latest = (0, time.monotonic())

    def is_line_due(self) -> bool:
        if is_due := time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
        return is_due

    def remaining(self) -> str:
        """Returns the time left for the end of a line, or nothing if it is unknown or zero."""
        (first, began), (done, now) = self._first, self._latest
        if not (self._total and first < done < self._total):
            return ""
        return f"  {duration((now - began) / (done - first) * (self._total - done))} remaining"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
