"""Paints dancing figures into demo scenes, and writes them in COCO's layout for keypoints."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from zoo import files
from zoo.data.demo.figures import DARK, LIGHT, MAIN, SECOND, ellipse
from zoo.data.demo.scenes import OVERSAMPLING, Scene, random_paints, scaled_points
from zoo.data.skeletons import VISIBLE

# Each keypoint's parent, its distance from that in figure heights, and its range of directions in
# degrees, clockwise from the right. A figure faces us, so its left is on our right.
_BONES = {
    "neck": ("hip", 0.34, (-105, -75)),
    "head": ("neck", 0.18, (-115, -65)),
    "left_hand": ("neck", 0.33, (-50, 55)),
    "right_hand": ("neck", 0.33, (125, 230)),
    "left_foot": ("hip", 0.38, (40, 80)),
    "right_foot": ("hip", 0.38, (100, 140)),
}
_NAMES = ["hip", *_BONES]


def write_dancers(root: Path, *, train: int, val: int, size: tuple[int, int]) -> None:
    edges = [[_NAMES.index(bone[0]) + 1, _NAMES.index(name) + 1] for name, bone in _BONES.items()]
    category = {"id": 1, "name": "dancer", "keypoints": _NAMES, "skeleton": edges}
    for split, seeds in ("train", range(train)), ("val", range(train, train + val)):
        (root / split).mkdir(parents=True)
        images, annotations = [], list[dict[str, Any]]()
        for seed in seeds:
            picture, dancers = _dance(seed, size)
            picture.save(root / split / (name := f"dance_{seed:04d}.jpg"), quality=92)
            images.append({"id": seed, "file_name": name, "height": size[0], "width": size[1]})
            for points in dancers:
                first, last = points.min(axis=0) - 4, points.max(axis=0) + 4
                annotations.append(
                    {
                        "image_id": seed,
                        "category_id": 1,
                        "bbox": [*first.tolist(), *(last - first).tolist()],
                        "keypoints": [each for x, y in points.tolist() for each in (x, y, VISIBLE)],
                    }
                )
        document = {"images": images, "annotations": annotations, "categories": [category]}
        files.write_json(root / "annotations" / f"person_keypoints_{split}.json", document)


def _dance(seed: int, size: tuple[int, int]) -> tuple[Image.Image, list[np.ndarray]]:
    """Returns a picture of 2 to 4 dancers, and each one's keypoints, `[K, 2]`."""
    random, (height, width) = np.random.default_rng([seed, 1]), size
    picture, dancers = Scene(seed, *size).landscape(), []
    brush, count = ImageDraw.Draw(picture), random.integers(2, 5)
    for column in (random.permutation(count) + random.uniform(0.4, 0.6, count)) / count:
        tall, paints = height * random.uniform(0.42, 0.6), random_paints(random)
        x = np.clip(column * width, 0.46 * tall, width - 0.46 * tall)
        points = {"hip": np.array([x, random.uniform(0.66 * tall, height - 0.42 * tall)])}
        for name, (parent, length, degrees) in _BONES.items():
            angle = np.radians(random.uniform(*degrees))
            points[name] = points[parent] + tall * length * np.array([np.cos(angle), np.sin(angle)])
            paint = paints[DARK if "foot" in name else MAIN]
            thickness = round(OVERSAMPLING * tall * (0.13 if name == "neck" else 0.055))
            brush.line(scaled_points(np.stack([points[parent], points[name]])), paint, thickness)
        for name, (x, y) in points.items():
            radius = tall * (0.1 if name == "head" else 0.05)
            paint = paints[LIGHT if name == "head" or "hand" in name else SECOND]
            brush.polygon(scaled_points(ellipse(x, y, radius, radius)), paint, paints[DARK])
        dancers.append(np.stack(list(points.values())).round(2))
    return picture.reduce(OVERSAMPLING), dancers
