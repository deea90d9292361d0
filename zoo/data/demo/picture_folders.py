"""Writes demo images for GANs: single figures by class, pairs, and two domains."""

from pathlib import Path

import numpy as np
from PIL import Image

from zoo.data.demo.scenes import THING_NAMES, Scene, portrait
from zoo.data.palette import PALETTE

_SUNSET_GAMMAS = (0.6, 1.4, 2.5)


def write_figures(root: Path, *, count: int, side: int) -> None:
    for seed in range(count):
        name = THING_NAMES[seed % len(THING_NAMES)]
        _save(root / name / f"{seed:04d}.png", portrait(seed, name, side))


def write_pairs(root: Path, *, train: int, val: int, side: int) -> None:
    """Writes images that have a map of the classes on the left, and its scene on the right."""
    for seed in range(train + val):
        frame = Scene(seed, side, side).frame()
        labels = PALETTE[np.where(frame.is_sky, len(THING_NAMES) + 2, frame.classes)]
        split = "train" if seed < train else "val"
        _save(root / split / f"{seed:04d}.png", np.concatenate([labels, frame.image], axis=1))


def write_domains(root: Path, *, train: int, val: int, side: int) -> None:
    """Writes scenes by day as domain A, and other scenes at sunset as domain B."""
    for seed in range(2 * (train + val)):
        image, split = Scene(seed, side, side).frame().image, "train" if seed < 2 * train else "val"
        is_b = seed % 2
        _save(
            root / f"{split}{'AB'[is_b]}" / f"{seed:04d}.png", at_sunset(image) if is_b else image
        )


def at_sunset(image: np.ndarray) -> np.ndarray:
    return np.round(255 * (image / 255) ** np.array(_SUNSET_GAMMAS)).astype(np.uint8)


def _save(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)
