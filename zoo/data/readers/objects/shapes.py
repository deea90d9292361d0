"""Makes records from named boxes, outlines and masks, as most labelling tools store them."""

import collections
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np
import shapely

from zoo import limits
from zoo.data import rle
from zoo.data.objects import BACKGROUND_NAMES, Entry, Objects
from zoo.data.readers.images.decoder import upright_size
from zoo.data.records import Record, unreadable_objects
from zoo.errors import UserError, counted, first_few

Size = tuple[int, int]

_VOID = "__ignore__"
_TURN = np.linspace(0, 2 * np.pi, 64, endpoint=False)


@dataclasses.dataclass(frozen=True)
class Shape:
    """Describes an object, or a part of one, by a `box`, by `outlines` or by a `mask`.

    Attributes:
        entry: What its file calls it, for messages.
        outlines: Each is `[N, 2]` as x, y.
        mask: Takes the image's size, which the file need not know.
        is_rotated: Whether it is a box that does not stand upright.
        is_difficult: Whether its labeller marked it so.
        group: Shapes of one label and group are the parts of one object.
        layer: A shape hides those on lower layers. It is None in formats that do not stack their
            shapes, and there no label has a special meaning.
    """

    entry: str
    label: str
    box: Sequence[float] | None = None
    outlines: Sequence[np.ndarray] = ()
    mask: Callable[[Size], rle.Rle] | None = None
    is_rotated: bool = False
    group: Hashable | None = None
    layer: int | None = None
    is_difficult: bool = False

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

    @property
    def is_hole(self) -> bool:
        return self.layer is not None and self.label.lower() in BACKGROUND_NAMES

    @property
    def is_void(self) -> bool:
        return self.layer is not None and self.label == _VOID

    @property
    def is_object(self) -> bool:
        return not (self.is_hole or self.is_void)

    @property
    def is_plain_box(self) -> bool:
        return not (self.mask or self.outlines)


def rectangle(
    box: Sequence[float], degrees: float, about: Sequence[float] | None = None
) -> np.ndarray:
    """Returns a box's `[4, 2]` corners, rotated clockwise, by default about its centre."""
    left, top, right, bottom = box
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)
    return _rotated(corners, degrees, corners.mean(axis=0) if about is None else np.array(about))


def corners_of(oriented_box: Sequence[float]) -> np.ndarray:
    """Returns the `[4, 2]` corners of a centre's x and y, a width, a height, and radians."""
    x, y, width, height, radians = map(float, oriented_box)
    box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return rectangle(box, np.degrees(radians))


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


def is_rotated_box(points: np.ndarray) -> bool:
    """Tells whether a polygon, `[N, 2]`, is about a rectangle, and one that is not upright."""
    if len(points) != 4:
        return False
    diagonals, side = np.linalg.norm(points[:2] - points[2:], axis=1), points[1] - points[0]
    errors = np.ptp(diagonals), np.linalg.norm(points[0] + points[2] - points[1] - points[3])
    return bool(max(errors) < 0.05 * diagonals[0] and min(abs(side)) > 0.01 * max(abs(side)))


def non_object_notes(drawn: Sequence[tuple[str, Shape]]) -> list[str]:
    """Reports the holes and the void shapes, given each shape with its file."""
    uses = {
        f"{_VOID}. Detection skips such shapes, and segmentation ignores their pixels": [
            source for source, shape in drawn if shape.is_void
        ],
        "as background. Such shapes are not objects, but holes in the masks below them": [
            source for source, shape in drawn if shape.is_hole
        ],
    }
    return [
        f"{counted(len(sources), 'shape is', 'shapes are')} labelled {use}: "
        f"{first_few(dict.fromkeys(sources))}."
        for use, sources in uses.items()
        if sources
    ]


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
        needs_size = masks or any(shape.mask or shape.is_hole for shape in shapes)
        size = stated_size or (upright_size(image) if needs_size else None)
        if size and (min(size) < 1 or size[0] * size[1] > limits.PIXELS):
            raise UserError(
                f"{source} says that {name} is {size[1]}x{size[0]} pixels, and an image has from 1 "
                f"to {limits.PIXELS // 10**6} million pixels. Correct that, or cut the image up."
            )
        drawing = _Drawing(source, shapes, size)
        drawing.validate(needs_masks=masks)
        entries = drawing.entries(labels)
    except UserError as error:
        return unreadable_objects(name, image, source, error)
    objects = Objects.of(source, entries, size)
    if not all(shape.is_plain_box for shape in shapes):
        objects = dataclasses.replace(objects, outlines=drawing.outlines)
    if masks:
        objects = dataclasses.replace(
            objects,
            masks=drawing.masks,
            visible=drawing.visible if len({shape.layer for shape in shapes}) > 1 else None,
            void=drawing.void if any(shape.is_void for shape in shapes) else None,
        )
    return Record(name, image, objects=objects)


