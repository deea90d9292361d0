"""Makes records from named boxes, outlines and masks, as most labelling tools store them."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from zoo import limits
from zoo.data import rle
from zoo.data.objects import Entry, Objects
from zoo.data.readers.images.decoder import upright_size
from zoo.data.records import Record, unreadable_objects
from zoo.errors import UserError, counted

Size = tuple[int, int]

_TURN = np.linspace(0, 2 * np.pi, 64, endpoint=False)


@dataclasses.dataclass(frozen=True)
class Shape:
    """Describes one object by a `box`, by `outlines` of `[N, 2]` as x, y, or by a `mask`.

    Attributes:
        entry: What its file calls it, for messages.
        mask: Takes the image's size, which the file need not know.
        is_rotated: Whether it is a box that does not stand upright.
    """

    entry: str
    label: str
    box: Sequence[float] | None = None
    outlines: Sequence[np.ndarray] = ()
    mask: Callable[[Size], rle.Rle] | None = None
    is_rotated: bool = False

    @classmethod
    def of_box(
        cls,
        entry: str,
        label: str,
        box: Sequence[float],
        degrees: float,
        about: Sequence[float] | None = None,
    ) -> "Shape":
        if not degrees % 360:
            return cls(entry, label, box)
        return cls(entry, label, outlines=[rectangle(box, degrees, about)], is_rotated=True)

    def mask_at(self, size: Size) -> rle.Rle:
        if self.mask:
            return self.mask(size)
        return rle.from_polygons([outline.ravel().tolist() for outline in self.outlines], size)


def rectangle(
    box: Sequence[float], degrees: float, about: Sequence[float] | None = None
) -> np.ndarray:
    """Returns a box's `[4, 2]` corners, rotated clockwise, by default about its centre."""
    left, top, right, bottom = box
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)
    return _rotated(corners, degrees, corners.mean(axis=0) if about is None else np.array(about))


def ellipse(centre: Sequence[float], radii: Sequence[float], degrees: float) -> np.ndarray:
    """Returns a rotated ellipse as a polygon, `[64, 2]` as x, y."""
    ring = np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1) * radii + centre
    return _rotated(ring, degrees, np.array(centre))


def _rotated(points: np.ndarray, degrees: float, about: np.ndarray) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return ((points - about) @ np.array([[cos, sin], [-sin, cos]]) + about).round(6)


def box_around(outlines: Iterable[np.ndarray]) -> list[float]:
    points = np.concatenate(list(outlines))
    return [*points.min(axis=0), *points.max(axis=0)]


def rotation_notes(count: int, where: object) -> list[str]:
    note = (
        f"{where} has {counted(count, 'rotated box', 'rotated boxes')}, and no model here learns "
        "an angle. The upright box around each is used. To keep the angle, export polygons for a "
        "model with masks."
    )
    return [note] * bool(count)


def record_of(
    name: str,
    image: Path,
    source: object,
    shapes: Sequence[Shape],
    labels: dict[str, int],
    masks: bool,
    stated_size: Size | None = None,
) -> Record:
    """Makes the record of one image, and adds new class names to `labels`."""
    try:
        needs_size = masks or any(shape.mask for shape in shapes)
        size = stated_size or (upright_size(image) if needs_size else None)
        if size and size[0] * size[1] > limits.PIXELS:
            raise limits.too_many_pixels(f"The size that {source} states for {name}")
        entries = [
            Entry(
                shape.entry,
                _box(shape, size, source, masks),
                labels.setdefault(shape.label, len(labels)),
            )
            for shape in shapes
        ]
    except UserError as error:
        return unreadable_objects(name, image, source, error)
    read = functools.partial(_masks, shapes, size) if masks and size else None
    return Record(name, image, objects=Objects.of(source, entries, size, read))


def _box(shape: Shape, size: Size | None, source: object, masks: bool) -> Sequence[float]:
    where = f"{source}, {shape.entry}"
    if not shape.label:
        raise UserError(f"{where} has no class. Give it one.")
    if shape.mask and size:
        try:
            return rle.box(shape.mask(size)).tolist()
        except ValueError as error:
            raise UserError(f"{where} has a damaged mask: {error}. Export it again.") from None
    if shape.box is None:
        if not all((np.abs(outline) < 1e6).all() for outline in shape.outlines):
            raise UserError(f"{where} lies far outside any image. Correct it.")
        return box_around(shape.outlines)
    if masks:
        raise UserError(f"{where} is a box, and masks need outlines. For boxes, use FasterRCNN.")
    return shape.box


def _masks(shapes: Sequence[Shape], size: Size) -> list[rle.Rle]:
    return [shape.mask_at(size) for shape in shapes]
