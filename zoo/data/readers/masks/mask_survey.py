"""Tells from all the masks of a data set how they encode classes. One mask alone cannot tell."""

import collections
import contextlib
import dataclasses
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
from PIL import Image

from zoo import console
from zoo.data import memo
from zoo.data.palette import PALETTE
from zoo.data.readers.classes.class_lists import Color
from zoo.data.readers.masks.decoder import (
    INDEX,
    MaskEncoding,
    colors_of,
    is_deep,
    no_data_of,
    open_mask,
    read_mask,
)
from zoo.errors import UserError

_log = logging.getLogger(__name__)

_BLACK = (0, 0, 0)
_CHANNELS = "red", "green", "blue"
_VOC_CLASSES = 21
_MAX_LISTED = 40
_MAX_COLORS = 1024  # A mask with more is a photograph, or smoothed.
_MAX_VOID = 3  # Times the pixels of the classes from 1. In Pascal VOC it is a quarter.
_VOC_IDS = {tuple(color): label for label, color in enumerate(PALETTE.tolist())}
_VOC_VOID = (224, 224, 192)


@dataclasses.dataclass(frozen=True)
class Survey:
    """Summarises the values in all readable masks.

    Attributes:
        pixels: By the id that they have when read as "index".
        greys: The values of the masks in one channel, `colors` those in three, and `palette` the
            indices with their colours.
    """

    pixels: dict[int, int]
    greys: set[int]
    colors: set[Color]
    palette: set[tuple[int, Color]]

    @classmethod
    def of(cls, paths: Sequence[Path]) -> "Survey":
        rows = memo.cached_json(["masks", memo.fingerprint(paths)], lambda: _scan(paths))
        entries = [(value, rgb and tuple(rgb), count) for value, rgb, count in rows]
        pixels: collections.Counter[int] = collections.Counter()
        for value, rgb, count in entries:
            if value is not None or (rgb[1] == rgb[2] and rgb[1] in (0, rgb[0])):
                pixels[rgb[0] if value is None else value] += count
        return cls(
            dict(pixels),
            {value for value, rgb, _ in entries if rgb is None},
            {rgb for value, rgb, _ in entries if value is None},
            {(value, rgb) for value, rgb, _ in entries if None not in (value, rgb)},
        )

    def encoding(
        self, listed: Sequence[Color] | None, ignore_label: int, class_count: int
    ) -> MaskEncoding:
        """Infers the encoding. `listed` are the classes' colours, if a file gives them."""
        tinted = self.colors | {color for _, color in self.palette}
        shown = tinted | {(grey, grey, grey) for grey in self.greys}
        is_colored = any(len(set(color)) > 1 for color in self.colors)
        if listed and (is_colored or shown <= {*listed, _VOC_VOID}):
            return by_colors(listed, ignore_label)

        # A tool that shrinks PNGs gives each file a palette of its own. Then only colours count.
        palettes_differ = len(self.palette) > len(dict(self.palette))
        marks = (tinted if palettes_differ else self.colors) - {_BLACK}
        indices = set() if palettes_differ else dict(self.palette).keys()
        levels = {*self.greys, *indices, *map(max, marks)} - {0}
        is_bright = all(max(color) > 127 for index, color in self.palette if index == 255)
        if levels in ({255}, {2**16 - 1}) and len(marks) < 2 and is_bright:
            _log.info(
                "The masks hold only 0 and %d, which are read as the classes 0 and 1.", *levels
            )
            return MaskEncoding("binary")
        # Nearly any colour of multiples of 64 is somewhere in VOC's palette, as CamVid's are.
        highest = max(class_count - 1, _VOC_CLASSES - 1, 2 * len(marks))
        if marks and all(_VOC_IDS.get(color, 256) <= highest for color in marks - {_VOC_VOID}):
            _log.info("The masks are in Pascal VOC's colours.")
            ids = {color: _VOC_IDS[color] for color in shown & _VOC_IDS.keys()}
            return MaskEncoding("colors", tuple((ids | {_VOC_VOID: ignore_label}).items()))
        if palettes_differ:
            raise UserError(
                "The masks' palettes give one index different colours. If the colours are the "
                "classes, list them in data.colors; if the indices are, --set "
                "data.mask_format=index."
            )
        for channel in 1, 2:  # Red is read as an index.
            ids = {color: color[channel] for color in shown if sum(color) == color[channel]}
            if is_colored and len(ids) == len(shown) and max({*ids.values()} - {255}) < 128:
                _log.info("The masks' class ids are in their %s channel.", _CHANNELS[channel])
                return MaskEncoding("colors", tuple(ids.items()))
        has_ids = self.greys or self.palette  # Then the check names each mask that has colours.
        if not has_ids and any(c[1] != c[2] or c[1] not in (0, c[0]) for c in self.colors):
            raise _unknown_colors(sorted(shown))
        marked = sum(count for value, count in self.pixels.items() if value not in (0, 255))
        if ignore_label == 255 and marked and self.pixels.get(255, 0) > _MAX_VOID * marked:
            raise UserError(
                "Apart from 0, the masks hold mostly 255, which would be ignored. If it marks your "
                "objects, --set data.mask_format=binary; if it is void, data.mask_format=index."
            )
        return INDEX

    def labels(self, encoding: MaskEncoding) -> set[int]:
        """Returns the class ids that the masks have under `encoding`."""
        if encoding.kind == "index":
            return set(self.pixels)
        return {label for _, label in encoding.colors} or {0, 1}


