"""The `zoo` command, which runs the installed recipes."""

import runpy
import sys
from pathlib import Path

from zoo.config.command_line import import_tensorflow
from zoo.errors import suggestion

_RECIPES = {
    "segmentation": "segmentation_voc",
    "detection": "detection_coco",
    "panoptic": "panoptic_coco",
    "video": "video_step",
    "gan": "gan",
}
_USAGE = """\
zoo segmentation [flags]   Train, score, predict with or export a model. See its --help.
zoo detection [flags]      The same for boxes and instance masks.
zoo panoptic [flags]       The same for classes and instances of all pixels.
zoo video [flags]          The same through video, with tracks and depth.
zoo gan [flags]            The same for generating and translating images.
zoo models                 List the models, backbones and presets."""


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in _RECIPES:
        del sys.argv[1]
        runpy.run_module(f"{__package__}.{_RECIPES[command]}", run_name="__main__", alter_sys=True)
    elif command == "models":
        _list_models()
    elif command in ("-h", "--help"):
        print(_USAGE)
    else:
        sys.exit(
            f"Error: Unknown command {command!r}. {suggestion(command, [*_RECIPES, 'models'])}"
        )


def _list_models() -> None:
    import_tensorflow(verbose=False)
    from zoo import models

    print("Segmentation models:", *models.list_models(models.Segmenter), sep="\n  ")
    print("Detection models:", *models.list_models(models.Detector), sep="\n  ")
    print("Panoptic and video models:", *models.list_models(models.PanopticModel), sep="\n  ")
    print("GANs:", *models.list_models(models.GAN), sep="\n  ")
    print("Generators and discriminators:", *models.list_networks(), sep="\n  ")
    print("Backbones:", *models.list_models(models.Backbone), sep="\n  ")
    print("Presets, for --config:")
    for path in sorted(Path(__file__).with_name("configs").glob("*.yaml")):
        recipe, _, preset = path.stem.partition("_")
        summary = path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        print(f"  {recipe:<14}{preset:<19}{summary}")
