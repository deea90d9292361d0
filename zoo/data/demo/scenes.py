"""Lays out a random landscape and paints it at any moment, with classes, instances and depth."""

import colorsys
import dataclasses

import numpy as np
from PIL import Image, ImageDraw

from zoo.data.demo.figures import FIGURES, FLYING, MOVING, ellipse

THING_NAMES = tuple(FIGURES)

OVERSAMPLING = 3  # Odd, so that a label can be read at each pixel's centre.
_SKY_DEPTH = 100.0
_SKIES = [
    ((70, 130, 220), (200, 228, 250)),
    ((72, 70, 150), (252, 176, 120)),
    ((120, 170, 200), (250, 236, 200)),
    ((40, 60, 110), (150, 170, 210)),
]

Color = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Thing:
    """Describes one object. Lengths are in pixels, and `velocity` in pixels per frame."""

    label: int
    centre: tuple[float, float]
    radii: tuple[float, float]
    depth: float
    velocity: float
    paints: tuple[Color, ...]


@dataclasses.dataclass(frozen=True)
class Frame:
    """Holds an image and its `[H, W]` maps. Class and instance 0 are the landscape."""

    image: np.ndarray
    classes: np.ndarray
    instances: np.ndarray
    depth: np.ndarray
    is_sky: np.ndarray


