"""Reads a camera or a network stream, and gives whoever is slower only the newest frame."""

import contextlib
import itertools
import logging
import sys
import threading
import time
from collections.abc import Generator, Iterator
from pathlib import Path

import av
from av.container import InputContainer

from zoo.config.streams import Stream
from zoo.errors import UserError
from zoo.serving.results.base import Input
from zoo.serving.video import decoding, display

_log = logging.getLogger(__name__)

_OPEN_SECONDS, _READ_SECONDS = 10, 5
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0  # Seconds between two tries to connect again.
_POLL_SECONDS = 0.1
_NETWORK_OPTIONS = {
    "rtsp_transport": "tcp",  # Over UDP, a busy machine loses packets and the picture smears.
    "protocol_whitelist": "rtsp,rtsps,rtp,tcp,tls",
    "allowed_media_types": "video",
    "analyzeduration": "500000",  # Microseconds. The frames read meanwhile would all be late.
}


class LiveReader:
    """Decodes a stream in a thread of its own. Iterating yields the newest frame each time.

    A frame's number counts the dropped frames too, and its time is that of its arrival. After a
    break, the reader connects again until it is stopped.

    Attributes:
        received: The number of frames that have been decoded so far.
    """

    def __init__(self, stream: Stream) -> None:
        self.stream, self.received = stream, 0
        self._is_stopped = False
        self._changed = threading.Condition()
        self._newest: tuple[int, decoding.Decoded] | None = None
        self._failure: Exception | None = None

    def stop(self) -> None:
        """Ends the iteration. It takes no lock, so a signal handler may call it."""
        self._is_stopped = True

    def __iter__(self) -> Generator[Input, None, None]:
        thread = threading.Thread(target=self._read, daemon=True)
        thread.start()
        source, numbers = Path(self.stream.name), dict[int | None, int]()

        def frames() -> Iterator[decoding.Decoded]:
            while newest := self._take():
                numbers[newest[1].frame.pts] = newest[0]
                yield newest[1]

        try:
            for image, seconds in display.pictures(frames(), source):
                number = numbers.pop(next(iter(numbers)))  # Deinterlacing holds a frame back.
                yield Input(image, source, number, time=seconds, is_live=True)
        finally:
            self.stop()
            thread.join(_READ_SECONDS + 1)

    def _take(self) -> tuple[int, decoding.Decoded] | None:
        with self._changed:
            while not (self._newest or self._failure or self._is_stopped):
                self._changed.wait(_POLL_SECONDS)
            if self._failure:
                raise self._failure
            newest, self._newest = self._newest, None
        return None if self._is_stopped else newest

    def _read(self) -> None:
        try:
            self._read_across_breaks()
        except Exception as error:  # The thread that waits for frames raises it.
            self._failure = error

    def _read_across_breaks(self) -> None:
        began, pause, is_broken = None, _FIRST_PAUSE, False
        while not self._is_stopped:
            cause = "it has ended"
            try:
                with _opened(self.stream) as container:
                    for decoded in _decoded(container):
                        if is_broken:
                            _log.info("%s is back.", self.stream)
                        began, pause, is_broken = began or time.monotonic(), _FIRST_PAUSE, False
                        self._offer(decoded, time.monotonic() - began)
                        if self._is_stopped:
                            return
            except av.FFmpegError as error:  # Its own text has the whole address.
                is_late = isinstance(error, av.ExitError)
                cause = "it does not answer" if is_late else str(error.strerror)
            if began is None:
                raise UserError(f"No frame came from {self.stream} ({cause}). {self._advice()}")
            if not is_broken:
                _log.warning("Lost %s (%s). Connecting again.", self.stream, cause)
            is_broken, until = True, time.monotonic() + pause
            while time.monotonic() < until and not self._is_stopped:
                time.sleep(_POLL_SECONDS)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _offer(self, decoded: decoding.Decoded, seconds: float) -> None:
        frame = decoded.frame
        frame.pts, frame.time_base = round(seconds / decoding.TIME_BASE), decoding.TIME_BASE
        with self._changed:
            self._newest = self.received, decoded
            self.received += 1
            self._changed.notify()

    def _advice(self) -> str:
        if isinstance(self.stream.address, int):
            return "Check its number, and that no other program is using it."
        return "Check that the camera is on, and check the address, user name and password."


def _opened(stream: Stream) -> InputContainer:
    options, timeout = decoding.size_limit(), (_OPEN_SECONDS, _READ_SECONDS)
    if isinstance(stream.address, str):
        scheme, _, rest = stream.address.partition(":")
        address, format = f"{scheme.lower()}:{rest}", "rtsp"
        options |= _NETWORK_OPTIONS
    elif sys.platform == "darwin":
        address, format = f"{stream.address}:none", "avfoundation"
        options["framerate"] = "30"  # Its default is a rate that the built-in cameras lack.
    elif sys.platform == "win32":
        cameras = [e for e in av.enumerate_input_devices("dshow") if "video" in e.media_types]
        if stream.address >= len(cameras):
            raise UserError(f"There is no {stream}. This computer has {len(cameras)}, from 0.")
        address, format = f"video={cameras[stream.address].name}", "dshow"
    else:
        address, format = f"/dev/video{stream.address}", "v4l2"
    return av.open(address, "r", format, options, timeout=timeout)


def _decoded(container: InputContainer) -> Iterator[decoding.Decoded]:
    """Yields the first video's frames, and goes on past damaged packets."""
    for video in itertools.islice(container.streams.video, 1):
        video.codec_context.options = decoding.size_limit()
        for packet in container.demux(video):
            with contextlib.suppress(av.InvalidDataError):
                for frame in packet.decode():
                    yield decoding.Decoded(frame, float(video.sample_aspect_ratio or 1))
