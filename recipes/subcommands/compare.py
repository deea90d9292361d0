"""`zoo compare RUN...`: scores, time, size and the settings that differ."""

import logging
from collections.abc import Sequence
from pathlib import Path

from zoo import console, files, remote
from zoo.config import command_line, flags
from zoo.errors import UserError, first_few

_log = logging.getLogger("zoo")

SUMMARY = "Set runs side by side: scores, time, size and the settings that differ."
_FLAGS = [flags.Flag("html", "html", "Also writes this page, with the runs' curves together.")]


def main(argv: Sequence[str]) -> None:
    if command_line.asks_for_help(argv):
        usage = f"zoo compare RUN...\n{SUMMARY}"
        console.show(usage, flags.describe({"Compare": _FLAGS}, settings=False))
        return
    console.show_log("info")
    with command_line.one_message_on_failure():
        names: list[str] = []
        arguments = flags.parse_arguments(argv, _FLAGS, positional=names)
        if not names or arguments.config or arguments.sets:
            raise UserError("zoo compare takes the folders of runs, as in `zoo compare runs/*`.")
        page = Path(arguments.flags["html"]).expanduser() if "html" in arguments.flags else None
        if page and page.suffix.lower() not in (".html", ".htm"):
            raise UserError(f"--html={page} must name a file that ends in .html.")
        if page and page.name == "report.html" and page.with_name("metrics.json").exists():
            raise UserError(f"--html={page} would replace a report. Choose another name.")
        from zoo.reporting import comparison, run_files

        runs = [run_files.summary(path, name) for name, path in _folders(names).items()]
        console.show(comparison.as_text(runs))
        if page:
            files.write_text(page, comparison.as_page(runs))
            console.show(f"\nPage: {page}")


def _folders(names: Sequence[str]) -> dict[str, Path]:
    """Returns the runs among `names`. `runs/*` also matches predictions and scores."""
    paths = {name: remote.pull(name) for name in names}
    runs = {name: path for name, path in paths.items() if (path / "config.yaml").is_file()}
    others = [name for name, path in paths.items() if name not in runs and path.exists()]
    if not (runs and others):
        return paths
    _log.warning("Leaving out what is no run: %s", first_few(others))
    return {name: path for name, path in paths.items() if name not in others}
