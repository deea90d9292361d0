"""Reads and writes video files, a frame at a time."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any, Protocol

import av
import numpy as np

from zoo import limits
from zoo.data.readers.images.decoder import damaged_file
from zoo.serving.results.base import Input
from zoo.serving.video import decoding, display
from zoo.serving.video.encoding import Mp4Encoder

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


class Append(Protocol):
    def __call__(self, frame: np.ndarray, time: float | None = None) -> None:
        """Adds uint8 RGB `[H, W, 3]` at `time` seconds, or else as the next frame at the rate."""


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def frame_count(path: Path) -> int | None:
    """Returns the number of frames, if the file states it."""
    with _opened(path) as stream:
        return stream.frames or None


def frame_rate(path: Path) -> Fraction:
    with _opened(path) as stream:
        return _rate(stream)


def duration(path: Path) -> float:
    """Returns the length in seconds. If the file does not state it, its frames are counted."""
    with _opened(path) as stream:
        video = stream.container
        assert isinstance(video, av.container.InputContainer)
        if video.duration:
            return video.duration / av.time_base
        return float(sum(1 for _ in video.demux(stream)) / _rate(stream))


def read_inputs(path: Path) -> Iterator[Input]:
    """Yields the frames as a player shows them, with their numbers and times from 0."""
    with _opened(path) as stream:
        frames = decoding.decoded_frames(stream, _rate(stream), path)
        for number, (image, time) in enumerate(display.pictures(frames, path)):
            yield Input(image, path, number, time=time)


@contextlib.contextmanager
def writing(path: Path, rate: Fraction) -> Iterator[Append]:
    """Yields a function that appends a frame to an MP4 file that browsers play.

    However the block ends, the file is a whole video of the frames so far.
    """
    # Ctrl-C reaches only the main thread, so it cannot part a packet from those that refer to it.
    with contextlib.closing(Mp4Encoder(path, rate)) as encoder, ThreadPoolExecutor(1) as thread:

        def append(frame: np.ndarray, time: float | None = None) -> None:
            thread.submit(encoder.append, frame, time).result()

        yield append


def _rate(stream: av.VideoStream) -> Fraction:
    return decoding.as_fraction(stream.average_rate or stream.guessed_rate) or USUAL_RATE


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[av.VideoStream]:
    """Yields the stream that a player would choose, and so not a cover picture."""
    options = _OWN_CONTENT_ONLY | decoding.size_limit()  # Opening decodes the first frames.
    try:
        with path.open("rb") as file, av.open(file, "r", options=options, **_ANY_METADATA) as video:
            if not isinstance(stream := video.streams.best("video"), av.VideoStream):
                raise damaged_file(path, "it holds no video")
            if stream.codec_context is None:
                raise damaged_file(path, "its codec is unknown")
            if stream.width * stream.height > limits.PIXELS:
                raise limits.too_many_pixels(f"A frame of {path}")
            yield stream
    except av.FFmpegError as error:
        raise damaged_file(path, "it is not a whole video") from error
    except OSError as error:
        raise damaged_file(path, error.strerror) from error
