"""The `zoo` command in this process."""

import contextlib
import io
import sys
from unittest import mock

from zoo_recipes import command

from zoo import console


def zoo_command(*arguments):
    """Returns what it printed, or raises `SystemExit` with that as its note."""
    printed = io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["zoo", *map(str, arguments)]),
        console.showing_log("info"),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
    ):
        try:
            command.main()
        except SystemExit as stop:
            stop.add_note(printed.getvalue())
            raise
    return printed.getvalue()