def by_colors(colors: Sequence[Color], ignore_label: int) -> MaskEncoding:
    """Gives `colors` the ids 0, 1 and so on. VOC's void is ignored, unless it is among them."""
    ids = {color: label for label, color in enumerate(colors)}
    if len(ids) < len(colors):
        raise UserError(f"Two classes have the same colour: {list(colors)}. Give each its own.")
    return MaskEncoding("colors", tuple(({_VOC_VOID: ignore_label} | ids).items()))


def _unknown_colors(colors: Sequence[Color]) -> UserError:
    head = f"The masks hold {len(colors)} colours, and nothing says which class each is."
    if len(colors) > _MAX_LISTED:
        return UserError(f"{head} Export them without smoothing, or as class ids.")
    return UserError(
        f"{head} Give them in the order of the classes, as with "
        f"--set 'data.colors={[list(color) for color in colors]}', or in labelmap.txt."
    )


def look_like_instances(paths: Sequence[Path]) -> bool:
    """Tells whether the masks number objects: from 1 without a gap, each in one piece."""
    counts = set()
    for path in paths[:: len(paths) // 30 + 1]:
        try:
            mask = read_mask(path)
        except UserError:
            continue
        numbers = np.setdiff1d(mask, (0, 255))
        if len(numbers) != numbers.max(initial=0):
            return False
        pieces = sum(
            scipy.ndimage.label(mask == number, np.ones((3, 3)))[1] for number in numbers[:20]
        )
        if pieces > 1.5 * len(numbers[:20]) + 1:  # One object may hide the middle of another.
            return False
        counts.add(len(numbers))
    return len(counts - {0}) > 2


def _scan(paths: Sequence[Path]) -> list[list[Any]]:
    """Returns rows of a stored value, a colour (either may be None) and their pixel count."""
    pixels: collections.Counter[Any] = collections.Counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for contents in console.track(pool.map(_contents, paths), "Reading the masks", len(paths)):
            pixels.update(contents)
    return [[*key, count] for key, count in pixels.items()]


def _contents(path: Path) -> dict[Any, int]:
    """Counts pixels by value and colour. The data check reports a file that cannot be read."""
    with contextlib.suppress(UserError), open_mask(path) as picture:
        if picture.format == "JPEG" or picture.mode == "F":
            return {}
        if len(picture.getbands()) > 1:
            counts = Image.fromarray(colors_of(picture)).getcolors(_MAX_COLORS) or []
            return {(None, color): count for count, color in counts}
        if is_deep(picture) or picture.mode == "1":
            values, sizes = np.unique(np.asarray(picture, np.int32), return_counts=True)
            pairs = zip(values.tolist(), sizes.tolist(), strict=True)
            return {(value, None): size for value, size in pairs if value != no_data_of(picture)}
        table = picture.getpalette() or []
        used: list[Any] = picture.getcolors() or []
        return {(n, tuple(table[3 * n : 3 * n + 3]) or None): count for count, n in used}
    return {}
