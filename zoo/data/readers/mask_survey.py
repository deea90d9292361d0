"""Tells from all the masks of a data set how they encode classes. One mask alone cannot tell."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from zoo import console
from zoo.data import memo
from zoo.data.readers.class_lists import Color
from zoo.data.readers.masks import INDEX, MaskEncoding, colors_of, is_deep, open_mask
from zoo.errors import UserError
from zoo.ops.palette import PALETTE

_log = logging.getLogger(__name__)

_BLACK = (0, 0, 0)
_MOST_COLORS = 1024  # A mask with more is a photograph, or smoothed.
_VOC_IDS = {tuple(color): label for label, color in enumerate(PALETTE.tolist())}
_VOC_VOID = (224, 224, 192)


@dataclasses.dataclass(frozen=True)
class Survey:
    """What readable masks hold: `ids` in one channel, `colors` in three, and `palette` entries."""

    ids: set[int]
    colors: set[Color]
    palette: set[tuple[int, Color]]

    @classmethod
    def of(cls, paths: Sequence[Path]) -> "Survey":
        ids, colors, palette = memo.remembered(["masks", memo.stamp(paths)], lambda: _scan(paths))
        return cls(set(ids), set(map(tuple, colors)), {(n, tuple(rgb)) for n, rgb in palette})

    def encoding(self, listed: Sequence[Color] | None, ignore_label: int) -> MaskEncoding:
        """`listed` are the classes' colours, if a file gives them."""
        shown = self.colors | {color for _, color in self.palette}
        # A tool that shrinks PNGs gives each file a palette of its own.
        palettes_differ = len(self.palette) > len(dict(self.palette))
        if listed and (palettes_differ or any(len(set(each)) > 1 for each in self.colors)):
            return by_colors(listed, ignore_label)
        values = set() if palettes_differ else self.ids
        marks = (shown if palettes_differ else self.colors) - {_BLACK}
        levels = {*values, *map(max, marks)} - {0}
        if levels in ({255}, {2**16 - 1}) and len(marks) < 2 and self._bright_is_set():
            _log.info(
                "The masks hold only 0 and %d, which are read as the classes 0 and 1.", *levels
            )
            return MaskEncoding("binary")
        if listed and marks and marks <= set(listed):
            return by_colors(listed, ignore_label)
        if marks and marks <= _VOC_IDS.keys():
            _log.info("The masks are in Pascal VOC's colours.")
            ids = {each: _VOC_IDS[each] for each in shown & _VOC_IDS.keys()}
            return MaskEncoding("colors", tuple((ids | {_VOC_VOID: ignore_label}).items()))
        if palettes_differ and self._indices_move():
            raise UserError(
                "The masks' palettes give one colour different indices, so these are no class "
                "ids. List each class's colour in data.colors."
            )
        return INDEX

    def labels(self, encoding: MaskEncoding) -> set[int]:
        """The class ids that the masks have when they are read so."""
        if encoding.kind == "index":
            plain = {r for r, g, b in self.colors if g == b and g in (0, r)}
            return self.ids | plain
        return {0, 1} if encoding.kind == "binary" else {label for _, label in encoding.colors}

    def _bright_is_set(self) -> bool:
        return all(max(color) > 127 for index, color in self.palette if index == 255)

    def _indices_move(self) -> bool:
        return len(self.palette) > len({color for _, color in self.palette})


def by_colors(colors: Sequence[Color], ignore_label: int) -> MaskEncoding:
    """The colours of the classes 0, 1 and so on. VOC's void is ignored, unless it is among them."""
    ids = {color: label for label, color in enumerate(colors)}
    if len(ids) < len(colors):
        raise UserError(f"Two classes have the same colour: {list(colors)}. Give each its own.")
    return MaskEncoding("colors", tuple(({_VOC_VOID: ignore_label} | ids).items()))


def _scan(paths: Sequence[Path]) -> list[list[Any]]:
    found: tuple[set[Any], ...] = set(), set(), set()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for each in console.track(pool.map(_contents, paths), "Reading the masks", len(paths)):
            for whole, own in zip(found, each, strict=False):
                whole.update(own)
    return [sorted(each) for each in found]


def _contents(path: Path) -> tuple[list[Any], ...]:
    """Nothing for a file that cannot be read, which the data check reports."""
    with contextlib.suppress(UserError), open_mask(path) as picture:
        if picture.format == "JPEG" or picture.mode == "F":
            return ()
        if len(picture.getbands()) > 1:
            counts = Image.fromarray(colors_of(picture)).getcolors(_MOST_COLORS) or []
            return [], [color for _, color in counts]
        if is_deep(picture) or picture.mode == "1":
            return (np.unique(np.asarray(picture, np.int32)).tolist(),)
        ids: list[Any] = [value for _, value in picture.getcolors() or []]
        table = picture.getpalette() or []
        return ids, [], [(n, tuple(table[3 * n : 3 * n + 3])) for n in ids if 3 * n < len(table)]
    return ()
