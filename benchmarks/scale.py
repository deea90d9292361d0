"""The input side at COCO's size, on generated data. Each figure has a process of its own."""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import generated_coco
from benchmarks.timing import peak_megabytes
from zoo.config.command_line import import_tensorflow

_LARGE = 4000, 6000


def listing(folder: Path, arguments: argparse.Namespace) -> None:
    """Once with an empty cache, and then again."""
    from zoo import data
    from zoo.config import DetectionConfig
    from zoo.config.sections.data import DetectionData
    from zoo.data.check.usable import require_usable

    config = DetectionConfig.model_construct(data=DetectionData(dir=folder))
    began = time.process_time()
    dataset = data.open_dataset(config.data, instance_masks=True)
    listed = time.process_time()
    require_usable(dataset, config.data, None)
    print(
        f"{len(dataset.train):,} images: {listed - began:.1f} + {time.process_time() - listed:.1f} "
        f"CPU s to list and to check; {peak_megabytes() / 1000:.2f} GB"
    )


def instance_pipeline(folder: Path, arguments: argparse.Namespace) -> None:
    from recipes import detection_coco as recipe

    for flags in ["--image_size=640"], ["--config=coco_1x"]:
        _pipeline(recipe, folder, ["--model_name=MaskRCNN", *flags], instance_masks=True)


def panoptic_pipeline(folder: Path, arguments: argparse.Namespace) -> None:
    from recipes import panoptic_coco as recipe

    _pipeline(recipe, folder, ["--image_size=640"])


def polygons(folder: Path, arguments: argparse.Namespace) -> None:
    """The labels of one sample, from the outlines on."""
    from zoo.data import Entry, Objects, rle
    from zoo.data.readers.objects.shapes import box_around

    for size in (480, 640), _LARGE:
        random = np.random.default_rng(0)
        outlines = [[generated_coco.outline(*size, random)] for _ in range(1000)]
        objects = Objects.of(
            "generated",
            [Entry("", box_around(each), 0) for each in outlines],
            masks=lambda: [rle.from_polygons([o.ravel().tolist()], size) for (o,) in outlines],  # noqa: B023
        )
        began = time.perf_counter()
        objects.sample(size)
        print(f"1,000 polygons at {size}: {time.perf_counter() - began:.2f} s")


def scoring(folder: Path, arguments: argparse.Namespace) -> None:
    from zoo import data, evaluation, models

    names = [f"class {label}" for label in range(21)]
    model = models.DeepLabV3(21, models.ResNetMini(), filters=8, image_size=256, class_names=names)
    records = [data.Record(str(n), folder / "image.jpg", folder / "mask.png") for n in range(20)]
    began = time.perf_counter()
    evaluation.Scorer(evaluation.SegmentationEvaluator(model), records)()
    seconds = (time.perf_counter() - began) / len(records)
    print(f"Scoring at {_LARGE}: {peak_megabytes() / 1000:.2f} GB, {seconds:.1f} s an image")


def _pipeline(recipe: Any, folder: Path, flags: list[str], **needs: Any) -> None:
    import tensorflow as tf

    from zoo import data

    tiny = ["--backbone=ResNetMini", "--backbone_weights=none", "--batch_size=8"]
    config = recipe.command_line.parse([f"--data_dir={folder}", *tiny, *flags])
    dataset = data.open_dataset(config.data, **needs)
    model = recipe.build_model(config, dataset, None)
    batches = iter(recipe.training_batches(dataset, model, config, 0, tf.distribute.InputContext()))
    sum(1 for _ in itertools.islice(batches, 8))
    began = time.process_time()
    count = sum(len(each["image"]) for each in itertools.islice(batches, 60))
    rate = count / (time.process_time() - began)
    del batches
    locked = _seconds_with_the_lock(lambda: [each.read() for each in dataset.train])
    print(
        f"{' '.join(flags)}: {rate:.0f} images a CPU second; the interpreter lock would allow "
        f"{len(dataset.train) / locked:.0f} a second"
    )


def _seconds_with_the_lock(work: Callable[[], object]) -> float:
    """The CPU time of `work`, times the share of moments at which another thread has to wait."""
    began = time.thread_time()
    work()
    seconds, waits = time.thread_time() - began, []
    sys.setswitchinterval(1)  # So that a wait lasts until the lock is let go.
    (worker := threading.Thread(target=work)).start()
    while worker.is_alive():
        asleep = time.perf_counter()
        time.sleep(0.002)
        waits.append(time.perf_counter() - asleep)
    sys.setswitchinterval(0.005)
    return seconds * float(np.mean(np.array(waits) > 0.002 + 1e-4))


def _write_large(folder: Path, arguments: argparse.Namespace) -> None:
    coarse = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    Image.fromarray(coarse).resize(_LARGE[::-1]).save(folder / "image.jpg")
    mask = Image.fromarray(coarse[..., 0] % 21).resize(_LARGE[::-1], Image.Resampling.NEAREST)
    mask.save(folder / "mask.png")


_CASES: dict[Any, Callable[[Path, argparse.Namespace], object]] = {
    listing: lambda folder, flags: generated_coco.write_instances(
        folder, flags.images, flags.grain
    ),
    instance_pipeline: lambda folder, _: generated_coco.write_instances(folder, 280),
    panoptic_pipeline: lambda folder, _: generated_coco.write_panoptic(folder, 140),
    polygons: lambda *_: None,
    scoring: _write_large,
}


def main() -> None:
    cases = {each.__name__: each for each in _CASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", default=list(cases), choices=cases)
    parser.add_argument("--images", type=int, default=118_000)
    parser.add_argument("--grain", type=float, default=7, help="0 gives plain JPEGs of 20 KB")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        import_tensorflow(verbose=False)
        cases[arguments.cases[0]](arguments.measure, arguments)
        return
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            (place := Path(folder, "data")).mkdir()
            _CASES[cases[name]](place, arguments)
            command = [sys.executable, "-m", "benchmarks.scale", "--cases", name, "--measure"]
            for _ in range(2 if name == "listing" else 1):
                own_cache = os.environ | {"ZOO_CACHE_DIR": folder}
                subprocess.run([*command, place], env=own_cache, check=True)


if __name__ == "__main__":
    main()
