"""Compares images by tiny copies, to find those that are nearly the same."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance
from scipy.spatial import KDTree

from zoo.data import duplicates
from zoo.data.readers.images.decoder import open_picture, pixels_of
from zoo.data.records import Record

SIDE = 32
SHAPE = (-1, SIDE, SIDE, 3)
_NOISE = 10  # The levels by which a cell may change while nothing in it has moved.
_MIN_CONTRAST = 4  # Levels. Dividing by less would blow noise up.
# How far a copy lies from its original, in units of the image's contrast. Compression and resizing
# change all cells a little. An object that has moved changes a few cells a lot.
_MAX_RMS, _LARGEST_OVER_RMS, _LARGEST = 0.25, 9, 1.2
_ALIKE, _NEAR_FRAMES = 0.9, 15  # The correlation and the distance of two neighbours in a video.


def thumbnail(image: np.ndarray) -> np.ndarray:
    """Shrinks uint8 RGB `[H, W, 3]` to `[32, 32, 3]`, whatever its proportions."""
    small = Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return np.asarray(ImageEnhance.Color(small).enhance(0.5))  # JPEG and video blur colours.


def read_thumbnail(record: Record) -> np.ndarray:
    """Returns the thumbnail of a record's image. A large JPEG is not decoded in full."""
    if not isinstance(record.image, Path):
        return thumbnail(record.read_image())
    with open_picture(record.image, record.decoding) as picture:
        picture.draft(None, (16 * SIDE, 16 * SIDE))
        return thumbnail(pixels_of(picture, record.image))


def change(first: np.ndarray, second: np.ndarray) -> float:
    """Returns the share of the cells in which two thumbnails differ by more than noise."""
    return float(np.mean(np.abs(_centred(first) - _centred(second)).max(axis=-1) > _NOISE))


def is_distinct(thumbnails: np.ndarray) -> np.ndarray:
    """Returns bool `[N]`, False for each of `[N, 32, 32, 3]` that repeats an earlier one."""
    vectors, is_kept = _centred(thumbnails).reshape(-1, 3 * SIDE**2), np.ones(len(thumbnails), bool)
    tree = KDTree(vectors)
    for index, vector in enumerate(vectors):
        if is_kept[index]:
            near = np.array(tree.query_ball_point(vector, _NOISE, p=np.inf))
            is_kept[near[near > index]] = False
    return is_kept


def is_copy(thumbnails: Iterable[np.ndarray], originals: np.ndarray) -> np.ndarray:
    """Returns bool `[N]`, True for each of N thumbnails that shows one of `[M, 32, 32, 3]`.

    A copy may be compressed, resized, brighter, mirrored, or turned by right angles.
    """
    fine = _standardized(originals)[0]
    coarse = _halved(fine)
    their_squares = np.mean(coarse**2, axis=1)

    def matches(image: np.ndarray) -> bool:
        turned = [np.rot90(image, turns) for turns in range(4)]
        views, contrast = _standardized(np.stack([*turned, *(each[:, ::-1] for each in turned)]))
        ours = _halved(views)
        squares = their_squares - 2 * ours @ coarse.T / ours.shape[1] + np.mean(ours[0] ** 2)
        view, original = np.nonzero(squares <= _MAX_RMS**2)
        gaps = np.abs(views[view] - fine[original]).mean(axis=-1).reshape(-1, SIDE**2)
        spread = _LARGEST_OVER_RMS * np.mean(gaps**2, axis=1) ** 0.5
        is_diffuse = gaps.max(axis=1) <= np.maximum(spread, _NOISE / contrast.max())
        is_small = np.abs(ours[view] - coarse[original]).max(axis=1) <= _LARGEST
        return bool((is_diffuse & is_small).any())

    return np.array([bool(len(originals)) and matches(each) for each in thumbnails], bool)


def is_leak(
    records: Sequence[Record], thumbnails: np.ndarray, val: Sequence[Record], of_val: np.ndarray
) -> np.ndarray:
    """Returns bool `[N]`, True for the records that would show training a validation image.

    Those are copies, Roboflow's augmented copies, and frames beside one that look like it.
    """
    both = [Record(r.name, r.image, clip=r.clip, frame=r.frame) for r in (*records, *val)]
    leaks = np.append(is_copy(thumbnails, of_val), np.ones(len(val), bool))
    for group in duplicates.augmented_copies(both):
        leaks[group] |= max(group) >= len(records)
    vectors = _halved(_standardized(np.concatenate([thumbnails, of_val]))[0])
    vectors /= np.maximum(vectors.std(axis=1, keepdims=True), 1e-3)
    for video in duplicates.videos(both):
        reach = int(np.clip(len(video) // 20, 1, _NEAR_FRAMES))  # A short one must keep some.
        for place in np.flatnonzero(np.array(video) >= len(records)).tolist():
            near = video[max(place - reach, 0) : place + reach + 1]
            leaks[near] |= np.mean(vectors[near] * vectors[video[place]], axis=1) > _ALIKE
    return leaks[: len(records)]


def _centred(thumbnails: np.ndarray) -> np.ndarray:
    """Takes the brightness out of each of `[..., 32, 32, 3]`."""
    levels = thumbnails.astype(np.float32)
    return levels - levels.mean(axis=(-3, -2, -1), keepdims=True)


def _standardized(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Takes brightness and contrast out of `[N, 32, 32, 3]`, and also returns the contrasts."""
    centred = _centred(thumbnails)
    contrast = np.maximum(np.mean(centred**2, axis=(1, 2, 3), keepdims=True) ** 0.5, _MIN_CONTRAST)
    return centred / contrast, contrast


def _halved(thumbnails: np.ndarray) -> np.ndarray:
    """Halves the sides of `[N, 32, 32, 3]`, and flattens it to `[N, 768]`."""
    cells = thumbnails.reshape(-1, SIDE // 2, 2, SIDE // 2, 2, 3).mean(axis=(2, 4))
    return cells.reshape(-1, 3 * (SIDE // 2) ** 2)
