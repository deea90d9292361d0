"""What scoring costs on the host, beside a ResNet-50 model's forward pass, for 480x640 images.

The answers that are scored are made up: the labels moved by a few pixels, or 100 masks an image.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks import timing
from zoo.config.command_line import import_tensorflow

_SIZE, _CLASSES, _DETECTIONS = (480, 640), 6, 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=200)
    count = parser.parse_args().images
    import_tensorflow(verbose=False)
    import tensorflow as tf

    from zoo import data, evaluation, models
    from zoo.data import rle
    from zoo.data.demo.scenes import Scene
    from zoo.data.objects import Entry

    frame, random = Scene(0, *_SIZE).frame(), np.random.default_rng(0)
    sample = {
        "image": frame.image,
        "mask": frame.classes.astype("i4"),
        "instances": frame.instances.astype("i4"),
    }
    ids = np.unique(frame.instances)[1:]
    masks = [rle.encode(frame.instances == each) for each in ids]
    corners = random.uniform(0, 300, (_DETECTIONS, 2))
    boxes = np.concatenate([corners, corners + random.uniform(20, 180, corners.shape)], 1)
    entries = [Entry("", box, 1) for box in boxes[: len(ids)]]
    objects = data.Objects.of("", entries, _SIZE, masks.copy)
    moved = {
        "labels": np.roll(sample["mask"], 3, 1),
        "instances": np.roll(sample["instances"], 3, 1),
    }
    classes = np.array([frame.classes[frame.instances == each][0] for each in ids])
    segments = moved | {"ids": ids, "classes": classes, "scores": ids / 99, "count": len(ids)}
    blob = 1 - np.hypot(*np.mgrid[-1:1:28j, -1:1:28j]) * 0.6
    detections = {
        "boxes": boxes.astype("f4"),
        "scores": np.linspace(1, 0.1, _DETECTIONS),
        "classes": random.integers(0, _CLASSES, _DETECTIONS),
        "instance_masks": np.stack([blob.astype("f4")] * _DETECTIONS),
        "count": _DETECTIONS,
    }

    def built(kind: Callable[..., Any], output_stride: int = 32) -> Any:
        return kind(_CLASSES, models.ResNet50(output_stride=output_stride), image_size=_SIZE)

    races: dict[str, tuple[Any, Any]] = {
        "mIoU": (
            evaluation.SegmentationEvaluator(built(models.DeepLabV3, 16)),
            moved | {"loss": 0},
        ),
        "mask AP": (evaluation.DetectionEvaluator(built(models.MaskRCNN)), detections),
        "PQ": (evaluation.PanopticEvaluator(built(models.PanopticDeepLab)), segments),
    }
    for name, (evaluator, measured) in races.items():
        network = tf.function(evaluator.measure, autograph=False)
        passes = timing.alternate({"": lambda: network(sample)}, 4)  # noqa: B023
        forward, before = float(np.median(passes[""][1:])), psutil.Process().memory_info().rss
        began = time.perf_counter()
        for number in range(count):
            evaluator.update(data.Record(str(number), Path(), objects=objects), sample, measured)
        evaluator.result()
        own, kept = (
            (time.perf_counter() - began) / count,
            psutil.Process().memory_info().rss - before,
        )
        print(
            f"{name}: {1000 * own:.1f} ms an image, {own / forward:.1%} of its {forward:.2f} s;",
            f"{kept / count / 1e3:.0f} kB an image",
        )


if __name__ == "__main__":
    main()
