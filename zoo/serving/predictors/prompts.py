"""Outlines the objects that boxes and points mark, with SAM."""

import copy
import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import tensorflow as tf
from keras import ops
from numpy.typing import ArrayLike

from zoo.errors import UserError
from zoo.models import SAM
from zoo.models.sam.model import ImageEmbedding
from zoo.models.sam.prompt_encoder import PADDING
from zoo.ops.backend import Tensor
from zoo.serving.predictors.base import Predictor, refuse_options, traced
from zoo.serving.predictors.prompt_checks import check_boxes, check_points
from zoo.serving.results.base import Arrays, Input, Result
from zoo.serving.results.prompts import PromptResult

_IMAGE = tf.TensorSpec([None, None, 3], tf.uint8)
_KEPT_EMBEDDINGS = 8  # Of 4 MB each, for a server's clients who click in turn.


class PromptPredictor(Predictor):
    """The predictor of SAM. It keeps the latest images' embeddings, which are most of the work."""

    formats = ()
    takes_prompts = True

    def __init__(self, model: SAM) -> None:
        self.model = model
        self._encode = traced(model.encode, [_IMAGE])
        self._decode = traced(self._masks, None)
        self._embeddings: dict[object, ImageEmbedding] = {}  # Copies share the dict.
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
            multimask: Gives three readings of each prompt, on a further axis after P. Without
                it, a single point gets the best of its three.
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
            self._check_prompts(item.image.shape[:2])
            outlines = list(self.outline(item.image))
            shape = (len(outlines), 3) if self._multimask else (len(outlines),)
            masks = np.array([mask for mask, _ in outlines], bool)
            scores = np.array([score for _, score in outlines], np.float32).reshape(shape)
            yield item, {"masks": masks.reshape(*shape, *item.image.shape[:2]), "scores": scores}

    def result(self, item: Input, prediction: Arrays) -> Result:
        return PromptResult(prediction, item)

    def outline(self, image: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields each prompt's boolean masks, `[M, H, W]`, and scores, `[M]`, for `[H, W, 3]`."""
        if not self._prompts:
            return
        embedding = self._embedding(image)
        for prompt in self._prompts:
            is_ambiguous = "boxes" not in prompt and len(_points_of(prompt)) == 1
            best_only = is_ambiguous and not self._multimask
            outputs = self._decode(embedding, prompt, self._multimask or is_ambiguous, best_only)
            masks, scores = (ops.convert_to_numpy(each[0]) for each in outputs)
            yield masks, scores

    def _check_prompts(self, size: tuple[int, ...]) -> None:
        for prompt in self._prompts:
            if "boxes" in prompt:
                check_boxes(prompt["boxes"], size)
        if points := [_points_of(each) for each in self._prompts if "points" in each]:
            check_points(np.concatenate(points), size)

    def _embedding(self, image: np.ndarray) -> ImageEmbedding:
        key = image.shape, hashlib.sha256(np.ascontiguousarray(image).data).digest()
        kept = self._embeddings  # In the order of their last use.
        kept[key] = kept.pop(key) if key in kept else self._encode(image)
        if len(kept) > _KEPT_EMBEDDINGS:
            del kept[next(iter(kept))]
        return kept[key]

    def _masks(
        self, embedding: ImageEmbedding, prompt: Arrays, multimask: bool, best_only: bool
    ) -> tuple[Tensor, Tensor]:
        outputs = self.model.decode(embedding, **prompt, multimask=multimask)
        logits, scores = outputs["logits"], outputs["scores"]
        # One point may mean a part or the whole. SAM's single mask is a ragged blend of those.
        if best_only:
            best = ops.argmax(scores, axis=1)
            logits, scores = ops.take(logits, best, axis=1), ops.take(scores, best, axis=1)
        return self.model.masks(embedding, logits), scores


def _points_of(prompt: Arrays) -> np.ndarray:
    """Returns one object's points without those that are skipped, `[K, 2]`."""
    return prompt["points"][prompt["point_labels"] != PADDING]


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
        prompts["point_labels"] = np.ones(prompts["points"].shape[:2], np.int32)
    if point_labels is not None:
        labels, shape = np.asarray(point_labels), np.shape(prompts.get("points", ()))[:2]
        if points is None or labels.size != np.prod(shape) or not np.isin(labels, (-1, 0, 1)).all():
            raise UserError("point_labels must hold 1, 0 or -1 for each of points.")
        prompts["point_labels"] = labels.astype(np.int32).reshape(shape)
        if boxes is None and (prompts["point_labels"] == PADDING).all(axis=1).any():
            raise UserError("point_labels skips all points of an object. Give one of them a 1.")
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
    if array.ndim != rank or array.shape[-1] != width:
        raise UserError(f"{name} must be numbers, of the shape {forms}.")
    if not np.isfinite(array).all():
        raise UserError(f"{name} must be pixels, and one is NaN or infinite. Leave that one out.")
    return array
