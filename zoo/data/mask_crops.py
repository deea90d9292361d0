"""Resamples run-length masks to small squares without decoding them.

The cost follows the outlines, and neither the boxes' area nor the image's.
"""

from collections.abc import Sequence

import numpy as np

from zoo.data import rle

_CHUNK_SIZE = 16  # So few that their samples stay in the processor's cache.


def crop_masks(masks: Sequence[rle.Rle], boxes: np.ndarray, side: int) -> np.ndarray:
    """Resamples N masks of one image within their `[N, 4]` boxes, to float32 `[N, side, side]`.

    A cell that is smaller than a pixel is interpolated bilinearly. A larger one is the mean of two
    of its columns.
    """
    crops = np.empty((len(masks), side, side), np.float32)
    for first in range(0, len(masks), _CHUNK_SIZE):
        some = slice(first, first + _CHUNK_SIZE)
        crops[some] = _cropped(masks[some], boxes[some].astype(float), side)
    return crops


def _cropped(masks: Sequence[rle.Rle], boxes: np.ndarray, side: int) -> np.ndarray:
    height, width = masks[0]["size"]
    left, top, right, bottom = boxes.T[..., None]
    fractions = (np.arange(side) + 0.5) / side

    y, reach = top + fractions * (bottom - top), np.maximum((bottom - top) / side, 1) / 2
    upper, lower = np.maximum(y - reach, np.floor(top)), np.minimum(y + reach, np.ceil(bottom))
    x = left + fractions * (right - left) - 0.5
    reach = np.maximum((right - left) / side / 4 - 0.5, 0)
    before, after = np.floor(x - reach), np.floor(x + reach) + 1
    shares = ((x - before) / (after - before)).astype(np.float32)[..., None]
    columns = np.stack([before, after]).clip(np.floor(left), np.ceil(right) - 1)

    # The masks lie end to end, column by column. What a stretch of a column holds is then the
    # difference of two running counts, which are linear within a run.
    lengths = [rle.runs(mask["counts"]) for mask in masks]
    is_set = np.concatenate([[0], *(np.arange(len(runs)) % 2 for runs in lengths)])
    joined = np.concatenate([[0], *lengths])
    ends, counts = np.cumsum(joined, dtype=float), np.cumsum(joined * is_set, dtype=float)
    starts = ((np.arange(len(masks))[:, None] * width + columns) * height)[..., None]
    held = np.interp(starts + lower[:, None], ends, counts)
    held -= np.interp(starts + upper[:, None], ends, counts)
    first, second = held.astype(np.float32) / (lower - upper).astype(np.float32)[:, None]
    return (first + shares * (second - first)).clip(0, 1).swapaxes(1, 2)
