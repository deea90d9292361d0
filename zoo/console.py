"""What a command shows in the terminal: log lines and progress bars."""

import contextlib
import io
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from rich import progress
from rich.console import Console

__all__: list[str] = []

Item = TypeVar("Item")

_console = Console(markup=False, highlight=False, emoji=False)


class _LineHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.capitalize()}: " if record.levelno >= logging.WARNING else ""
        # Looked up on each line, since a live progress bar swaps the streams to stay below them.
        stream = sys.stderr if prefix else sys.stdout
        print(prefix + self.format(record), file=stream, flush=True)


def show_log(level: str) -> None:
    """Prints the package's log from `level` up. Files still get every informative line."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name must not fail in an ASCII terminal.
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("zoo")
    logger.handlers = [_LineHandler(level.upper())]
    logger.setLevel(logging.DEBUG if level == "debug" else logging.INFO)
    logger.propagate = False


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
    """A bar that shows in a terminal only, and leaves no trace."""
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
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)
