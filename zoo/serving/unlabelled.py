"""Lists the different pictures in folders and videos that have no labels."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from zoo import console, remote
from zoo.data import Record, duplicates, memo, thumbnails
from zoo.data.readers.images.decoder import is_image, is_unreadable_picture
from zoo.data.readers.images.decoding import Decoding
from zoo.data.readers.layout.finding import files_below
from zoo.errors import UserError, counted, first_few
from zoo.serving.video import video_files
from zoo.serving.video.frames import extract_frames

_log = logging.getLogger(__name__)

_NEAR_SECONDS = 0.5  # A frame so close to a validation frame is as good as a copy.
_SHAPE = (-1, thumbnails.SIDE, thumbnails.SIDE)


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
    paths = list(dict.fromkeys(path for source in sources for path in _files_of(source)))
    videos = list(filter(video_files.is_video, paths))
    photos = [path for path in paths if not video_files.is_video(path)]
    records = [Record(_name(path, sources), path, decoding=decoding) for path in photos]
    records, small = _with_thumbnails(_spread(records, limit))
    of_val, of_labelled = _with_thumbnails(val)[1], _with_thumbnails(labelled)[1]
    is_leak = thumbnails.is_copy(small, of_val) | _is_augmented_copy(records, val)

    seconds, total = sum(map(video_files.duration, videos)), len(records)
    is_long = sum(video_files.duration(v) * video_files.frame_rate(v) for v in videos) > limit
    for video in videos:
        frames = extract_frames(video, seconds / limit if is_long else 0)
        leaks = frames.times[thumbnails.is_copy(frames.thumbnails, of_val)]
        saved, name = list(frames.paths), _name(video, sources)
        is_near = np.abs(frames.times[saved, None] - leaks) <= _NEAR_SECONDS
        is_leak = np.append(is_leak, is_near.any(axis=1))
        small, total = np.concatenate([small, frames.thumbnails[saved]]), total + len(frames.times)
        records += (Record(p.name, p, clip=name, frame=n) for n, p in frames.paths.items())

    others = np.flatnonzero(~is_leak)
    is_new = thumbnails.is_distinct(np.concatenate([of_labelled, small[others]]))
    kept = [records[index] for index in others[is_new[len(of_labelled) :]]]
    left_out = {
        "validation images, or copies of them": int(is_leak.sum()),
        "nearly the same as another image": total - len(kept) - int(is_leak.sum()),
    }
    reasons = "".join(f" Left out as {why}: {count:,}." for why, count in left_out.items() if count)
    if not kept:
        raise UserError(
            f"There is no new image in {first_few(map(str, sources))}.{reasons} Name other photos "
            "or videos, in a folder apart from the labelled ones."
        )
    _log.info("Unlabelled: %s of %s.%s", f"{len(kept):,}", counted(total, "image"), reasons)
    if len(photos) > limit or is_long:
        _log.info("      They are a sample, evenly spread. max_images is %s.", f"{limit:,}")
    return kept


def _files_of(source: Path) -> list[Path]:
    """Lists the images and videos in a folder, or the one file."""
    paths = sorted(files_below(source)) if remote.pull(source).is_dir() else [source]
    if unreadable := [path.name for path in paths if is_unreadable_picture(path)]:
        _log.warning("Passing over pictures that cannot be read: %s.", first_few(unreadable))
    if not (paths := [path for path in paths if is_image(path) or video_files.is_video(path)]):
        raise UserError(f"There is no image or video in {source}. Check the path.")
    return paths


def _name(path: Path, sources: Sequence[Path]) -> str:
    """Names a file by its path from its source on, so that two sources' files differ."""
    source = next(each for each in sources if path.is_relative_to(each))
    return path.relative_to(source.parent).as_posix()


def _spread(records: list[Record], limit: int) -> list[Record]:
    count = min(len(records), limit)
    return [records[index * len(records) // count] for index in range(count)]


def _with_thumbnails(records: Sequence[Record]) -> tuple[list[Record], np.ndarray]:
    """Returns the N records that can be read and their `[N, 32, 32]`, and warns of the others."""

    def read(record: Record) -> tuple[np.ndarray, str]:
        try:
            return thumbnails.read_thumbnail(record), ""
        except UserError as error:
            return np.zeros(_SHAPE[1:], np.uint8), str(error)

    def read_all() -> memo.Arrays:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            pairs = list(console.track(pool.map(read, records), "Comparing images", len(records)))
        small, errors = ([pair[side] for pair in pairs] for side in range(2))
        return {"small": np.array(small, np.uint8).reshape(_SHAPE), "errors": np.array(errors, str)}

    paths = [record.image for record in records if isinstance(record.image, Path)]
    if paths and len(paths) == len(records):
        key = "thumbnails", paths, records[0].decoding
        found = memo.cached_arrays(key, memo.fingerprint(paths), read_all)
    else:
        found = read_all()
    if errors := list(filter(None, found["errors"].tolist())):
        _log.warning("Passing over %s. %s", counted(len(errors), "image"), first_few(errors, 3))
    readable = np.flatnonzero(found["errors"] == "")
    return [records[index] for index in readable.tolist()], found["small"][readable]


def _is_augmented_copy(records: Sequence[Record], originals: Sequence[Record]) -> np.ndarray:
    """Returns bool `[N]`, True for the records that Roboflow made from one of the `originals`."""
    plain = [*records, *(Record(record.name, record.image) for record in originals)]
    shared = (own for own in duplicates.augmented_copies(plain) if max(own) >= len(records))
    return np.isin(np.arange(len(records)), [index for group in shared for index in group])
