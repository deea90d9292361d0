"""Generates what `large_jobs` works on, and times the overlays.

It runs as a process of its own, because Linux counts a parent's memory in its child's peak.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from zoo.config.command_line import import_tensorflow

_OBJECTS = 100


def class_folders(folder: Path, num_classes: int) -> None:
    """Writes one training image for each class, and a validation image for every fifth."""
    random = np.random.default_rng(0)
    for split, step in ("train", 1), ("val", 5):
        for label in range(0, num_classes, step):
            (place := folder / "classes" / split / f"species {label}").mkdir(parents=True)
            Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(place / "a.jpg")


def segmenter(folder: Path, name: str, model_name: str, num_classes: int, *size: int) -> None:
    """Writes a labelled photo, and a model of random weights at the usual training size."""
    import_tensorflow(verbose=False)
    from zoo import models

    photo, labels = _photo(size), _regions(num_classes, size).astype(np.uint8)
    for file, pixels in ("images/photo.jpg", photo), ("masks/photo.png", labels):
        (path := folder / name / "val" / file).parent.mkdir(parents=True)
        Image.fromarray(pixels).save(path)
    if "DeepLab" in model_name:
        backbone = models.ResNet50(output_stride=16)
    else:
        backbone = models.create("DINOv2Small")
    model = models.create(model_name, num_classes=num_classes, backbone=backbone, image_size=384)
    if isinstance(model, models.Segmenter) and model.head:  # Or one class would win every pixel.
        logits = model.segment(photo[None, ::16, ::16])["logits"]
        model.head.get_layer("logits").bias.assign_sub(np.mean(logits, (0, 1, 2)))
    model.save(folder / name / "model.keras")


def overlay(folder: Path, kind: str, num_classes: int, height: int, width: int) -> None:
    """Times `plot` on a made-up result: "labels", boxes with "masks", or "panoptic" segments."""
    import_tensorflow(verbose=False)
    from zoo import models
    from zoo.serving.results.base import Input, Result
    from zoo.serving.results.detection import DetectionResult
    from zoo.serving.results.panoptic import PanopticResult
    from zoo.serving.results.segmentation import SegmentationResult

    random, size = np.random.default_rng(0), (height, width)
    model = models.PanopticDeepLab(num_classes, models.ResNetMini(), filters=8)
    item, names = Input(_photo(size)), model.class_names
    classes = random.integers(1, num_classes, _OBJECTS, np.int32)
    objects = {"classes": classes, "scores": np.linspace(1, 0.5, _OBJECTS, dtype=np.float32)}
    result: Result
    if kind == "labels":
        result = SegmentationResult({"labels": _regions(num_classes, size)}, item, names)
    elif kind == "masks":
        corners, sides = (random.uniform(*span, (_OBJECTS, 2)) for span in [(0, 0.7), (0.05, 0.3)])
        boxes = np.hstack([corners, corners + sides]) * (width, height, width, height)
        disc = np.hypot(*np.mgrid[-1:1:28j, -1:1:28j]) < 1
        objects["boxes"] = boxes.astype(np.float32)
        objects["instance_masks"] = np.tile(disc, (_OBJECTS, 1, 1)).astype(np.float32)
        result = DetectionResult(objects, item, names)
    else:
        objects["ids"] = np.arange(1, _OBJECTS + 1, dtype=np.int32)
        objects["instances"] = _regions(_OBJECTS + 1, size)
        objects["labels"] = np.insert(classes, 0, 0)[objects["instances"]]
        result = PanopticResult(objects, item, model)
    del objects
    began = time.process_time()
    result.plot()
    print(f"plot() took {time.process_time() - began:.1f} of them")


def _photo(size: tuple[int, ...]) -> np.ndarray:
    coarse = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((size[1], size[0])))


def _regions(count: int, size: tuple[int, ...]) -> np.ndarray:
    """Returns int32 `[H, W]`, in which each number below `count` has one region."""
    centers = np.random.default_rng(0).uniform(0, 1, (count, 2, 1, 1))
    nearest = np.square(np.mgrid[0:1:200j, 0:1:300j] - centers).sum(1).argmin(0).astype(np.int32)
    return np.asarray(Image.fromarray(nearest).resize((size[1], size[0]), Image.Resampling.NEAREST))


if __name__ == "__main__":
    place, function, *words = sys.argv[1:]
    call: Callable[..., None] = {
        each.__name__: each for each in (class_folders, segmenter, overlay)
    }[function]
    call(Path(place), *(int(word) if word.isdecimal() else word for word in words))
