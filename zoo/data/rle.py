"""Stores masks in COCO's run-length encoding, whose size follows the outline and not the area."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from hotcoco import mask as codec

Rle = dict[str, Any]
"""A "size", [height, width], and "counts", a compressed string. JSON can hold it."""


def encode(mask: np.ndarray) -> Rle:
    """Encodes a boolean `[H, W]` mask."""
    return _as_text(codec.encode(np.asfortranarray(mask, np.uint8)))


def decode(rle: Rle) -> np.ndarray:
    """Returns the boolean `[H, W]` mask."""
    return codec.decode(rle).view(bool)


def area(rle: Rle) -> int:
    return int(codec.area(rle))


def areas(masks: Sequence[Rle]) -> np.ndarray:
    """Returns the number of pixels in each of N masks, `[N]`."""
    return np.asarray(codec.area(list(masks)))


def box(rle: Rle) -> np.ndarray:
    """Returns the box around a mask, `[4]` as left, top, right, bottom."""
    left, top, width, height = codec.to_bbox(rle)
    return np.array([left, top, left + width, top + height], float)


def corners(mask: Rle) -> np.ndarray:
    """Returns corners of pixels, `[N, 2]` as x, y, whose convex hull is that of the mask."""
    height, changes = mask["size"][0], runs(mask["counts"]).cumsum()
    firsts, lasts = changes[:-1:2], changes[1::2] - 1
    # A run may go on into the next columns, and then touches the foot and the head of some.
    head, foot = (firsts // height + 1) * height, lasts // height * height - 1
    inner = (pixel.clip(firsts, lasts) for pixel in (head - 1, head, foot, foot + 1))
    pixels = np.stack(np.divmod(np.concatenate([firsts, lasts, *inner]), height), axis=-1)
    return (pixels[:, None] + [(0, 0), (1, 0), (0, 1), (1, 1)]).reshape(-1, 2).astype(float)


def from_polygons(polygons: Sequence[Sequence[float]], size: tuple[int, int]) -> Rle:
    """Fills polygons, each x1, y1, x2, y2 and so on, as COCO's tools do, into one mask."""
    if not polygons:
        return from_runs([size[0] * size[1]], size)
    parts = [codec.fr_poly(polygon, *size) for polygon in polygons]
    return union(parts) if len(parts) > 1 else _as_text(parts[0])


def union(masks: Sequence[Rle]) -> Rle:
    return _as_text(codec.merge(list(masks)))


def difference(mask: Rle, other: Rle) -> Rle:
    """Returns the pixels of `mask` that are not in `other`."""
    lengths = runs(other["counts"]).tolist()
    outside = from_runs([0, *lengths] if lengths[0] else lengths[1:], other["size"])
    return _as_text(codec.merge([mask, outside], intersect=True))


def iou(first: Rle, second: Rle) -> float:
    """Returns the masks' intersection over their union, or 1 if both are empty."""
    either = area(union([first, second]))
    return (area(first) + area(second)) / either - 1 if either else 1.0


def from_runs(lengths: Sequence[int], size: Sequence[int]) -> Rle:
    """Encodes the lengths of alternating runs of 0 and 1, down each column in turn."""
    return _as_text(codec.frPyObjects({"size": list(size), "counts": list(lengths)}, *size))


def runs(counts: str) -> np.ndarray:
    """Decodes run lengths, int64 `[R]`.

    COCO writes 5 bits to a character, and from the fourth run on it writes differences.
    """
    codes = np.frombuffer(counts.encode("ascii", "replace"), np.uint8).astype(np.int64) - 48
    if not len(ends := np.flatnonzero(codes & 0x20 == 0)):
        return ends
    starts = np.concatenate([[0], ends[:-1] + 1])
    digits = codes[: ends[-1] + 1] & 0x1F
    digits[ends] -= digits[ends] << 1 & 0x20  # The last digit has the sign.
    places = np.arange(len(digits)) - np.repeat(starts, ends + 1 - starts)
    lengths = np.add.reduceat(digits << 5 * places, starts)
    for first in 1, 2:
        np.cumsum(lengths[first::2], out=lengths[first::2])
    return lengths


def paste(mask: np.ndarray, box: np.ndarray, size: tuple[int, int]) -> Rle:
    """Stretches probabilities `[M, M]` over `box` in an image of `size`, and cuts them at 0.5."""
    left, top, right, bottom = box
    rows, row_weights = _stretch(top, bottom, size[0], len(mask))
    columns, column_weights = _stretch(left, right, size[1], len(mask))
    by_column = column_weights @ mask.T @ row_weights.T >= 0.5
    return place(by_column.T, rows.start, columns.start, size)


def place(window: np.ndarray, top: int, left: int, size: Sequence[int]) -> Rle:
    """Encodes a boolean `[h, w]` window at (`top`, `left`) in an otherwise empty mask of `size`.

    It finds the runs within that alone, so a huge image costs nothing. Encoding the whole image
    takes half as long at 480x640, but 3.7 times as long at 3000x4000.
    """
    differs = np.diff(window.T, axis=1, prepend=False, append=False)
    column, row = np.divmod(np.flatnonzero(differs), differs.shape[1])
    changes = (left + column) * size[0] + top + row
    # A run that goes on from the foot of one column to the head of the next has not ended.
    changes, times = np.unique(changes, return_counts=True)
    total = size[0] * size[1]
    changes = changes[(times == 1) & (changes < total)]
    return from_runs(np.diff(changes, prepend=0, append=total).tolist(), size)


def _stretch(start: float, end: float, limit: int, cells: int) -> tuple[range, np.ndarray]:
    """Returns the pixels that an extent touches, and their bilinear weights on its cells."""
    pixels = range(max(int(start), 0), min(int(np.ceil(end)), limit))
    points = (np.array(pixels) + 0.5 - start) / max(end - start, 1e-6) * cells
    return pixels, np.maximum(1 - np.abs(points[:, None] - np.arange(0.5, cells)), 0, dtype="f4")


def _as_text(rle: Any) -> Rle:
    counts = rle["counts"]
    text = counts.decode() if isinstance(counts, bytes) else counts
    return {"size": list(rle["size"]), "counts": text}
