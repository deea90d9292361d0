"""Answers boxes and points with SAM, on the host."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.errors import UserError
from zoo.models import SAM
from zoo.models.sam.model import ImageEmbedding
from zoo.serving.predictors.base import traced

_IMAGE = tf.TensorSpec([None, None, 3], tf.uint8)


class PromptPredictor:
    """Keeps the latest image's embedding, which is nearly all of the work."""

    def __init__(self, model: SAM) -> None:
        self.model = model
        self._encode = traced(model.encode, [_IMAGE])
        self._decode = traced(self._masks, None)
        self._latest: tuple[np.ndarray, ImageEmbedding] | None = None

    def outline(
        self,
        image: np.ndarray,
        boxes: Any = None,
        points: Any = None,
        point_labels: Any = None,
        multimask: bool = False,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields each prompt's boolean masks, `[M, H, W]`, and their scores, `[M]`."""
        for prompt in _prompts(boxes, points, point_labels):
            if self._latest is None or not np.array_equal(self._latest[0], image):
                self._latest = image.copy(), self._encode(image)
            found = self._decode(self._latest[1], prompt, multimask)
            masks, scores = (keras.ops.convert_to_numpy(each[0]) for each in found)
            yield masks, scores

    def _masks(self, embedding: ImageEmbedding, prompt: Any, multimask: bool) -> tuple[Any, Any]:
        found = self.model.decode(embedding, **prompt, multimask=multimask)
        return self.model.masks(embedding, found["logits"]), found["scores"]


def _prompts(boxes: Any, points: Any, point_labels: Any) -> list[dict[str, np.ndarray]]:
    """The arguments of `decode` for each object in turn."""
    given = {}
    if boxes is not None:
        given["boxes"] = _array(boxes, "boxes", "[4] or [objects, 4]", 2, 4)
    if points is not None:
        given["points"] = _array(points, "points", "[2], [points, 2] or [objects, points, 2]", 3, 2)
    if point_labels is not None:
        labels, shape = np.asarray(point_labels), np.shape(given.get("points", ()))[:2]
        if points is None or labels.size != np.prod(shape) or not np.isin(labels, (-1, 0, 1)).all():
            raise UserError("point_labels must hold 1, 0 or -1 for each of points.")
        given["point_labels"] = labels.astype(np.int32).reshape(shape)
    if not given:
        raise UserError(
            "SAM needs a prompt. Give boxes=[left, top, right, bottom] or points=[x, y]."
        )
    if len(counts := {len(each) for each in given.values()}) > 1:
        raise UserError(
            "Give boxes and points for the same objects, the points as [objects, K, 2]."
        )
    return [{k: v[row : row + 1] for k, v in given.items()} for row in range(counts.pop())]


def _array(values: Any, name: str, forms: str, rank: int, width: int) -> np.ndarray:
    try:
        array = np.array(values, np.float32, ndmin=rank)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if not array.size:
        return np.zeros((0, *[1] * (rank - 2), width), np.float32)
    if array.ndim != rank or array.shape[-1] != width or not np.isfinite(array).all():
        raise UserError(f"{name} must be finite numbers, of the shape {forms}.")
    return array
