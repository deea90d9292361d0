"""A dense detector of subjects and their keypoints."""

from collections.abc import Sequence
from typing import Any, ClassVar

from keras import ops

from zoo.engine.phase import Losses
from zoo.errors import UserError
from zoo.losses import LossTerm
from zoo.models.backbones.backbone import Backbone
from zoo.models.detection.anchors import Maps
from zoo.models.detection.dense import DenseDetector
from zoo.models.detection.detector import GroundTruth
from zoo.models.heads.dense_heads import Branch
from zoo.models.registry import register
from zoo.ops import replicas
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.keypoints import Keypoints, find_peaks, heatmap_loss, snap_to_peaks
from zoo.ops.detection.points import Points
from zoo.ops.detection.task_aligned import Assignment, points_in_boxes
from zoo.ops.indexing import ensure_shape

_HEATMAP_PRIOR = -7.0  # A logit: about one cell in a thousand has a given keypoint.
_PEAKS_OF_ONE_SUBJECT = 20  # Of each keypoint. A crowd gets as many as there are detections.


@register
class KeypointDetector(DenseDetector):
    """`DenseDetector`, which also finds K named keypoints on each subject.

    Each point estimates its subject's keypoints within its box. A heatmap on P3 for each keypoint
    then makes them exact. So one model serves a single animal and a crowd.

    A batch also needs "keypoints", `[B, N, K, 3]`: x, y, and 0 if the keypoint is not labelled, 1
    if it is hidden or 2 if it is visible. `detect` returns `[B, D, K, 3]`: x, y and a score.

    >>> model = models.KeypointDetector(
    ...     1, models.ResNetMini(), keypoint_names=["nose", "tail"], filters=8, image_size=64
    ... )
    >>> tuple(model.detect(np.zeros((1, 40, 60, 3), "uint8"))["keypoints"].shape)
    (1, 100, 2, 3)

    Args:
        skeleton: The pairs of keypoints that an overlay joins, by their places in the names.
        flip_indices: The keypoint that each becomes in a mirror, if that is known.
        has_one_subject: Whether no training image had more. `DenseDetector` has more arguments.
    """

    default_loss_weights: ClassVar = {
        **DenseDetector.default_loss_weights,
        "offset": 8.0,
        "heatmap": 1.0,
    }
    last_layers: ClassVar = {
        **DenseDetector.last_layers,
        "instance": r"^head/(distances|offsets|heatmaps)_",
    }
    own_outputs: ClassVar = {"keypoints": Keypoints()}
    takes_soft_targets = False

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        keypoint_names: Sequence[str],
        skeleton: Sequence[Sequence[int]] = (),
        flip_indices: Sequence[int] | None = None,
        has_one_subject: bool = False,
        **shared: Any,
    ) -> None:
        if not 0 < len(set(keypoint_names)) == len(keypoint_names):
            raise UserError(f"keypoint_names must be different names, not {keypoint_names}.")
        if shared.get("flip"):
            raise UserError("Mirrored features do not tell left from right. Leave flip out.")
        self._keypoint_count = len(keypoint_names)  # The head is built before the rest is set.
        super().__init__(num_classes, backbone, **shared)
        self.keypoint_names = list(keypoint_names)
        self.skeleton = [[int(first), int(second)] for first, second in skeleton]
        self.flip_indices = None if flip_indices is None else list(map(int, flip_indices))
        self.has_one_subject = has_one_subject

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "keypoint_names": list(self.keypoint_names),
            "skeleton": [list(pair) for pair in self.skeleton],
            "flip_indices": self.flip_indices and list(self.flip_indices),
            "has_one_subject": self.has_one_subject,
        }

    def _location_branches(self) -> dict[str, Branch]:
        return super()._location_branches() | {
            "offsets": Branch(2 * self._keypoint_count),
            "heatmaps": Branch(self._keypoint_count, _HEATMAP_PRIOR, levels=("P3",)),
        }

    def _locate(self, points: Points, outputs: Tensors) -> Tensors:
        """Adds the "offsets", `[B, P, 2K]`, and the boxes within which they are measured."""
        located = super()._locate(points, outputs)
        return located | {"offsets": outputs["offsets"], "frames": located["boxes"]}

    def _location_losses(
        self, located: Tensors, truth: GroundTruth, assigned: Assignment, count: Tensor
    ) -> Losses:
        keypoints = self._true_keypoints(truth)[:, :, None]
        estimates = _estimates(*(assigned.gather(located[key]) for key in ("offsets", "frames")))
        sides = ops.maximum(ops.mean(box_ops.sides(truth.boxes), axis=-1), 1)[..., None, None]
        errors = ops.sum(ops.abs(estimates - keypoints[..., :2]), axis=-1) / sides
        weights = ops.where(keypoints[..., 2] > 0, assigned.targets[..., None], 0)
        offset = LossTerm(ops.sum(weights * errors), ops.sum(weights) + 1 / replicas.count())
        return {**super()._location_losses(located, truth, assigned, count), "offset": offset}

    def _further_losses(
        self, maps: Maps, outputs: Tensors, truth: GroundTruth, training: bool
    ) -> Losses:
        keypoints, stride = self._true_keypoints(truth), min(maps)
        # A subject with no labelled keypoint at all says nothing of where they are absent.
        cells = Points.on({stride: maps[stride]}, keypoints.dtype).centres
        is_inside = points_in_boxes(cells, truth.boxes, min_side=2 * stride)
        has_labels = ops.any(keypoints[..., 2] > 0, axis=-1, keepdims=True)
        is_unknown = ops.any(is_inside & (truth.classes >= 0)[..., None] & ~has_labels, axis=1)
        is_scored = ~is_unknown | ops.any(is_inside & has_labels, axis=1)
        total, count = heatmap_loss(self._heatmaps(maps, outputs), keypoints, is_scored, stride)
        return {"heatmap": LossTerm(total, count + 1 / replicas.count())}

    def _completed(self, detections: Tensors, maps: Maps, outputs: Tensors) -> Tensors:
        detections = dict(detections)
        offsets, frames = detections.pop("offsets"), detections.pop("frames")
        count = _PEAKS_OF_ONE_SUBJECT if self.has_one_subject else offsets.shape[1]
        peaks = find_peaks(self._heatmaps(maps, outputs), min(maps), count)
        keypoints = snap_to_peaks(_estimates(offsets, frames), frames, peaks)
        shape = None, offsets.shape[1], self._keypoint_count, 3
        return detections | {"keypoints": ensure_shape(ops.cast(keypoints, "float32"), shape)}

    def _heatmaps(self, maps: Maps, outputs: Tensors) -> Tensor:
        """Returns the logits, `[B, h, w, K]`."""
        batch, rows, columns, _ = ops.shape(maps[min(maps)])
        return ops.reshape(outputs["heatmaps"], (batch, rows, columns, self._keypoint_count))

    def _true_keypoints(self, truth: GroundTruth) -> Tensor:
        """Returns `[B, N, K, 3]`, with zeros for whatever is not labelled."""
        keypoints = truth.fields["keypoints"]
        if keypoints.shape[2] not in (None, self._keypoint_count):
            raise UserError(
                f"The model has {self._keypoint_count} keypoints, and the batch has "
                f"{keypoints.shape[2]}. Give it the data's keypoint_names."
            )
        keypoints = ensure_shape(keypoints, (None, None, self._keypoint_count, 3))
        return ops.where(keypoints[..., 2:] > 0, keypoints, 0)


def _estimates(offsets: Tensor, boxes: Tensor) -> Tensor:
    """Turns `[..., 2K]` into points `[..., K, 2]`. Offsets of -1 and 1 are the edges of `boxes`."""
    boxes = ops.stop_gradient(boxes)[..., None, :]
    offsets = ops.reshape(offsets, (*ops.shape(offsets)[:-1], offsets.shape[-1] // 2, 2))
    return box_ops.centres(boxes) + offsets * box_ops.sides(boxes) / 2
