"""What the two promises cover, as JSON. `python -m tests.compatibility.snapshots` stores it anew.

Store additions freely. An entry that was released stays as it is.
"""

import json
import re
import tempfile
import zipfile
from pathlib import Path

import h5py
import yaml
from zoo_recipes import segmentation_voc

from tests.support import runs
from tests.test_docs import RECIPES
from zoo.config import flags
from zoo.config.dotted import flatten
from zoo.data.demo.voc_folder import write_scenes

STORED = Path(__file__).with_name("format_1")
_TINY = [
    *("--backbone=ResNetMini", "--backbone_weights=none", "--model_kwargs={'filters': 8}"),
    *("--image_size=32", "--batch_size=4", "--epochs=1", "--steps_per_epoch=1"),
]


def command_line():
    return {
        "flags": sorted(set(re.findall(r"--[\w\[\]]+", flags.help_text([])))),
        **{name: sorted(flatten(each.parse([]).stored())) for name, each in RECIPES.items()},
    }


def run_contents(model_dir):
    """The files, and the names and shapes of all that a checkpoint and a model hold."""
    files = [each.relative_to(model_dir) for each in model_dir.rglob("[!.]*") if each.is_file()]
    weights = {}
    with zipfile.ZipFile(model_dir / "last.keras") as model:
        with h5py.File(model.open("model.weights.h5")) as file:
            file.visititems(lambda name, each: weights.update({name: getattr(each, "shape", None)}))
        config = json.loads(model.read("config.json"))
    return {
        "files": sorted({re.sub(r"(tfevents).*", r"\1", each.as_posix()) for each in files}),
        "checkpoint": _with_shapes({k: v.shape for k, v in runs.newest(model_dir).arrays.items()}),
        "weights": _with_shapes(weights),
        "scores": sorted(runs.scores(model_dir)),
        "model": config,
    }


def _with_shapes(shapes):
    return [f"{name} {shape}" for name, shape in sorted(shapes.items()) if shape is not None]


def _store():
    STORED.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        scenes, model_dir = Path(name, "scenes"), Path(name, "run")
        write_scenes(scenes, train=16, val=7, size=(40, 56))
        places = f"--data_dir={scenes}", f"--model_dir={model_dir}"
        segmentation_voc.train(segmentation_voc.command_line.parse([*_TINY, *places]))
        config = (model_dir / "config.yaml").read_text().replace(f"{name}/", "")
        assert yaml.safe_load(config)["format_version"] == 1
        (STORED / "config.yaml").write_text(config)
        contents = run_contents(model_dir)
    for name, value in ("run", contents), ("command_line", command_line()):
        (STORED / f"{name}.json").write_text(json.dumps(value, indent=1) + "\n")


if __name__ == "__main__":
    _store()