class _Drawing:
    """Joins one image's shapes into objects, and cuts the holes out of them."""

    def __init__(self, source: object, shapes: Sequence[Shape], size: Size | None) -> None:
        self._source, self._shapes, self._size = source, shapes, size
        self._holes = [index for index, shape in enumerate(shapes) if shape.is_hole]
        groups: dict[Hashable, list[int]] = collections.defaultdict(list)
        for index, shape in enumerate(shapes):
            if shape.is_object:
                groups[index if shape.group is None else (shape.label, shape.group)].append(index)
        self._objects = list(groups.values())  # The indices of each object's parts.

    def validate(self, *, needs_masks: bool) -> None:
        for shape in self._shapes:
            if not shape.label:
                raise self._error(shape, "has no class. Give it one.")
            if not all((np.abs(outline) < 1e6).all() for outline in _outlines(shape)):
                raise self._error(shape, "lies far outside any image. Correct it.")
        for parts in self._objects if needs_masks else ():
            if not self._with_masks(parts):
                problem = "is a box, and masks need outlines. For boxes, use FasterRCNN."
                raise self._error(self._shapes[parts[0]], problem)

    def entries(self, labels: dict[str, int]) -> list[Entry]:
        """Returns an entry for each object, and adds new class names to `labels`."""
        entries = []
        for parts in self._objects:
            first, boxes = self._shapes[parts[0]], [self._box(index) for index in parts]
            corners = [np.reshape(box, (2, 2)) for box in boxes if any(box)]  # Not empty masks.
            box = box_around(corners) if len(parts) > 1 and corners else boxes[0]
            label = labels.setdefault(first.label, len(labels))
            entries.append(Entry(first.entry, box, label, is_difficult=first.is_difficult))
        return entries

    def outlines(self) -> list[np.ndarray]:
        """Returns the convex polygon, `[N, 2]`, around each object's parts."""

        def points(index: int) -> Sequence[np.ndarray]:
            shape = self._shapes[index]
            if shape.mask:
                return [rle.corners(self._cut(index))]
            return shape.outlines or [rectangle(self._box(index), 0)]

        def hull(parts: Sequence[int]) -> np.ndarray:
            every = np.concatenate([each for index in parts for each in points(index)])
            return shapely.get_coordinates(shapely.convex_hull(shapely.multipoints(every)))

        return [hull(self._with_masks(parts) or parts) for parts in self._objects]

    def masks(self) -> list[rle.Rle]:
        """Returns each object's mask."""
        return [rle.union([*map(self._cut, self._with_masks(parts))]) for parts in self._objects]

    def visible(self) -> list[rle.Rle]:
        """Returns each object's mask, without what the objects on higher layers hide."""
        by_layer = collections.defaultdict(list)
        for parts in self._objects:
            for index in self._with_masks(parts):
                by_layer[self._shapes[index].layer or 0].append(index)
        shown: dict[int, rle.Rle] = {}
        hidden = rle.from_polygons([], self._known_size)
        for _, indices in sorted(by_layer.items(), reverse=True):
            shown |= {index: rle.difference(self._cut(index), hidden) for index in indices}
            hidden = rle.union([hidden, *(shown[index] for index in indices)])
        return [rle.union([shown[i] for i in self._with_masks(parts)]) for parts in self._objects]

    def void(self) -> rle.Rle:
        return rle.union([self._mask(shape) for shape in self._shapes if shape.is_void])

    @property
    def _known_size(self) -> Size:
        assert self._size is not None
        return self._size

    def _with_masks(self, parts: Sequence[int]) -> list[int]:
        """Leaves out boxes. CVAT groups an imported object's box with its polygons."""
        return [index for index in parts if not self._shapes[index].is_plain_box]

    def _box(self, index: int) -> Sequence[float]:
        shape = self._shapes[index]
        if self._holes and not shape.is_plain_box:
            box = rle.box(self._cut(index)).tolist()
            if box != rle.box(self._mask(shape)).tolist():  # A hole has taken one of its edges.
                return box
        if shape.box is not None:
            return shape.box
        return rle.box(self._mask(shape)).tolist() if shape.mask else box_around(shape.outlines)

    def _cut(self, index: int) -> rle.Rle:
        """Returns a shape's mask, without the holes above it."""
        shape = self._shapes[index]
        mask, layer = self._mask(shape), shape.layer or 0
        for place in self._holes:
            hole = self._shapes[place]
            if (hole.layer or 0, place) > (layer, index):
                rest = rle.difference(mask, self._mask(hole))
                # People also draw one shape around the whole background, after their objects.
                mask = rest if rle.area(rest) or hole.layer != layer else mask
        return mask

    def _mask(self, shape: Shape) -> rle.Rle:
        if shape.mask is None:
            polygons = [outline.ravel().tolist() for outline in _outlines(shape)]
            return rle.from_polygons(polygons, self._known_size)
        try:
            return shape.mask(self._known_size)
        except ValueError as error:
            raise self._error(shape, f"has a damaged mask: {error}. Export it again.") from None

    def _error(self, shape: Shape, problem: str) -> UserError:
        return UserError(f"{self._source}, {shape.entry} {problem}")


def _outlines(shape: Shape) -> Sequence[np.ndarray]:
    """Returns the polygons to fill. A box is filled only if it is a hole or void."""
    if shape.box is not None and shape.is_plain_box and not shape.is_object:
        return [rectangle(shape.box, 0)]
    return shape.outlines
