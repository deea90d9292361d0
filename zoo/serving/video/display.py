"""Turns decoded frames into the pictures that a player shows, with FFmpeg's filters."""

import itertools
import math
import struct
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.filter import Graph
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorPrimaries, ColorTrc

from zoo import limits
from zoo.serving.video import tone_mapping
from zoo.serving.video.decoding import TIME_BASE, Decoded

Filter = tuple[str, dict[str, object]]

# The matrices between YUV and RGB that `scale` has, by their numbers in ITU-T H.273.
_BT709, _BT601, _BT2020 = 1, 6, 9
_MATRICES = _BT709, 4, 5, _BT601, 7, _BT2020
_QUARTER_TURNS: dict[int, list[Filter]] = {
    0: [],
    90: [("transpose", {"dir": "clock"})],
    180: [("hflip", {}), ("vflip", {})],
    270: [("transpose", {"dir": "cclock"})],
}


class _Format(NamedTuple):
    """Holds all that decides how a frame is shown. Any of it may change within a video."""

    width: int
    height: int
    pixel_aspect: float
    pixel_format: str
    is_interlaced: bool
    matrix: int
    range: int
    transfer: int
    primaries: int
    is_mirrored: bool
    degrees: int

    @classmethod
    def of(cls, decoded: Decoded) -> "_Format":
        frame = decoded.frame
        return cls(
            *(frame.width, frame.height, decoded.pixel_aspect),
            *(frame.format.name, frame.interlaced_frame),
            *(_matrix(frame), frame.color_range, frame.color_trc, _primaries(frame)),
            *_orientation(frame),
        )

    def turned(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self.degrees % 180 == 90 else (width, height)

    @property
    def shown_size(self) -> tuple[int, int]:
        """The width and height of the upright picture, in square pixels."""
        return self.turned(max(round(self.width * self.pixel_aspect), 1), self.height)


def pictures(frames: Iterable[Decoded], source: Path) -> Iterator[tuple[np.ndarray, float]]:
    """Yields each frame as uint8 RGB `[H, W, 3]`, with its time in seconds.

    All have the size of the first. As in a player's window, a frame of another size is scaled to
    fit, between black bars if its shape differs.
    """
    window = None
    for format, run in itertools.groupby(frames, _Format.of):
        if math.prod(window := window or format.shown_size) > limits.PIXELS:
            raise limits.too_many_pixels(f"A frame of {source}, stretched as its header asks,")
        graph = _graph(format, window)
        for frame, _ in run:
            # `scale` goes by a frame's own tags, and refuses some that it has no use for.
            frame.colorspace = format.matrix
            frame.color_trc, frame.color_primaries = (
                ColorTrc.UNSPECIFIED,
                ColorPrimaries.UNSPECIFIED,
            )
            yield from _filtered(graph, frame)
        yield from _filtered(graph, None)


def _filtered(graph: Graph, frame: av.VideoFrame | None) -> Iterator[tuple[np.ndarray, float]]:
    """Yields the pictures that are ready after one more frame. None ends the input."""
    graph.vpush(frame)
    while True:
        try:
            picture = graph.vpull()
        except (av.BlockingIOError, av.EOFError):
            return
        yield np.ascontiguousarray(picture.to_ndarray()), picture.time


def _graph(format: _Format, window: tuple[int, int]) -> Graph:
    graph = Graph()
    with tempfile.TemporaryDirectory() as folder:
        nodes = [
            graph.add(name, **{key: str(value) for key, value in options.items()})
            for name, options in _filters(format, window, Path(folder))
        ]
        graph.link_nodes(*nodes).configure()
    return graph


def _filters(format: _Format, window: tuple[int, int], folder: Path) -> Iterator[Filter]:
    """Yields the filters in order, with their options. One may need a file in `folder`."""
    stored = {"width": format.width, "height": format.height, "pix_fmt": format.pixel_format}
    colors = {"colorspace": format.matrix, "range": format.range}
    yield "buffer", {**stored, **colors, "time_base": TIME_BASE}
    if format.pixel_format == "rgb24":
        yield "copy", {}  # Else the caller would get the decoder's own memory.
    if format.is_interlaced:
        yield "bwdif", {"mode": "send_frame"}

    zoom = min(np.divide(window, format.shown_size))
    fitted = tuple(max(round(side * zoom), 1) for side in format.shown_size)
    width, height = format.turned(*fitted)
    yield "scale", {"width": width, "height": height}
    if tone_mapping.is_needed(format.transfer, format.primaries):
        table = folder / "to_sdr.cube"
        table.write_text(tone_mapping.cube(format.transfer, format.primaries), "ascii")
        yield "format", {"pix_fmts": "gbrp16le"}
        yield "lut3d", {"file": table}
        yield "lutrgb", dict.fromkeys("rgb", f"gammaval(1/{tone_mapping.GAMMA})")
    yield "format", {"pix_fmts": "rgb24"}

    if format.is_mirrored:
        yield "vflip", {}
    slanted: Filter = "rotate", {"angle": math.radians(format.degrees)}
    yield from _QUARTER_TURNS.get(format.degrees, [slanted])
    if fitted != window:
        yield "pad", {"width": window[0], "height": window[1], "x": -1, "y": -1}  # Centred.
    yield "buffersink", {}


def _orientation(frame: av.VideoFrame) -> tuple[bool, int]:
    """Returns whether to swap top and bottom, and by how many degrees to turn clockwise then."""
    # `frame.side_data` makes a reference cycle, in which large frames would pile up.
    side_data = SideDataContainer(frame)  # type: ignore[call-arg]
    if (matrix := side_data.get("DISPLAYMATRIX")) is None:
        return False, 0
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    return a * d < b * c, round(math.degrees(math.atan2(b, a))) % 360


def _matrix(frame: av.VideoFrame) -> int:
    """Returns the tagged matrix, or else what players assume: BT.709 for HD, BT.601 below it."""
    if frame.colorspace in _MATRICES or frame.format.is_rgb:
        return frame.colorspace
    if _primaries(frame) == ColorPrimaries.BT2020:
        return _BT2020
    return _BT709 if frame.width >= 1280 or frame.height > 576 else _BT601


def _primaries(frame: av.VideoFrame) -> int:
    is_untagged = frame.color_primaries == ColorPrimaries.UNSPECIFIED
    if is_untagged and tone_mapping.is_hdr(frame.color_trc):
        return ColorPrimaries.BT2020
    return frame.color_primaries
