"""Decodes a video's frames, goes on past damaged ones, and gives each a time."""

import collections
import dataclasses
import errno
import logging
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from zoo import limits
from zoo.data.readers.images.decoder import damaged_file
from zoo.errors import counted

_log = logging.getLogger(__name__)

TIME_BASE = Fraction(1, 10**9)
_MAX_READ_FAILURES = 100  # In a row. After these, the rest of the file is given up.
_MAX_JITTER = 1  # Seconds. A timestamp that goes back further begins a new recording.


class Decoded(NamedTuple):
    """Holds a frame as it is stored, and the width of its pixels divided by their height.

    The frame's `pts` is in `TIME_BASE`. It is 0 for the first frame, and rises with each.
    """

    frame: av.VideoFrame
    pixel_aspect: float


@dataclasses.dataclass
class _Tally:
    """Counts what has been read, to tell afterwards whether anything is missing.

    Attributes:
        packets, failures: The video's packets, and those that could not be decoded.
        seconds: How far any stream has come. The sound may go on after the last frame.
        periods: The frames, by how many periods each came after the one before it.
    """

    packets: int = 0
    failures: int = 0
    seconds: float = 0
    periods: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)

    def undecoded(self) -> int:
        """Returns the number of frames that damaged packets have cost."""
        return self.failures and max(self.packets - self.periods.total(), self.failures)

    def in_gaps(self) -> int:
        """Returns the number of frames that would fill the gaps in an otherwise steady rate."""
        is_steady = self.periods[1] >= 0.9 * self.periods.total()
        return sum(n - 1 for n in self.periods.elements() if n > 1) if is_steady else 0


def size_limit() -> dict[str, str]:
    """Returns the options with which a decoder refuses a frame before it allocates any memory."""
    return {"max_pixels": str(limits.PIXELS)}


def decoded_frames(stream: av.VideoStream, rate: Fraction, source: Path) -> Iterator[Decoded]:
    """Yields the frames that can be decoded, and then warns of any that are missing."""
    assert isinstance(stream.container, InputContainer)
    codec, clock, tally = stream.codec_context, _Clock(1 / rate), _Tally()
    aspect = stream.sample_aspect_ratio
    is_from_container = aspect != codec.sample_aspect_ratio  # That overrules the codec's.
    # AVI stores no times for showing, and FFmpeg's guesses are out of order if there are B-frames.
    has_pts = stream.container.format.name != "avi"
    time_base, time = as_fraction(stream.time_base), -1 / rate
    for frame in _frames(stream, tally, source):
        # The codec is a few frames ahead, and so may describe a later size.
        if not is_from_container and (codec.width, codec.height) == (frame.width, frame.height):
            aspect = codec.sample_aspect_ratio
        stamp = frame.pts if has_pts else frame.dts
        before, time = time, clock.time_of(None if stamp is None else stamp * time_base)
        tally.periods[round((time - before) * rate)] += 1
        frame.pts, frame.time_base = round(time / TIME_BASE), TIME_BASE
        yield Decoded(frame, float(aspect or 1))

    if not tally.periods:
        raise damaged_file(source, "it has no frame that can be decoded")
    _warn_of_losses(stream, rate, tally, source)


def as_fraction(rational: Fraction | None) -> Fraction:
    """Converts PyAV's rational numbers, which have a class of their own from version 19."""
    return Fraction(rational.numerator, rational.denominator) if rational else Fraction(0)


def _warn_of_losses(stream: av.VideoStream, rate: Fraction, tally: _Tally, source: Path) -> None:
    assert isinstance(stream.container, InputContainer)
    # Without an index, FFmpeg silently skips what it cannot parse, and only a gap shows that.
    lost, in_gaps = tally.undecoded(), 0 if stream.frames else tally.in_gaps()
    if lost:
        _log.warning("%s: skipped %s because of damage.", source, counted(lost, "frame"))
    if in_gaps > lost:
        _log.warning(
            "%s: its timestamps jump over %s. The recording paused, or a part is missing.",
            source,
            counted(in_gaps - lost, "frame"),
        )
    stated = (stream.container.duration or 0) / av.time_base
    if stream.container.format.name == "avi":  # FFmpeg fits its duration to what is left of it.
        stated = float(stream.frames / rate)
    if tally.seconds < 0.9 * stated - 1:
        _log.warning("%s ends after %.1f of its %.1f seconds.", source, tally.seconds, stated)


def _frames(stream: av.VideoStream, tally: _Tally, source: Path) -> Iterator[av.VideoFrame]:
    codec = stream.codec_context
    codec.options = size_limit()
    for packet in _packets(stream, tally):
        tally.packets += packet is not None and packet.pts is not None and not packet.is_discard
        try:
            yield from codec.decode(packet)
        except av.FFmpegError as error:
            # Some decoders forget the size that they have refused.
            was_refused = error.errno == errno.EINVAL and not codec.width
            if was_refused or codec.width * codec.height > limits.PIXELS:
                raise limits.too_many_pixels(f"A frame of {source}") from None
            tally.failures += 1


def _packets(stream: av.VideoStream, tally: _Tally) -> Iterator[av.Packet | None]:
    """Yields the packets that can be read, and then None, which empties the decoder."""
    assert isinstance(stream.container, InputContainer)
    failures = 0
    while failures < _MAX_READ_FAILURES:
        try:
            for packet in stream.container.demux():
                end = (packet.pts or packet.dts or 0) + (packet.duration or 0)
                tally.seconds = max(tally.seconds, float(end * as_fraction(packet.time_base)))
                if packet.size and packet.stream_index == stream.index:
                    failures = 0
                    yield packet
            break
        except av.InvalidDataError:
            failures += 1
    yield None


class _Clock:
    """Turns timestamps that may be missing, repeat or start again into rising times from 0."""

    def __init__(self, period: Fraction) -> None:
        self._period, self._time = period, -period
        self._first = self._latest = self._offset = Fraction(0)
        self._is_set = False

    def time_of(self, stamp: Fraction | None) -> Fraction:
        """Takes the next frame's timestamp, and returns its time. Both are in seconds."""
        expected = self._time + self._period
        if stamp is not None and (not self._is_set or self._starts_again(stamp)):
            self._first, self._offset, self._is_set = stamp, expected - stamp, True
        if stamp is None or stamp == self._first:
            self._time = expected
        elif stamp + self._offset > self._time:
            self._time = stamp + self._offset
        else:
            self._time += self._period / 2  # So that the timestamps catch up.
        self._latest = self._latest if stamp is None else stamp
        return self._time

    def _starts_again(self, stamp: Fraction) -> bool:
        return stamp <= self._first < self._latest or stamp < self._latest - _MAX_JITTER
