"""Saves the frames of a video that differ from each other as JPEG files, once."""

import dataclasses
from pathlib import Path

import numpy as np
from PIL import Image

from zoo import console, files
from zoo.data import memo, thumbnails
from zoo.data.writers.images import safe_parts
from zoo.serving.video import video_files

_MIN_SECONDS = 0.2  # Between two saved frames of one shot.
_CUT = 0.6  # The share of a picture that changes when another shot begins.


@dataclasses.dataclass(frozen=True)
class Frames:
    """The N frames of a video.

    Attributes:
        times: In seconds, `[N]`.
        thumbnails: `[N, 32, 32, 3]`, read from the disk as they are needed.
        paths: The files of those that were saved, by their numbers.
    """

    times: np.ndarray
    thumbnails: np.ndarray
    paths: dict[int, Path]


def extract_frames(video: Path, interval: float) -> Frames:
    """Saves the frames that show something new, but at most one in `interval` seconds."""
    key = files.cache_key(memo.fingerprint([video]), interval)
    folder = files.cache_directory() / "frames" / key
    if not (folder / "times.npy").is_file():
        with files.atomic(folder) as draft:
            draft.mkdir()
            _write_frames(video, interval, draft)
    small = np.memmap(folder / "thumbnails", mode="r").reshape(thumbnails.SHAPE)
    paths = {int(path.stem.rpartition("-")[2]): path for path in folder.glob("*.jpg")}
    return Frames(np.load(folder / "times.npy"), small, dict(sorted(paths.items())))


def _write_frames(video: Path, interval: float, folder: Path) -> None:
    # By such names, the data check knows the frames of one video.
    prefix = safe_parts(f"{video.stem}_{video.suffix[1:]}")[0]
    frames, total = video_files.read_inputs(video), video_files.frame_count(video)
    times, saved, saved_at = list[float](), None, 0.0
    with (folder / "thumbnails").open("wb") as file:
        for frame in console.track(frames, f"Reading {video.name}", total):
            times.append(frame.time or 0.0)
            file.write((small := thumbnails.thumbnail(frame.image)).tobytes())
            gap = times[-1] - saved_at + 1e-3
            needed = _CUT if gap < _MIN_SECONDS else 0
            if saved is None or (gap >= interval and thumbnails.change(saved, small) > needed):
                picture = Image.fromarray(frame.image)
                files.write_jpeg(folder / f"{prefix}-{frame.frame:06d}.jpg", picture)
                saved, saved_at = small, times[-1]
    np.save(folder / "times.npy", times)
