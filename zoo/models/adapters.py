"""Wrappers that change a model's outputs for scoring or prediction."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from keras import ops

from zoo.models.detection.detector import Selection, keep_detections
from zoo.models.sam.model import SAM
from zoo.models.task import TaskModel
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.detection.outputs import Classes, Masks, Output
from zoo.ops.detection.seams import merge_tiles
from zoo.ops.image.strips import Strip
from zoo.ops.image.tiles import Tiling
from zoo.ops.indexing import ensure_shape, gather, segment_max, segment_sum
from zoo.ops.loops import map_batch

_MASK_SIZE = 112  # SAM's own mask has 256 cells across the whole image.
_MAX_PER_TILE = 1000  # Merging compares each pair of detections in two tiles.


class _Adapter:
    def __init__(self, model: TaskModel) -> None:
        self._model = model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


class Relabelled(_Adapter):
    """A detector, a classifier or a segmenter that predicts in another list of classes.

    Args:
        labels: For each of the model's own classes, its place in `class_names`, or -1.
    """

    def __init__(self, model: TaskModel, class_names: Sequence[str], labels: Sequence[int]) -> None:
        super().__init__(model)
        self.class_names, self.num_classes = list(class_names), len(class_names)
        self.category_ids = list(range(1, self.num_classes + 1))
        self._labels = np.array(labels, np.int32)

    @property
    def further_outputs(self) -> Mapping[str, Output]:
        return {**self._model.further_outputs, "own_classes": Classes()}

    def detect(self, images: Tensor, selection: Selection | None = None) -> Tensors:
        """Detects in RGB `[B, H, W, 3]`, and leaves out the objects of other classes.

        The model's own classes, by which its thresholds go, stay as "own_classes", `[B, D]`.
        """
        detections = self._model.detect(images, selection)
        labels = ops.array([-1, *self._labels], "int32")
        kept = keep_detections(detections, gather(labels, detections["classes"] + 1) >= 0)
        own = kept["classes"]
        return kept | {"classes": gather(labels, own + 1), "own_classes": own}

    def classify(self, images: Tensor) -> Tensors:
        """Classifies RGB `[B, H, W, 3]` among these classes alone."""
        own = self._model.classify(images)["probabilities"]
        if self.multi_label:
            return self.rank(ops.maximum(self._by_class(segment_max, own), 0))
        return self.rank(self._shares(own))

    def map_logits(
        self,
        function: Callable[[Tensor, Strip], Tensors],
        images: Tensor,
        dtypes: Mapping[str, str],
        **views: Any,
    ) -> Tensors:
        """Does what a segmenter's does with RGB `[B, H, W, 3]`, among these classes alone."""

        def relabelled(logits: Tensor, strip: Strip) -> Tensors:
            return function(ops.log(ops.maximum(self._shares(ops.softmax(logits)), 1e-30)), strip)

        return self._model.map_logits(relabelled, images, dtypes, **views)

    def _shares(self, probabilities: Tensor) -> Tensor:
        sums = self._by_class(segment_sum, probabilities)
        return ops.divide_no_nan(sums, ops.sum(sums, -1, keepdims=True))

    def _by_class(self, reduce: Callable[..., Tensor], probabilities: Tensor) -> Tensor:
        """Reduces `[..., the model's classes]` to `[..., these classes]`."""
        planes = ops.moveaxis(probabilities, -1, 0)
        return ops.moveaxis(reduce(planes, ops.array(self._labels), self.num_classes), 0, -1)


class DetectorWithSAM(_Adapter):
    """A detector whose boxes get their masks from SAM."""

    predicts_instance_masks = True

    def __init__(self, model: TaskModel, sam: SAM) -> None:
        super().__init__(model)
        self._sam = sam

    @property
    def further_outputs(self) -> Mapping[str, Output]:
        return {**self._model.further_outputs, "instance_masks": Masks()}

    def detect(self, images: Tensor, selection: Selection | None = None) -> Tensors:
        """Detects in RGB `[B, H, W, 3]`, and adds "instance_masks", `[B, D, 112, 112]`."""
        detections = self._model.detect(images, selection)
        batch = {"image": images, "boxes": detections["boxes"], "count": detections["count"]}
        return detections | map_batch(self._outline_image, batch, {"instance_masks": "float32"})

    def _outline_image(self, sample: Tensors) -> Tensors:
        length, count = sample["boxes"].shape[0], sample["count"]
        shape = length, _MASK_SIZE, _MASK_SIZE

        def masks() -> Tensor:
            embedding = self._sam.encode(sample["image"])

            def outline(prompt: Tensors) -> Tensors:
                logits = self._sam.decode(embedding, prompt["box"][None])["logits"][0]
                mask = self._sam.box_masks(embedding, logits, prompt["box"][None], _MASK_SIZE)
                return {"mask": mask[0]}

            outlined = map_batch(outline, {"box": sample["boxes"][:count]}, {"mask": "float32"})
            return ops.pad(outlined["mask"], [(0, length - count), (0, 0), (0, 0)])

        padded = ops.cond(count > 0, masks, lambda: ops.zeros(shape, "float32"))
        return {"instance_masks": ensure_shape(padded, shape)}


class TiledDetector(_Adapter):
    """A detector that sees one tile of an image at a time."""

    def __init__(self, model: TaskModel, tiling: Tiling) -> None:
        super().__init__(model)
        self._tiling = tiling

    def detect(self, images: Tensor, selection: Selection | None = None) -> Tensors:
        """Detects in RGB `[B, H, W, 3]`. D is `max_detections` for each tile of an image."""
        selection = selection or self._model.selection
        most = min(selection.max_detections, _MAX_PER_TILE)
        per_tile = dataclasses.replace(selection, max_detections=most)
        dtypes = {"boxes": "float32", "scores": "float32", "classes": "int32"}
        dtypes |= {name: kind.dtype for name, kind in self.further_outputs.items()}
        by_tile = self._tiling.map(
            lambda tile: self._model.detect(tile["image"], per_tile), {"image": images}, dtypes
        )
        count, *size = ops.shape(images)[:3]
        merged = merge_tiles(by_tile, self.further_outputs, self._tiling, count, size)
        return keep_detections(merged, merged["scores"] > 0)
