"""Writes demo scenes with panoptic labels: stills in COCO's layout, and clips in that of DVPS."""

import json
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from zoo.data.demo.scenes import THING_NAMES, Frame, Scene
from zoo.data.sources.descriptions import DESCRIPTION_FILE
from zoo.data.writers.panoptic import write_depth, write_segments, write_step

_CLASS_NAMES = ("land", *THING_NAMES, "sky")
_TIME_PER_FRAME = 2.0
_VALIDATION_FRAMES = 10


def write_panoptic_scenes(root: Path, *, train: int, val: int, size: tuple[int, int]) -> None:
    categories = [
        {"id": label + 1, "name": name, "isthing": int(name in THING_NAMES)}
        for label, name in enumerate(_CLASS_NAMES)
    ]
    for split, seeds in ("train", range(train)), ("val", range(train, train + val)):
        maps = root / "annotations" / f"panoptic_{split}"
        maps.mkdir(parents=True)
        (root / split).mkdir()
        images, annotations = [], []
        for seed in seeds:
            frame, name = Scene(seed, *size).frame(), f"scene_{seed:04d}"
            Image.fromarray(frame.image).save(root / split / f"{name}.jpg", quality=92)
            segments = write_segments(maps / f"{name}.png", _labels(frame), frame.instances)
            infos = [segment.info(category_id=segment.label + 1) for segment in segments]
            images.append({"id": seed, "file_name": f"{name}.jpg"})
            annotations.append(
                {"image_id": seed, "file_name": f"{name}.png", "segments_info": infos}
            )
        document = {"images": images, "annotations": annotations, "categories": categories}
        maps.with_suffix(".json").write_text(json.dumps(document), encoding="utf-8")


def write_clips(root: Path, *, train: int, val: int, size: tuple[int, int]) -> None:
    """Writes validation clips of 10 frames, and training clips of 2 frames from that span."""
    for seed in range(train + val):
        scene, split = Scene(seed, *size), "train" if seed < train else "val"
        first, length = (seed % _VALIDATION_FRAMES, 2) if seed < train else (0, _VALIDATION_FRAMES)
        (root / split).mkdir(parents=True, exist_ok=True)
        for number in range(length):
            frame = scene.frame((first + number) * _TIME_PER_FRAME)
            stem = root / split / f"{seed:06d}_{number:06d}"
            Image.fromarray(frame.image).save(f"{stem}_leftImg8bit.jpg", quality=92)
            labels = Path(f"{stem}_gtFine_instanceTrainIds.png")
            write_step(labels, _labels(frame), frame.instances)
            write_depth(Path(f"{stem}_depth.png"), np.where(frame.is_sky, 0, frame.depth))
    description = {
        "class_names": list(_CLASS_NAMES),
        "things": list(THING_NAMES),
        "ignore_label": 255,
        "max_depth": 120,
    }
    (root / DESCRIPTION_FILE).write_text(yaml.safe_dump(description), encoding="utf-8")


def _labels(frame: Frame) -> np.ndarray:
    return np.where(frame.is_sky, _CLASS_NAMES.index("sky"), frame.classes)
