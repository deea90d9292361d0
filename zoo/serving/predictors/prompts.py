"""Outlines the objects that boxes and points mark, with SAM."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.errors import UserError
from zoo.models import SAM
from zoo.models.sam.model import ImageEmbedding
from zoo.ops.backend import Tensor
from zoo.serving.predictors.base import Predictor, refuse_options, traced
from zoo.serving.results.base import Arrays, Input, Result
from zoo.serving.results.prompts import PromptResult

_IMAGE = tf.TensorSpec([None, None, 3], tf.uint8)


class PromptPredictor(Predictor):
    """The predictor of SAM. It keeps the latest image's embedding, which is most of the work."""

    formats = ()
    takes_prompts = True

    def __init__(self, model: SAM) -> None:
        self.model = model
        self._encode = traced(model.encode, [_IMAGE])
        self._decode = traced(self._masks, None)
        self._latest: list[tuple[np.ndarray, ImageEmbedding]] = []  # Copies share the list.
        self._prompts: list[Arrays] = []
        self._multimask = False

    def with_options(  # type: ignore[override]  # Each kind of model has its own options.
        self,
        boxes: ArrayLike | None = None,
        points: ArrayLike | None = None,
        point_labels: ArrayLike | None = None,
        multimask: bool = False,
        **unknown: Any,
    ) -> Self:
        """Returns a predictor that outlines P objects in each image.

        Args:
            boxes: `[4]` or `[P, 4]` as left, top, right, bottom, in pixels.
            points: x and y: `[2]` or `[K, 2]` for one object, or `[P, K, 2]`.
            point_labels: For each point: 1 on the object (the default), 0 off it, -1 to skip it.
            multimask: Gives three readings of each prompt, on a further axis after P.
        """
        refuse_options(unknown, ["boxes", "points", "point_labels", "multimask"])
        other = copy.copy(self)
        other._prompts, other._multimask = _prompts(boxes, points, point_labels), multimask
        return other

    def predict_stream(
        self, inputs: Iterable[Input], *, is_clip: bool = False
    ) -> Iterator[tuple[Input, Arrays]]:
        """Yields boolean "masks", `[P, H, W]`, and the IoU that SAM expects as "scores", `[P]`."""
        for item in inputs:
            outlines = list(self.outline(item.image))
            shape = (len(outlines), 3) if self._multimask else (len(outlines),)
            masks = np.array([mask for mask, _ in outlines], bool)
            scores = np.array([score for _, score in outlines], np.float32).reshape(shape)
            yield item, {"masks": masks.reshape(*shape, *item.image.shape[:2]), "scores": scores}

    def result(self, item: Input, prediction: Arrays) -> Result:
        return PromptResult(prediction, item)

    def outline(self, image: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields each prompt's boolean masks, `[M, H, W]`, and scores, `[M]`, for `[H, W, 3]`."""
        for prompt in self._prompts:
            if not (self._latest and np.array_equal(self._latest[0][0], image)):
                self._latest[:] = [(image.copy(), self._encode(image))]
            outputs = self._decode(self._latest[0][1], prompt, self._multimask)
            masks, scores = (keras.ops.convert_to_numpy(each[0]) for each in outputs)
            yield masks, scores

    def _masks(
        self, embedding: ImageEmbedding, prompt: Arrays, multimask: bool
    ) -> tuple[Tensor, Tensor]:
        outputs = self.model.decode(embedding, **prompt, multimask=multimask)
        return self.model.masks(embedding, outputs["logits"]), outputs["scores"]


def _prompts(
    boxes: ArrayLike | None, points: ArrayLike | None, point_labels: ArrayLike | None
) -> list[dict[str, np.ndarray]]:
    """Returns the arguments of `decode` for each object in turn."""
    prompts = {}
    if boxes is not None:
        prompts["boxes"] = _array(boxes, "boxes", "[4] or [objects, 4]", 2, 4)
    if points is not None:
        prompts["points"] = _array(
            points, "points", "[2], [points, 2] or [objects, points, 2]", 3, 2
        )
    if point_labels is not None:
        labels, shape = np.asarray(point_labels), np.shape(prompts.get("points", ()))[:2]
        if points is None or labels.size != np.prod(shape) or not np.isin(labels, (-1, 0, 1)).all():
            raise UserError("point_labels must hold 1, 0 or -1 for each of points.")
        prompts["point_labels"] = labels.astype(np.int32).reshape(shape)
    if not prompts:
        raise UserError(
            "SAM needs a prompt. Give boxes=[left, top, right, bottom] or points=[x, y]."
        )
    if len(counts := {len(each) for each in prompts.values()}) > 1:
        raise UserError(
            "Give boxes and points for the same objects, the points as [objects, K, 2]."
        )
    return [{k: v[row : row + 1] for k, v in prompts.items()} for row in range(counts.pop())]


def _array(values: ArrayLike, name: str, forms: str, rank: int, width: int) -> np.ndarray:
    try:
        array = np.array(values, np.float32, ndmin=rank)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if not array.size:
        return np.zeros((0, *[1] * (rank - 2), width), np.float32)
    if array.ndim != rank or array.shape[-1] != width or not np.isfinite(array).all():
        raise UserError(f"{name} must be finite numbers, of the shape {forms}.")
    return array
