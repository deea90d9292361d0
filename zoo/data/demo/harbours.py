"""Paints harbours from above, with boats, barges and rafts at any angle, in DOTA's layout."""

from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageDraw

from zoo.data.demo.figures import DARK, LIGHT, MAIN, SECOND, Part, box, ellipse, polygon
from zoo.data.demo.scenes import OVERSAMPLING, random_color, random_paints, scaled_points

_CORNERS = box(-1, -1, 1, 1)
# Each one's parts, and the ranges of its length and its width as shares of the image's height.
_CRAFT = {
    "boat": (
        [
            Part(MAIN, polygon(-1, -1, 0.4, -1, 1, 0, 0.4, 1, -1, 1)),
            Part(LIGHT, box(-0.6, -0.6, 0.1, 0.6)),
        ],
        ((0.24, 0.1), (0.36, 0.15)),
    ),
    "barge": (
        [
            Part(DARK, _CORNERS),
            *(Part(MAIN, box(x, -0.7, x + 0.35, 0.7)) for x in (-0.9, -0.42, 0.06, 0.54)),
        ],
        ((0.45, 0.06), (0.7, 0.09)),
    ),
    "raft": (
        [Part(SECOND, _CORNERS), Part(LIGHT, ellipse(0, 0, 0.5, 0.5))],
        ((0.16, 0.16), (0.2, 0.2)),
    ),
}


def write_harbours(root: Path, *, train: int, val: int, size: tuple[int, int]) -> None:
    for seed in range(train + val):
        folder, name = root / ("train" if seed < train else "val"), f"harbour_{seed:04d}"
        for inner in "images", "labelTxt":
            (folder / inner).mkdir(parents=True, exist_ok=True)
        picture, lines = _harbour(np.random.default_rng(seed), size)
        picture.save(folder / "images" / f"{name}.jpg", quality=92)
        (folder / "labelTxt" / f"{name}.txt").write_text("".join(lines), encoding="utf-8")


def _harbour(random: np.random.Generator, size: tuple[int, int]) -> tuple[Image.Image, list[str]]:
    """Returns a picture, and a line of DOTA for each craft in it."""
    (height, width), lines = size, list[str]()
    water = random_color(random, 0.6, 0.55, hue=random.uniform(0.45, 0.62))
    picture = Image.new("RGB", (width * OVERSAMPLING, height * OVERSAMPLING), water)
    brush, free = ImageDraw.Draw(picture, "RGBA"), shapely.box(0, 0, width, height)
    for x, y, radius in random.uniform((0, 0, 2), (width, height, 14), (40, 3)):
        brush.polygon(scaled_points(ellipse(x, y, radius, radius / 4)), (255, 255, 255, 28))
    for name in random.choice(list(_CRAFT), 14):
        (parts, sides), angle = _CRAFT[name], random.uniform(0, 2 * np.pi)
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        axes *= height * random.uniform(*sides)[:, None] / 2
        centre, paints = random.uniform(0, (width, height)), random_paints(random)
        if free.contains(outline := shapely.Polygon(corners := centre + _CORNERS @ axes)):
            free -= outline.buffer(2)
            for paint, points in parts:
                brush.polygon(scaled_points(centre + points @ axes), paints[paint])
            lines.append(f"{' '.join(f'{each:.1f}' for each in corners.ravel())} {name} 0\n")
    return picture.reduce(OVERSAMPLING), lines
