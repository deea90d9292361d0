"""Motion-DeepLab (Weber et al., 2021) and ViP-DeepLab (Qiao et al., 2021)."""

from collections.abc import Callable
from typing import Any, ClassVar

import keras
from keras import ops

from zoo.errors import UserError
from zoo.models.backbones.backbone import Backbone
from zoo.models.backbones.widening import WidenedFirstConv
from zoo.models.panoptic import targets, tracking
from zoo.models.panoptic.base import Tracker
from zoo.models.panoptic.deeplab_base import LEVELS, PanopticDeepLabBase
from zoo.models.panoptic.grouping import Grouping
from zoo.models.panoptic.targets import Instances
from zoo.models.panoptic.tracking import Tracks
from zoo.models.registry import register
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.image import instances
from zoo.ops.image.resizing import size_of
from zoo.ops.indexing import ensure_shape


class DeepLabTracker(Tracker, PanopticDeepLabBase):
    """Links each frame's instances to the tracks so far, by a head of offsets."""

    _link: ClassVar[Callable[..., tuple[Tensor, Tracks]]]
    _link_head: ClassVar[str]

    def initial_state(self) -> Tensors:
        """Returns a state with no tracks, and a "previous" frame of the shape `[0, 0, C]`."""
        previous = ops.zeros((0, 0, self._kept_channels()), "float32")
        return Tracks.none()._asdict() | {"previous": previous}

    def track(
        self, frame: Tensor, state: Tensors, grouping: Grouping | None = None
    ) -> tuple[Tensors, Tensors]:
        """Segments the next frame, `[H, W, 3]`, with the outputs of `Tracker.track`."""
        scaled = self.to_training_scale(ops.convert_to_tensor(frame)[None])
        scaled_size, size = size_of(scaled), size_of(frame)
        tracks = Tracks._make(ops.convert_to_tensor(state[name]) for name in Tracks._fields)
        coarse, kept = self._frame_maps(scaled, state["previous"], tracks)
        segments, maps = self._decode(
            {k: v[0] for k, v in coarse.items()}, scaled_size, size, grouping
        )
        points = instances.pixel_grid(size, scaled_size)
        ids, tracks = type(self)._link(segments, points, maps[self._link_head], tracks)
        state = tracks._asdict() | {"previous": ops.cast(kept[0], "float32")}
        return self._pack_outputs(segments, ids, maps, grouping), state

    def _kept_channels(self) -> int:
        raise NotImplementedError

    def _frame_maps(
        self, image: Tensor, previous: Tensor, tracks: Tracks
    ) -> tuple[Tensors, Tensor]:
        """Returns the heads' outputs for `[1, h, w, 3]`, and what to keep as "previous"."""
        raise NotImplementedError


@register
class MotionDeepLab(DeepLabTracker):
    """A tracker that sees the frame before and its centres, and predicts each object's motion."""

    other_frame = -1
    offset_heads = ("offset", "motion")
    _link, _link_head = tracking.follow_motion, "motion"

    def _add_layers(self) -> None:
        self.widening = WidenedFirstConv(self.backbone, further_channels=4)

    def _pair_targets(self, frame: Instances, other: Instances, seed: Tensor | None) -> Tensors:
        if seed is None:
            raise UserError("MotionDeepLab draws its training noise from each sample's 'seed'.")
        other, heatmap = targets.jitter_centers(other, self.sigma, seed)
        return {"other_center": heatmap[..., None], **targets.offsets("motion", frame, other)}

    def _training_maps(self, batch: Tensors, training: bool) -> Tensors:
        images, previous = (self._padded(batch[key]) for key in ("image", "other_image"))
        (height, width), padded = ops.shape(batch["image"])[1:3], ops.shape(images)[1:3]
        margins = [(0, 0), (0, padded[0] - height), (0, padded[1] - width), (0, 0)]
        heatmaps = ops.pad(batch["other_center"], margins)
        return self._maps(images, previous, heatmaps, training)

    def _kept_channels(self) -> int:
        return 3

    def _frame_maps(
        self, image: Tensor, previous: Tensor, tracks: Tracks
    ) -> tuple[Tensors, Tensor]:
        centers = tracks.centers[tracks.ages == 0]
        heatmap = instances.heatmap(centers, size_of(image), self.sigma)[None, ..., None]
        previous = _previous_or_current(previous, image)
        return self._maps(image, previous, heatmap, training=False), image

    def _maps(self, images: Tensor, previous: Tensor, heatmaps: Tensor, training: bool) -> Tensors:
        further = ops.concatenate(
            [previous / 127.5 - 1, ops.cast(heatmaps, previous.dtype)], axis=-1
        )
        return self._heads(self.widening(images, further, training=training), training)


@register
class ViPDeepLab(DeepLabTracker):
    """Predicts depth, and for each pixel of a frame its object's centre in the frame before."""

    other_frame = 1
    predicts_depth = True
    _link, _link_head = tracking.stitch, "next_offset"

    def __init__(
        self, num_classes: int, backbone: Backbone, *, max_depth: float | None = 88.0, **kwargs: Any
    ) -> None:
        super().__init__(num_classes, backbone, max_depth=max_depth, **kwargs)

    def _add_layers(self) -> None:
        levels = self.backbone.feature_inputs(LEVELS)
        earlier = keras.Input(levels["P5"].shape[1:], dtype=levels["P5"].dtype, name="earlier")
        both = keras.layers.Concatenate(name="next_both")([earlier, levels["P5"]])
        features = self.builder.branch(levels | {"P5": both}, "next", narrow=True)
        offsets = self.builder.offset_head(features, "next_offset")
        self.next_head = keras.Model(levels | {"earlier": earlier}, offsets, name="next_head")

    def _pair_targets(self, frame: Instances, other: Instances, seed: Tensor | None) -> Tensors:
        return targets.offsets("next_offset", other, frame)

    def _training_maps(self, batch: Tensors, training: bool) -> Tensors:
        current, following = (
            self.backbone.features(self._padded(batch[key]), training=training)
            for key in ("image", "other_image")
        )
        maps = self._heads(current, training)
        return maps | self._offsets_back(following, current["P5"], training)

    def _kept_channels(self) -> int:
        return self.backbone.channels["P5"]

    def _frame_maps(
        self, image: Tensor, previous: Tensor, tracks: Tracks
    ) -> tuple[Tensors, Tensor]:
        features = self.backbone.features(image, training=False)
        earlier = _previous_or_current(previous, features["P5"])
        back = self._offsets_back(features, earlier, training=False)
        return self._heads(features, training=False) | back, features["P5"]

    def _offsets_back(self, features: Tensors, earlier: Tensor, training: bool) -> Tensors:
        inputs = {level: features[level] for level in LEVELS} | {"earlier": earlier}
        return {"next_offset": self.next_head(inputs, training=training)}


def _previous_or_current(previous: Tensor, current: Tensor) -> Tensor:
    """Returns `previous` as a batch of one, or `current` for a clip's first frame."""
    if isinstance(rows := ops.shape(previous)[0], int):
        return ops.cast(previous[None], current.dtype) if rows else current
    chosen = ops.cond(rows > 0, lambda: ops.cast(previous[None], current.dtype), lambda: current)
    return ensure_shape(chosen, current.shape)
