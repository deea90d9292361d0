"""The `zoo` command, which runs the installed recipes."""

import ast
import runpy
import sys
from pathlib import Path

from zoo import __version__, console
from zoo.errors import suggestion

from .subcommands import audit, compare, label, listing, serve, suggest, using

_FOLDER = Path(__file__).parent
# A script is named after its task, and perhaps a data set.
_RECIPES = {
    path.stem.partition("_")[0]: path
    for path in sorted(_FOLDER.glob("[a-z]*.py"))
    if path.stem != "command"
}
_WITH_OWN_FLAGS = {
    "serve": serve,
    "compare": compare,
    "suggest": suggest,
    "label": label,
    "audit": audit,
}
_OTHERS = {
    **using.SUMMARIES,
    **{name: module.SUMMARY for name, module in _WITH_OWN_FLAGS.items()},
    "models": listing.SUMMARY,
}


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in _RECIPES:
        del sys.argv[1]
        module = f"{__package__}.{_RECIPES[command].stem}"
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    elif command in using.SUMMARIES:
        using.main(command, sys.argv[2:])
    elif command in _WITH_OWN_FLAGS:
        _WITH_OWN_FLAGS[command].main(sys.argv[2:])
    elif command == "models":
        listing.main(_FOLDER / "configs")
    elif command == "--version":
        console.show(f"zoo {__version__}")
    elif command in ("-h", "--help"):
        _print_usage()
    else:
        sys.exit(f"Error: Unknown command {command!r}. {suggestion(command, _RECIPES | _OTHERS)}")


def _print_usage() -> None:
    console.show("Each task trains, scores, predicts with and exports a model. See its --help.\n")
    for name, path in _RECIPES.items():
        summary = (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]
        console.show(f"zoo {name:<16}{summary}")
    console.show()
    for name, summary in _OTHERS.items():
        console.show(f"zoo {name:<16}{summary}")
