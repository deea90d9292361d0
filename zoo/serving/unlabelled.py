"""Lists the different pictures in folders and videos that have no labels."""

import contextlib
import errno
import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from zoo import console, remote
from zoo.data import Record, memo, thumbnails
from zoo.data.readers.images.decoder import is_image, is_unreadable_picture
from zoo.data.readers.images.decoding import Decoding
from zoo.data.readers.layout.finding import files_below
from zoo.errors import UserError, counted, first_few
from zoo.serving.video import video_files
from zoo.serving.video.frames import Frames, extract_frames

_log = logging.getLogger(__name__)

_NEAR_SECONDS = 0.5  # A frame so close to a validation frame is as good as a copy.


def list_unlabelled(
    sources: Sequence[Path],
    decoding: Decoding,
    limit: int,
    *,
    labelled: Sequence[Record] = (),
    val: Sequence[Record] = (),
) -> list[Record]:
    """Returns a record for each photo or frame, but only one of those that are nearly the same.

    Args:
        sources: Folders, videos and images.
        limit: The most photos, and the most frames, to look at. They are evenly spread.
        labelled: Images that have labels, and so are left out.
        val: Validation images. They are left out, and so is anything that may be a copy of one.
    """
    paths = list(dict.fromkeys(path for source in sources for path in files_of(source)))
    photos = [path for path in paths if not video_files.is_video(path)]
    records = [Record(_name(path, sources), path, decoding=decoding) for path in photos]
    records, small = with_thumbnails(_spread(records, limit))
    (val, of_val), (_, of_labelled) = with_thumbnails(val), with_thumbnails(labelled)
    is_leak, total = thumbnails.is_leak(records, small, val, of_val), len(photos)
    unseen = len(photos) - len(records)

    for video, frames in _frames(list(filter(video_files.is_video, paths)), limit):
        leaks = frames.times[thumbnails.is_copy(frames.thumbnails, of_val)]
        saved = list(frames.paths)
        is_near = [(np.abs(leaks - time) <= _NEAR_SECONDS).any() for time in frames.times[saved]]
        is_leak = np.append(is_leak, is_near)
        small, total = np.concatenate([small, frames.thumbnails[saved]]), total + len(frames.times)
        records += (Record(p.stem, p, clip=str(video), frame=n) for n, p in frames.paths.items())

    others = np.flatnonzero(~is_leak)
    is_new = thumbnails.is_distinct(np.concatenate([of_labelled, small[others]]))
    kept = [records[index] for index in others[is_new[len(of_labelled) :]]]
    left_out = {
        "validation images, or copies of them": int(is_leak.sum()),
        "too close to another image": total - len(kept) - int(is_leak.sum()) - unseen,
        f"damaged, or past the limit of {limit} photos": unseen,
    }
    reasons = "".join(f" Left out as {why}: {count}." for why, count in left_out.items() if count)
    if not kept:
        raise UserError(
            f"There is no new image in {first_few(map(str, sources))}.{reasons} Name other photos "
            "or videos, in a folder apart from the labelled ones."
        )
    _log.info("Unlabelled: %d of %s.%s", len(kept), counted(total, "image"), reasons)
    return kept


def files_of(source: Path) -> list[Path]:
    """Lists the images and videos in a folder, or the one file."""
    paths = sorted(files_below(source)) if remote.pull(source).is_dir() else [source]
    if unreadable := [path.name for path in paths if is_unreadable_picture(path)]:
        _log.warning("Passing over pictures that cannot be read: %s.", first_few(unreadable))
    if not (paths := [path for path in paths if is_image(path) or video_files.is_video(path)]):
        raise UserError(f"There is no image or video in {source}. Check the path.")
    return paths


def _frames(videos: Sequence[Path], limit: int) -> Iterator[tuple[Path, Frames]]:
    """Extracts up to about `limit` frames in all, and warns of any video that is damaged."""
    seconds: dict[Path, float] = {}
    for video in videos:
        with _passing_over():
            seconds[video] = video_files.duration(video)
    is_long = sum(own * video_files.frame_rate(video) for video, own in seconds.items()) > limit
    for video in seconds:
        with _passing_over():
            yield video, extract_frames(video, sum(seconds.values()) / limit if is_long else 0)


@contextlib.contextmanager
def _passing_over() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if isinstance(error.__cause__, OSError) and error.__cause__.errno == errno.ENOSPC:
            raise
        _log.warning("Passing over a video. %s", error)


def _name(path: Path, sources: Sequence[Path]) -> str:
    """Names a file by its path from its source on, so that two sources' files differ."""
    source = next(each for each in sources if path.is_relative_to(each))
    return path.relative_to(source.parent).with_suffix("").as_posix()


def _spread(records: list[Record], limit: int) -> list[Record]:
    count = min(len(records), limit)
    return [records[index * len(records) // count] for index in range(count)]


def with_thumbnails(records: Sequence[Record]) -> tuple[list[Record], np.ndarray]:
    """Returns the N records that open and their `[N, 32, 32, 3]`. It warns of the rest."""

    def read(record: Record) -> tuple[np.ndarray, str]:
        try:
            return thumbnails.read_thumbnail(record), ""
        except UserError as error:
            return np.zeros(thumbnails.SHAPE[1:], np.uint8), str(error)

    def read_all() -> memo.Arrays:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            pairs = list(console.track(pool.map(read, records), "Comparing images", len(records)))
        small, errors = ([pair[side] for pair in pairs] for side in range(2))
        return {
            "small": np.array(small, np.uint8).reshape(thumbnails.SHAPE),
            "errors": np.array(errors, str),
        }

    paths = [record.image for record in records if isinstance(record.image, Path)]
    if paths and len(paths) == len(records):
        key = "thumbnails", thumbnails.SHAPE, paths, records[0].decoding
        found = memo.cached_arrays(key, memo.fingerprint(paths), read_all)
    else:
        found = read_all()
    if errors := list(filter(None, found["errors"].tolist())):
        _log.warning("Passing over %s. %s", counted(len(errors), "image"), first_few(errors, 3))
    readable = np.flatnonzero(found["errors"] == "")
    return [records[index] for index in readable.tolist()], found["small"][readable]
