"""Judges whether a picture looks like the mask of an image."""

import functools
import re
from pathlib import Path

import numpy as np

from zoo.data.readers.images.decoder import is_image, open_picture, upright_size
from zoo.data.readers.layout.pairing import IMAGE_WORDS, LABEL_WORDS, differing_words
from zoo.errors import UserError

_MAX_VALUES = 1024
_MIN_FLAT = 0.7  # The share of pixels that equal the next one. In a photo it is far less.


def is_mask_of(image: Path, labels: Path) -> bool:
    """Tells whether `labels` has the size of `image`, and looks more like a mask than it does."""
    try:
        if not is_image(labels) or upright_size(image) != upright_size(labels):
            return False
        own, theirs = (_evidence(path, path.stat().st_mtime_ns) for path in (labels, image))
    except (UserError, OSError):
        return False
    own_words, their_words = differing_words(labels, image)
    named = _named_as_mask(own_words) - _named_as_mask(their_words)
    return own > 0 and own - theirs + named > 0


@functools.lru_cache(1024)
def _evidence(path: Path, _: int) -> int:
    """Scores how much a picture looks like a mask: few values, in flat regions. A photo gets 0."""
    with open_picture(path) as picture:
        levels, is_lossy = np.atleast_3d(np.asarray(picture)), picture.format == "JPEG"
    if is_lossy:  # Black and white survive it.
        return int(
            np.mean((levels < 32) | (levels > 223)) > 0.97 and np.ptp(levels, axis=2).max() < 8
        )
    is_flat = np.mean((levels[:, 1:] == levels[:, :-1]).all(axis=2)) >= _MIN_FLAT
    sampled = levels[::4, ::4].reshape(-1, levels.shape[2])
    if not is_flat or len(np.unique(sampled, axis=0)) > _MAX_VALUES:
        return 0
    return 2 + 2 * (levels.shape[2] == 1) + 2 * bool(np.median(levels) < 32)


def _named_as_mask(words: set[str]) -> int:
    is_label = any(re.fullmatch(LABEL_WORDS, word, re.I) for word in words)
    return is_label - any(re.fullmatch(IMAGE_WORDS, word, re.I) for word in words)
