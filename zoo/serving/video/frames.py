"""Saves the frames of a video that differ from each other as JPEG files, once."""

import dataclasses
import hashlib
from pathlib import Path

import numpy as np
from PIL import Image

from zoo import __version__, console, files
from zoo.data import memo, thumbnails
from zoo.data.writers.images import safe_parts
from zoo.serving.video import video_files

_MIN_SECONDS = 0.2  # Between two saved frames of one shot.
_CUT = 0.6  # The share of a picture that changes when another shot begins.


@dataclasses.dataclass(frozen=True)
class Frames:
    """The N frames of a video that were looked at.

    Attributes:
        times: In seconds, `[N]`.
        thumbnails: `[N, 32, 32]`.
        paths: The files of those that were saved, by their index among the N.
    """

    times: np.ndarray
    thumbnails: np.ndarray
    paths: dict[int, Path]


def extract_frames(video: Path, interval: float) -> Frames:
    """Looks at a frame every `interval` seconds, and saves those that show something new."""
    key = ascii((__version__, memo.fingerprint([video]), interval))
    folder = files.cache_directory() / "frames" / hashlib.sha256(key.encode()).hexdigest()
    if not (folder / "frames.npz").is_file():
        with files.atomic(folder) as draft:
            draft.mkdir()
            _write_frames(video, interval, draft)
    with np.load(folder / "frames.npz") as stored:
        paths = {int(i): folder / name for i, name in enumerate(stored["names"].tolist()) if name}
        return Frames(stored["times"], stored["thumbnails"], paths)


def _write_frames(video: Path, interval: float, folder: Path) -> None:
    # By such names, the data check knows the frames of one video.
    prefix = safe_parts(f"{video.stem}_{video.suffix[1:]}")[0]
    times, small, names, last = list[float](), list[np.ndarray](), list[str](), 0
    frames = video_files.read_inputs(video, interval)
    total = None if interval else video_files.frame_count(video)
    for frame in console.track(frames, f"Reading {video.name}", total):
        times.append(frame.time or 0.0)
        small.append(thumbnails.thumbnail(frame.image))
        needed = _CUT if times[-1] - times[last] < _MIN_SECONDS - 1e-3 else 0
        is_new = not names or thumbnails.change(small[last], small[-1]) > needed
        names.append(f"{prefix}-{frame.frame:06d}.jpg" if is_new else "")
        if is_new:
            files.write_jpeg(folder / names[-1], Image.fromarray(frame.image))
            last = len(names) - 1
    np.savez(folder / "frames.npz", times=times, thumbnails=small, names=names)
