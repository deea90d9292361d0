"""Tints the regions of a label map, and outlines its instances.

It works on a band of rows at a time, so its memory does not grow with the image or the classes.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

_PIXELS_AT_ONCE = 2**19
_REGION_OPACITY, _INSTANCE_OPACITY = 0.45, 0.6
_OUTLINE_WHITENESS = 0.65
_VOID = 255, 255, 255


def line_width(pixels: np.ndarray) -> int:
    """Returns the width of a box's lines on a picture `[H, W, 3]`."""
    return max(round(max(pixels.shape[:2]) / 260), 1)


def packed(pixels: np.ndarray) -> np.ndarray:
    """Views uint8 `[..., 3]` as `[...]` whole pixels, which are copied many times faster."""
    return pixels.view("V3")[..., 0]


def bands(pixels: np.ndarray) -> Iterator[slice]:
    """Splits the rows of `[H, W, ...]` into bands that are small enough to work on."""
    height, width = pixels.shape[:2]
    step = max(_PIXELS_AT_ONCE // width, 1)
    return (slice(top, min(top + step, height)) for top in range(0, height, step))


def tint(
    pixels: np.ndarray,
    labels: np.ndarray,
    colors: np.ndarray,
    instances: np.ndarray | None = None,
    *,
    instances_only: bool = False,
) -> None:
    """Tints a picture in place. It turns grey under the tint, so that only a class gives colour.

    Args:
        pixels: Contiguous uint8 `[H, W, 3]`.
        labels: `[H, W]` rows of `colors`. Any other value is void, and is drawn pale.
        colors: uint8 `[K, 3]`.
        instances: `[H, W]`, 0 outside the objects. Each object is tinted more and is outlined,
            which parts it from a neighbour of its own class.
        instances_only: Whether the pixels outside the objects stay as they are.
    """
    void, table = len(colors), _rgba_table(colors)
    outline_width = max(line_width(pixels) // 2, 1)
    for rows in bands(pixels):
        band = packed(pixels[rows])
        where: Any = ...
        if instances is not None:
            is_object, is_outline = _objects(labels, instances, rows, outline_width)
            where = is_object if instances_only else where
        index = labels[rows][where].astype(np.intp)
        if not index.size:
            continue
        # Seen without its sign, a negative label is too large as well.
        np.minimum(index.view(np.uintp), void, out=index.view(np.uintp))
        if instances is not None:
            index *= 3
            index += is_object[where].view(np.uint8) + is_outline[where].view(np.uint8)
        rgba = (table[:, 0] if instances is None else table.ravel()).take(index)
        band[where] = _blend(band[where], rgba)


def _rgba_table(colors: np.ndarray) -> np.ndarray:
    """Packs the RGBA of each class's region, object and outline, and last void's: `[K + 1, 3]`."""
    table = np.empty((len(colors) + 1, 3, 4), np.uint8)
    table[:-1, :, :3] = colors[:, None]
    table[:-1, 2, :3] = colors + (255 - colors) * _OUTLINE_WHITENESS
    table[:, :, 3] = [255 * opacity for opacity in (_REGION_OPACITY, _INSTANCE_OPACITY, 1)]
    table[-1] = *_VOID, 255 * _REGION_OPACITY
    return table.view(np.uint32)[..., 0]


def _objects(
    labels: np.ndarray, instances: np.ndarray, rows: slice, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns which pixels of those `rows` are in an object, and which are in its outline."""
    top = max(rows.start - width, 0)
    with_margin = slice(top, rows.stop + width)
    numbers = np.ascontiguousarray(instances[with_margin])
    is_edge = np.zeros(numbers.shape, bool)
    for values in [numbers] if labels is instances else [numbers, labels[with_margin]]:
        for before, after in (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]):
            differs = values[before] != values[after]
            is_edge[before] |= differs
            is_edge[after] |= differs
    for _ in range(width - 1):
        is_edge[1:] |= is_edge[:-1]
        is_edge[:-1] |= is_edge[1:]
        is_edge[:, 1:] |= is_edge[:, :-1]
        is_edge[:, :-1] |= is_edge[:, 1:]
    own = slice(rows.start - top, rows.stop - top)
    is_object = numbers[own] > 0
    return is_object, is_object & is_edge[own]


def _blend(pixels: np.ndarray, rgba: np.ndarray) -> np.ndarray:
    """Lays packed RGBA over the grey of packed RGB `pixels`, which have the same shape."""
    size = pixels.size, 1
    grey = Image.frombytes("RGB", size, pixels.tobytes()).convert("L").convert("RGB")
    layer = Image.frombytes("RGBA", size, rgba.tobytes())
    grey.paste(layer, mask=layer)
    return np.frombuffer(grey.tobytes(), "V3").reshape(pixels.shape)
