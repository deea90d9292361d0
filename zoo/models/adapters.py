"""Models that stand in for another in scoring or prediction, and change its answer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from zoo.models.detection.detector import Selection, ranked
from zoo.models.sam.model import SAM
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.indexing import argmax, ensure_shape, gather, top_k
from zoo.ops.loops import map_batch

_MASK_SIZE = 112  # SAM's own answer has 256 cells across the whole image.


class _Adapter:
    def __init__(self, model: Any) -> None:
        self._model = model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


class Relabelled(_Adapter):
    """A detector, a classifier or a segmenter that answers in other classes.

    Args:
        labels: For each of the model's own classes, its place in `class_names`, or -1.
    """

    def __init__(self, model: Any, class_names: Sequence[str], labels: Sequence[int]) -> None:
        super().__init__(model)
        self.class_names, self.num_classes = list(class_names), len(class_names)
        self.category_ids = list(range(1, self.num_classes + 1))
        self._labels = np.array(labels, np.int32)

    def detect(self, images: Tensor, selection: Selection | None = None) -> Tensors:
        """Leaves out the objects of other classes."""
        found = self._model.detect(images, selection)
        del found["count"]
        found["classes"] = gather(ops.array([-1, *self._labels], "int32"), found["classes"] + 1)
        length = found["scores"].shape[1]
        scores, order = top_k(ops.where(found["classes"] >= 0, found["scores"], 0), length)
        found = {name: gather(each, order, batch_dims=1) for name, each in found.items()}
        return found | ranked(found["boxes"], scores, found["classes"], length)

    def classify(self, images: Tensor) -> Tensors:
        """Chooses among these classes alone."""
        own = self._model.classify(images)["probabilities"]
        if self.multi_label:
            is_own = ops.one_hot(self._labels, self.num_classes)
            return self.rank(ops.max(own[..., None] * is_own, axis=1))
        return self.rank(self._shares(own))

    def segment(self, images: Tensor, **views: Any) -> Tensors:
        """Chooses among these classes alone."""
        shares = self._shares(ops.softmax(self._model.segment(images, **views)["logits"]))
        return {"labels": argmax(shares, -1), "logits": ops.log(ops.maximum(shares, 1e-30))}

    def _shares(self, probabilities: Tensor) -> Tensor:
        sums = probabilities @ ops.one_hot(self._labels, self.num_classes)
        return ops.divide_no_nan(sums, ops.sum(sums, -1, keepdims=True))


class DetectorWithSAM(_Adapter):
    """A detector whose boxes get their masks from SAM."""

    predicts_instance_masks = True

    def __init__(self, model: Any, sam: SAM) -> None:
        super().__init__(model)
        self._sam = sam

    def detect(self, images: Tensor, selection: Selection | None = None) -> Tensors:
        """Its "instance_masks" are `[B, D, 112, 112]`."""
        found = self._model.detect(images, selection)
        batch = {"image": images, "boxes": found["boxes"], "count": found["count"]}
        return found | map_batch(self._outline_image, batch, {"instance_masks": "float32"})

    def _outline_image(self, sample: Tensors) -> Tensors:
        length, count = sample["boxes"].shape[0], sample["count"]
        shape = length, _MASK_SIZE, _MASK_SIZE

        def masks() -> Tensor:
            embedding = self._sam.encode(sample["image"])

            def outline(one: Tensors) -> Tensors:
                logits = self._sam.decode(embedding, one["box"][None])["logits"][0]
                mask = self._sam.box_masks(embedding, logits, one["box"][None], _MASK_SIZE)
                return {"mask": mask[0]}

            found = map_batch(outline, {"box": sample["boxes"][:count]}, {"mask": "float32"})
            return ops.pad(found["mask"], [(0, length - count), (0, 0), (0, 0)])

        found = ops.cond(count > 0, masks, lambda: ops.zeros(shape, "float32"))
        return {"instance_masks": ensure_shape(found, shape)}
