"""Compares images by tiny grey copies, to find those that are nearly the same."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from zoo.data.readers.images.decoder import open_picture, pixels_of
from zoo.data.records import Record

SIDE = 32
_NOISE = 10  # The grey levels by which a cell may change while nothing in it has moved.
_MIN_CONTRAST = 4  # Grey levels. Dividing by less would blow noise up.
# How far a copy's cells lie from the original's, in units of the image's contrast. Compression and
# resizing change all cells a little. An object that has moved changes a few cells a lot.
_MAX_RMS, _LARGEST_OVER_RMS, _LARGEST = 0.2, 5, (0.25, 0.9)


def thumbnail(image: np.ndarray) -> np.ndarray:
    """Shrinks uint8 RGB `[H, W, 3]` to grey `[32, 32]`, whatever its proportions."""
    grey = Image.fromarray(image).convert("L")
    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BOX))


def read_thumbnail(record: Record) -> np.ndarray:
    """Returns the thumbnail of a record's image. A large JPEG is not decoded in full."""
    if not isinstance(record.image, Path):
        return thumbnail(record.read_image())
    with open_picture(record.image, record.decoding) as picture:
        picture.draft(None, (16 * SIDE, 16 * SIDE))
        return thumbnail(pixels_of(picture, record.image))


def change(first: np.ndarray, second: np.ndarray) -> float:
    """Returns the share of the cells in which two thumbnails differ by more than noise."""
    vectors = _centred(np.stack([first, second]))
    return float(np.mean(np.abs(vectors[0] - vectors[1]) > _NOISE))


def is_distinct(thumbnails: np.ndarray) -> np.ndarray:
    """Returns bool `[N]`, False for each of `[N, 32, 32]` that repeats an earlier one."""
    vectors, is_kept = _centred(thumbnails), np.ones(len(thumbnails), bool)
    tree = KDTree(vectors)
    for index, vector in enumerate(vectors):
        if is_kept[index]:
            near = np.array(tree.query_ball_point(vector, _NOISE, p=np.inf))
            is_kept[near[near > index]] = False
    return is_kept


def is_copy(thumbnails: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Returns bool `[N]`, True for each of `[N, 32, 32]` that shows one of `[M, 32, 32]`.

    A copy may be compressed, resized, brighter, mirrored, or turned by right angles.
    """
    turned = [np.rot90(originals, turns, (1, 2)) for turns in range(4)]
    theirs = _normalized(np.concatenate([*turned, *(each[..., ::-1] for each in turned)]))
    their_squares, cells = np.mean(theirs**2, axis=1), theirs.shape[1]

    def matches(vector: np.ndarray) -> bool:
        squares = their_squares - 2 * theirs @ vector / cells + np.mean(vector**2)
        near = np.flatnonzero(squares <= _MAX_RMS**2)
        limits = np.clip(_LARGEST_OVER_RMS * np.abs(squares[near]) ** 0.5, *_LARGEST)
        return bool((np.abs(theirs[near] - vector).max(axis=1) <= limits).any())

    return np.array([matches(vector) for vector in _normalized(thumbnails)], bool)


def _centred(thumbnails: np.ndarray) -> np.ndarray:
    """Flattens `[N, side, side]`, and takes out each image's brightness."""
    vectors = thumbnails.reshape(-1, thumbnails.shape[1] ** 2).astype(np.float32)
    return vectors - vectors.mean(axis=1, keepdims=True)


def _normalized(thumbnails: np.ndarray) -> np.ndarray:
    """Halves the sides of `[N, 32, 32]`, and takes out brightness and contrast, to `[N, 256]`."""
    halved = thumbnails.reshape(-1, SIDE // 2, 2, SIDE // 2, 2).mean(axis=(2, 4))
    vectors = _centred(halved)
    return vectors / np.maximum(vectors.std(axis=1, keepdims=True), _MIN_CONTRAST)
