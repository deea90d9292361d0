"""Reads and writes video files, a frame at a time."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from zoo.data.readers.images.decoder import damaged_file
from zoo.serving.results.base import Input

_log = logging.getLogger(__name__)

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".mpg", ".mpeg"),
    *(".ts", ".mts", ".m2ts", ".wmv", ".flv", ".ogv"),
)
USUAL_RATE = Fraction(10)

# A playlist that is named like a video could make FFmpeg open other files, or hosts.
_OWN_CONTENT_ONLY = {
    "protocol_whitelist": "none",
    "format_whitelist": "mov,avi,matroska,mpeg,mpegts,mpegvideo,gif,asf,flv,ogg",
}
_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def frame_count(path: Path) -> int | None:
    """Returns the number of frames, if the file states it."""
    with _opened(path) as container:
        return container.streams.video[0].frames or None


def read_inputs(path: Path) -> Iterator[Input]:
    number = None
    for number, frame in enumerate(read_frames(path)):
        yield Input(frame, path, number)
    if number is None:
        raise damaged_file(path, "it has no frames")


def frame_rate(path: Path) -> Fraction:
    with _opened(path) as container:
        return _rate(container.streams.video[0])


def _rate(stream: Any) -> Fraction:
    rate = stream.average_rate or stream.guessed_rate or USUAL_RATE
    return Fraction(rate.numerator, rate.denominator)  # From 19, PyAV has a class of its own.


def read_frames(path: Path) -> Iterator[np.ndarray]:
    """Yields uint8 RGB `[H, W, 3]`, turned upright as a player would."""
    with _opened(path) as container:
        reached = 0.0
        for frame in container.decode(video=0):
            reached = frame.time or reached
            yield np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)).copy()
        stream = container.streams.video[0]
        by_count = stream.frames / _rate(stream)
        promised = float(by_count or (container.duration or 0) / av.time_base)
        if reached < 0.9 * promised - 1:
            _log.warning("%s has frames for %.1f of its %.1f seconds.", path, reached, promised)


@contextlib.contextmanager
def writing(path: Path, rate: Fraction) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that appends a uint8 RGB frame to an MP4 file that browsers play."""
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", rate.limit_denominator(1001))

        def append(frame: np.ndarray) -> None:
            margins = [(0, side % 2) for side in frame.shape[:2]]  # The codec needs even sides.
            frame = np.pad(frame, [*margins, (0, 0)], "edge")
            if not stream.codec_context.is_open:
                stream.height, stream.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))

        yield append
        container.mux(stream.encode())


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with (
            path.open("rb") as file,
            av.open(file, options=_OWN_CONTENT_ONLY, **_ANY_METADATA) as container,
        ):
            if not container.streams.video:
                raise damaged_file(path, "it holds no video")
            yield container
    except av.FFmpegError as error:
        raise damaged_file(path, "it is not a whole video") from error
    except OSError as error:
        raise damaged_file(path, error.strerror) from error
