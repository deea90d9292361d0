"""Score against minutes on parts of VOC 2007's training images: `few_labels` beside ResNets.

Each run is the whole command, with an empty cache and one evaluation on all 213 validation
images. A smaller training set is a part of each larger one.
"""

import argparse
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

_SMALL = ["--image_size=256", "--set=evaluation.every_epochs=10"]
_SAME_HEAD = [
    *_SMALL,
    "--epochs=1",  # Of a fixed length: a few passes over 25 images would all be warm-up.
    "--model_name=FasterRCNN",
    "--model_kwargs={'filters': 64, 'proposals': 300, 'sampled_regions': 64}",
]
_FLAGS = {
    "segmentation": {
        "few_labels": ["--config=few_labels"],
        "ResNet18": ["--backbone=ResNet18", "--epochs=10", *_SMALL],
        "ResNet50": ["--backbone=ResNet50", "--epochs=4", *_SMALL],
    },
    "detection": {
        "few_labels": ["--config=few_labels"],
        "ResNet18": ["--backbone=ResNet18", "--steps_per_epoch=250", *_SAME_HEAD],
        "ResNet50": ["--backbone=ResNet50", "--steps_per_epoch=125", *_SAME_HEAD],
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", type=Path, help="the folder that holds JPEGImages")
    parser.add_argument("--tasks", nargs="*", default=list(_FLAGS), choices=_FLAGS)
    parser.add_argument("--models", nargs="*", default=list(_FLAGS["detection"]))
    parser.add_argument("--images", nargs="*", type=int, default=[25, 50, 100, 209])
    arguments = parser.parse_args()
    for task, model, count in itertools.product(
        arguments.tasks, arguments.models, arguments.images
    ):
        with tempfile.TemporaryDirectory() as name:
            folder, before = Path(name), _cpu_minutes()
            _write_subset(arguments.voc.resolve(), folder / "data", count)
            command = [Path(sys.executable).with_name("zoo"), task, *_FLAGS[task][model]]
            command += [f"--data_dir={folder / 'data'}", f"--model_dir={folder / 'run'}"]
            environment = os.environ | {"ZOO_CACHE_DIR": str(folder / "cache")}
            subprocess.run(list(map(str, command)), env=environment, check=True, stdout=sys.stderr)
            scores = json.loads((folder / "run" / "metrics.json").read_bytes())
        figures = (f"{k} {100 * scores[k]:.1f}" for k in ("mean_iou", "ap", "ap50") if k in scores)
        minutes = f"{_cpu_minutes() - before:.1f} CPU minutes"
        print(task, model, f"{count} images:", *figures, minutes, flush=True)


def _write_subset(voc: Path, root: Path, count: int) -> None:
    lists, own = voc / "ImageSets" / "Segmentation", root / "ImageSets" / "Segmentation"
    own.mkdir(parents=True)
    for part in "JPEGImages", "SegmentationClass", "Annotations":
        (root / part).symlink_to(voc / part)
    names = np.random.default_rng(0).permutation((lists / "train.txt").read_text().split())
    (own / "train.txt").write_text("\n".join(sorted(names[:count])))
    (own / "val.txt").write_text((lists / "val.txt").read_text())


def _cpu_minutes() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) / 60


if __name__ == "__main__":
    main()
