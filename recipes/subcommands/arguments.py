"""Reads the command line of a subcommand whose flags come in titled groups."""

from collections.abc import Mapping, Sequence

from zoo import console
from zoo.config import command_line, flags


def read_arguments(
    argv: Sequence[str], summary: str, groups: Mapping[str, Sequence[flags.Flag]]
) -> flags.Arguments | None:
    """Starts the log and parses the flags, exiting on a mistake. After `--help` it returns None."""
    if command_line.asks_for_help(argv):
        console.show(summary, flags.describe(groups))
        return None
    console.show_log("info")
    with command_line.one_message_on_failure():
        return flags.parse_arguments(argv, [flag for group in groups.values() for flag in group])