class Scene:
    """Paints hills, clouds, and 3 to 5 things that are smaller the farther away they are."""

    def __init__(self, seed: int, height: int, width: int) -> None:
        self._random = np.random.default_rng(seed)
        self._size = height, width
        self._horizon = height * self._random.uniform(0.5, 0.62)
        self._land = Image.new("1", (width * OVERSAMPLING, height * OVERSAMPLING))
        self._landscape = self._paint_landscape()
        count = self._random.integers(3, 6)
        columns = (self._random.permutation(count) + self._random.uniform(0.3, 0.7, count)) / count
        self.things = [self._place_thing(column * width) for column in columns]

    def landscape(self) -> Image.Image:
        """Returns the picture without its things, at `OVERSAMPLING` times its size."""
        return self._landscape.copy()

    def frame(self, time: float = 0.0) -> Frame:
        picture = self.landscape()
        instance_map = Image.new("L", picture.size)
        brush, marker = ImageDraw.Draw(picture), ImageDraw.Draw(instance_map)
        for instance, thing in sorted(enumerate(self.things, 1), key=lambda pair: -pair[1].depth):
            centre = np.add(thing.centre, (thing.velocity * time, 0))
            for paint, outline in FIGURES[THING_NAMES[thing.label - 1]]:
                points = scaled_points(centre + outline * thing.radii)
                brush.polygon(points, thing.paints[paint])
                marker.polygon(points, instance)

        middle = slice(OVERSAMPLING // 2, None, OVERSAMPLING)
        instances = np.asarray(instance_map)[middle, middle]
        ground = self._depth_at(np.arange(self._size[0]) + 0.5)[:, None]
        depths = np.array([0, *(thing.depth for thing in self.things)])
        return Frame(
            image=np.asarray(picture.reduce(OVERSAMPLING)),
            classes=np.array([0, *(thing.label for thing in self.things)])[instances],
            instances=instances,
            depth=np.where(instances > 0, depths[instances], ground).astype(np.float32),
            is_sky=(instances == 0) & ~np.asarray(self._land)[middle, middle],
        )

    def _depth_at(self, row: np.ndarray) -> np.ndarray:
        """Returns the depth in metres of flat ground that is 5 m away at the bottom edge."""
        nearness = (row - self._horizon) / (self._size[0] - self._horizon)
        return 5 / np.maximum(nearness, 5 / _SKY_DEPTH)

    def _place_thing(self, x: float) -> Thing:
        random, height = self._random, self._size[0]
        name = THING_NAMES[random.integers(len(THING_NAMES))]
        nearness = random.uniform(0.25, 0.95)
        foot = self._horizon + nearness * (height - self._horizon)
        radius = height * (0.11 + 0.12 * nearness)
        y = random.uniform(radius, self._horizon - radius / 2) if name in FLYING else foot - radius
        facing = random.choice([-1, 1])
        return Thing(
            label=THING_NAMES.index(name) + 1,
            centre=(x, y),
            radii=(facing * radius * random.uniform(0.9, 1.1), radius),
            depth=float(self._depth_at(np.asarray(foot))),
            velocity=facing * radius * random.uniform(0.05, 0.15) * (name in MOVING),
            paints=random_paints(random),
        )

    def _paint_landscape(self) -> Image.Image:
        random, (height, width) = self._random, self._size
        zenith, haze = np.array(_SKIES[random.integers(len(_SKIES))])
        rows = np.linspace(0, height / self._horizon, height * OVERSAMPLING).clip(max=1)
        sky = (zenith + rows[:, None, None] * (haze - zenith)).astype(np.uint8)
        picture = Image.fromarray(sky).resize(self._land.size, Image.Resampling.NEAREST)
        brush = ImageDraw.Draw(picture, "RGBA")

        x, y = random.uniform(0, width), random.uniform(0.1, 0.7) * self._horizon
        for radius, opacity in (0.13, 40), (0.09, 70), (0.06, 255):
            disc = ellipse(x, y, radius * height, radius * height)
            brush.polygon(scaled_points(disc), (255, 244, 200, opacity))
        for x, y in random.uniform(0, (width, 0.6 * self._horizon), (3, 2)):
            for shift, radius in (-0.08, 0.03), (0, 0.05), (0.08, 0.035):
                puff = ellipse(x + shift * height, y, 1.8 * radius * height, radius * height)
                brush.polygon(scaled_points(puff), (255, 255, 255, 110))

        land = np.array(random_color(random, 0.55, 0.55, hue=random.uniform(0.08, 0.42)))
        columns = np.linspace(0, width, 48)
        for rise, haziness in (0.13, 0.65), (0.06, 0.4), (0.0, 0.2), (-0.18, 0.0):
            waves = np.sin(columns / width * random.uniform(3, 9) + random.uniform(0, 7))
            ridge = self._horizon - height * (rise + (0.015 + 0.3 * max(rise, 0)) * waves)
            outline = np.concatenate(
                [np.stack([columns, ridge], 1), [(width, height), (0, height)]]
            )
            brush.polygon(
                scaled_points(outline), tuple((land + haziness * (haze - land)).astype(int))
            )
            ImageDraw.Draw(self._land).polygon(scaled_points(outline), 1)
        for x, y in random.uniform((0, self._horizon + 0.1 * height), (width, height), (30, 2)):
            brush.polygon(
                scaled_points(ellipse(x, y, 0.012 * height, 0.008 * height)),
                random_color(random, 0.6, 0.9),
            )
        return picture


def portrait(seed: int, name: str, side: int) -> np.ndarray:
    """Paints one thing of the class `name` on a pale background, as uint8 `[side, side, 3]`."""
    random = np.random.default_rng(seed)
    picture = Image.new("RGB", (side * OVERSAMPLING,) * 2, random_color(random, 0.15, 0.92))
    centre, radius = side * random.uniform(0.46, 0.54, 2), side * random.uniform(0.34, 0.42)
    brush, paints = ImageDraw.Draw(picture), random_paints(random)
    for paint, outline in FIGURES[name]:
        brush.polygon(scaled_points(centre + outline * radius), paints[paint])
    return np.asarray(picture.reduce(OVERSAMPLING))


def random_paints(random: np.random.Generator) -> tuple[Color, ...]:
    shades = (0.65, 0.9), (0.6, 0.75), (0.4, 0.25), (0.15, 0.97)
    return tuple(random_color(random, *shade) for shade in shades)


def random_color(
    random: np.random.Generator, saturation: float, value: float, hue: float | None = None
) -> Color:
    hue = random.uniform() if hue is None else hue
    return tuple(round(255 * level) for level in colorsys.hsv_to_rgb(hue, saturation, value))


def scaled_points(outline: np.ndarray) -> list[float]:
    return (outline * OVERSAMPLING).ravel().tolist()
