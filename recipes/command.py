"""The `zoo` command, which runs the installed recipes."""

import ast
import runpy
import sys
from pathlib import Path

from zoo.config.command_line import import_tensorflow
from zoo.errors import suggestion

_FOLDER = Path(__file__).parent
# A script is named after its task, and perhaps a data set.
_RECIPES = {
    path.stem.partition("_")[0]: path
    for path in sorted(_FOLDER.glob("[a-z]*.py"))
    if path.stem != "command"
}


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in _RECIPES:
        del sys.argv[1]
        module = f"{__package__}.{_RECIPES[command].stem}"
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    elif command == "models":
        _list_models()
    elif command in ("-h", "--help"):
        _print_usage()
    else:
        sys.exit(
            f"Error: Unknown command {command!r}. {suggestion(command, [*_RECIPES, 'models'])}"
        )


def _print_usage() -> None:
    print("Each task trains, scores, predicts with and exports a model. See its --help.\n")
    for name, path in _RECIPES.items():
        summary = (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]
        print(f"zoo {name:<16}{summary}")
    print(f"zoo {'models':<16}List the models, backbones and presets.")


def _list_models() -> None:
    import_tensorflow(verbose=False)
    from zoo import models, tasks

    for name in tasks.list_tasks():
        print(f"Models for zoo {name}:", *models.list_models(tasks.find(name).model), sep="\n  ")
    print("Generators and discriminators:", *models.list_networks(), sep="\n  ")
    print("Backbones:", *models.list_models(models.Backbone), sep="\n  ")
    print("Presets, for --config:")
    for path in sorted(_FOLDER.glob("configs/*.yaml")):
        recipe, _, preset = path.stem.partition("_")
        summary = path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        print(f"  {recipe:<16}{preset:<19}{summary}")
