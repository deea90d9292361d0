"""Parses a YOLO label file: a line for each box or polygon, in fractions of the image's sides."""

import collections
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from zoo.errors import UserError
from zoo.files import read_start, read_text

_MAX_FRACTION = 2.0  # Tools let a box reach over the edge. Beyond this, it is in pixels.
_SNIFFED_BYTES = 1000
_DECIMAL_COMMAS = re.compile(r"\d+(,0+)?([\s;]+[-+]?\d+(,\d+)?(e[-+]?\d+)?){4,}", re.I)
_MAX_CLASSES = 100_000

Parsed = TypeVar("Parsed")


def is_yolo(path: Path) -> bool:
    """Tells whether a file's first line has five numbers or more."""
    start = read_start(path, _SNIFFED_BYTES)
    return bool(re.match(r"\s*[-\d.e+]+([ \t,;]+[-\d.e+]+){4}", start, re.I))


def has_words(path: Path) -> bool:
    """Tells whether a file starts with text that is no number."""
    return bool(re.search("[a-df-z]{2}", read_start(path, _SNIFFED_BYTES), re.I))


def read_shapes(
    path: Path | None,
    size: tuple[int, int],
    classes: int,
    masks: bool,
    has_keypoints: bool,
    extras: collections.Counter[str],
) -> dict[int, tuple[int, np.ndarray]]:
    """Returns each line's class and corners, `[N, 2]` as x, y in pixels, by line number.

    It counts the lines that have keypoints or a confidence in `extras`, by their warning.
    """

    def parse(numbers: np.ndarray) -> np.ndarray:
        kept, remark = _without_extras(numbers, has_keypoints)
        extras.update([remark] if remark else [])
        return points(kept, masks) * size[::-1]

    return {number: (label, own) for number, label, own in parsed(path, classes, parse, extras)}


def parsed(
    path: Path | None,
    classes: int,
    parse: Callable[[np.ndarray], Parsed],
    extras: collections.Counter[str],
) -> Iterator[tuple[int, int, Parsed]]:
    """Yields each line's number, its class, and what `parse` makes of its other numbers.

    A `ValueError` of `parse` becomes a message about that line. Without a file, there are no lines.
    """
    for number, line in enumerate(read_text(path).split("\n") if path else (), 1):
        if not line.strip():
            continue
        try:
            label, numbers = _numbers(line, classes)
            content = parse(numbers)
        except UserError:
            raise
        except ValueError as error:
            raise UserError(f"{path}, line {number}: {error}.") from None
        if _has_decimal_commas(line):
            extras["with commas that are read as decimal points."] += 1
        yield number, label, content


def _has_decimal_commas(line: str) -> bool:
    return "," in line and bool(_DECIMAL_COMMAS.fullmatch(line.strip()))


def _numbers(line: str, classes: int) -> tuple[int, np.ndarray]:
    """Returns a line's class and numbers. Spaces, commas or semicolons may stand between them."""
    line = line.replace(",", ".") if _has_decimal_commas(line) else line
    cells = re.split(r"\s*[,;]\s*|\s+", line.strip().rstrip(",;"))
    if "," in line and "." not in line and len(cells) > 5:
        raise ValueError(
            "its commas may be decimal points or stand between numbers. Write fractions of the "
            "image's sides, with points for decimals"
        )
    try:
        label, *numbers = map(float, cells)
    except ValueError:
        raise ValueError("expected numbers separated by spaces, with points for decimals") from None
    if not (label.is_integer() and 0 <= label < (classes or _MAX_CLASSES)):
        known = f"0 to {classes - 1}" if classes else "whole numbers from 0"
        raise ValueError(
            f"the class is {label:g}, and the classes are {known}. Correct the line or the names"
        )
    return int(label), np.array(numbers)


def _without_extras(numbers: np.ndarray, has_keypoints: bool) -> tuple[np.ndarray, str | None]:
    """Returns a line's box or polygon, and a warning about anything else that the line has."""
    box, rest = numbers[:4], numbers[4:]
    if len(rest) > 1 and (has_keypoints or _are_keypoints(box, rest)):
        return box, "with keypoints. This task uses only the boxes. `zoo keypoints` learns both."
    if len(numbers) > 4 and len(numbers) % 2 and 0 <= numbers[-1] <= 1:
        return numbers[:-1], "with a confidence, which is not used. Check these model-made labels."
    return numbers, None


def _are_keypoints(box: np.ndarray, rest: np.ndarray) -> bool:
    """Tells whether `rest` is triples of x, y and visibility, or many x, y within the box."""
    if len(rest) % 3 == 0 and np.isin(rest[2::3], (0, 1, 2)).all():
        return bool(len(rest) % 2 or (rest[2::3] == 2).any() or len(rest) > 12)
    if len(rest) % 2 or len(rest) < 8:
        return False
    pairs = rest.reshape(-1, 2)
    pairs = pairs[pairs.any(axis=1)]  # Those that were not labelled are 0.
    if len(pairs) < 4 or (np.abs(pairs - box[:2]) > 0.51 * box[2:]).any():
        return False
    # As a polygon's second corner, the box's sides would be a far leap from the others.
    return bool(np.linalg.norm(pairs - box[2:], axis=1).min() > np.ptp(pairs, axis=0).max())


def points(numbers: np.ndarray, masks: bool) -> np.ndarray:
    """Returns a polygon's corners, `[N, 2]`, or a box's first and last, `[2, 2]`."""
    if len(numbers) < 4 or len(numbers) % 2:
        raise ValueError(
            f"expected a class and 4 numbers, or a polygon's x y pairs; got {len(numbers)} numbers"
        )
    pairs = np.reshape(numbers, (-1, 2))
    require_fractions(pairs)
    if len(pairs) > 2:
        return pairs
    if masks:
        raise ValueError("this is a box, and masks need polygons. For boxes, use FasterRCNN")
    centre, sides = pairs
    return centre + np.outer([-0.5, 0.5], np.maximum(sides, 0))


def require_fractions(coordinates: np.ndarray) -> None:
    """Raises a `ValueError` for coordinates that are in pixels."""
    if not (np.abs(coordinates) <= _MAX_FRACTION).all():
        raise ValueError("coordinates must be fractions of the image's sides, and not pixels")
