"""`zoo models`: what can be named in `--model`, `--model_name`, `--backbone` and `--config`."""

from pathlib import Path

from zoo import console
from zoo.config.command_line import import_tensorflow
from zoo.hub.catalogue import PRETRAINED

SUMMARY = "List the pretrained models, architectures, backbones and presets."


def main(presets: Path) -> None:
    console.show("Pretrained models, for --model and --pretrained:")
    width = max(map(len, PRETRAINED)) + 2
    for name, record in PRETRAINED.items():
        about = f"{record.summary} ({record.source.repository}, {record.licence})"
        scores = f"Published: {record.published}. Measured here: {record.measured}."
        console.show(f"  {name:<{width}}{about}", f"  {'':<{width}}{scores}")

    import_tensorflow(verbose=False)
    from zoo import models, tasks
    from zoo.models.registry import find

    for task in map(tasks.find, tasks.list_tasks()):
        if task.config:
            names = [name for name in models.list_models() if task.trains(find(name))]
            _show_list(f"Models for zoo {task.name}:", names)
    _show_list("Generators and discriminators:", models.list_networks())
    _show_list("Backbones:", models.list_models(models.Backbone))
    console.show("Presets, for --config. With `auto`, the recipe chooses:")
    for path in sorted(presets.glob("*.yaml")):
        recipe, _, preset = path.stem.partition("_")
        summary = path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        console.show(f"  {recipe:<16}{preset:<19}{summary}")


def _show_list(title: str, names: list[str]) -> None:
    console.show(title, *(f"  {name}" for name in names))
