"""Chooses typical and varied images by their DINOv2 embeddings (Bae et al., 2024 and 2025)."""

from collections.abc import Iterable, Iterator, Sequence

import keras
import numpy as np
from PIL import Image

from zoo import files, models
from zoo.data import Record
from zoo.labelling.cache import cached_predictions
from zoo.serving.predictors.base import traced
from zoo.serving.results.base import Arrays

_SIDE = 256  # The transformer then sees 224 pixels.


def embeddings(records: Sequence[Record]) -> np.ndarray:
    """Returns `[N, D]` with rows of length 1. Each image is squeezed into a square, whole."""

    def embed_all(missing: Iterable[Record]) -> Iterator[Arrays]:
        embed = traced(models.DINOv2Small(weights="imagenet").embed, None)
        for record in missing:
            square = Image.fromarray(record.read_image()).resize((_SIDE, _SIDE))
            pooled = embed(np.asarray(square, np.float32)[None])
            yield {"embedding": keras.ops.convert_to_numpy(pooled)[0]}

    fingerprint = files.cache_key(models.DINOv2Small.revision, _SIDE)
    found = cached_predictions(fingerprint, records, embed_all, "Looking at the images")
    vectors = np.array([read()["embedding"] for read in found])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def most_useful(
    candidates: np.ndarray, labelled: np.ndarray, weights: np.ndarray, count: int
) -> list[int]:
    """Picks, one at a time, the image that is most like those which no pick is like yet.

    Args:
        candidates: Embeddings `[N, D]`, and `labelled` those of `[M, D]` that count as picked.
        weights: How much each candidate matters, `[N]`, such as a model's uncertainty.

    Returns:
        Up to `count` indices into the candidates, the most useful first.
    """
    distances = 1 - candidates @ candidates.T
    usual = max(float(np.median(distances)), 1e-6)  # Frames of one scene are all much alike.
    similarities = np.exp(-distances / usual)
    covered = np.exp((candidates @ labelled.T - 1) / usual).max(axis=1, initial=0)
    picks: list[int] = []
    for _ in range(min(count, len(candidates))):
        gains = np.maximum(similarities - covered, 0) @ weights.astype(similarities.dtype)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        covered = np.maximum(covered, similarities[picks[-1]])
    return picks
