"""Encodes frames as H.264 in an MP4 file that browsers play."""

import math
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from zoo.errors import UserError

_MIN_TICKS = 10_000  # In a second.
_MAX_SIDE = 16_384  # The encoder's limit.


class Mp4Encoder:
    """Writes frames to `path`, each at its own time. `rate` is their usual number in a second."""

    def __init__(self, path: Path, rate: Fraction) -> None:
        rate = rate.limit_denominator(1001) or rate
        path.write_bytes(b"")
        # `faststart` opens the file again by its name. A relative one might look like a URL.
        options = {"movflags": "+faststart"}
        self._container = av.open(str(path.absolute()), "w", "mp4", container_options=options)
        # With B-frames, an MP4 of uneven times states a wrong length, and players cut it short.
        # The default preset takes longer than a light model does.
        self._stream = self._container.add_stream("h264", rate, {"bf": "0", "preset": "veryfast"})
        self._time_base = Fraction(1, rate.numerator * math.ceil(_MIN_TICKS / rate.numerator))
        self._period = int(1 / rate / self._time_base)
        self._pts = -self._period
        self._reformatter, self._name = VideoReformatter(), path.name

        codec = self._stream.codec_context
        codec.time_base = self._stream.time_base = self._time_base
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709

    def append(self, image: np.ndarray, time: float | None) -> None:
        """Adds uint8 RGB `[H, W, 3]` at `time` seconds, or else one period after the last frame."""
        margins = [(0, side % 2) for side in image.shape[:2]]  # The codec needs even sides.
        image, codec = np.pad(image, [*margins, (0, 0)], "edge"), self._stream.codec_context
        if not codec.is_open:
            if max(image.shape) > _MAX_SIDE:
                raise UserError(
                    f"{self._name} cannot be written: a side of its frames is over {_MAX_SIDE:,} "
                    "pixels. Scale the input down."
                )
            codec.height, codec.width = image.shape[:2]
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(image, "rgb24"),
            *(codec.width, codec.height, "yuv420p"),
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        wanted = self._pts + self._period if time is None else round(time / self._time_base)
        frame.pts = self._pts = max(wanted, self._pts + 1, 0)
        frame.time_base = self._time_base
        self._encode(frame)

    def close(self) -> None:
        with self._container:
            if self._stream.codec_context.is_open:
                self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._period  # Only the last counts: the others last until the next.
            self._container.mux(packet)
