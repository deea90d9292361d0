"""Motion-DeepLab (Weber et al., 2021) and ViP-DeepLab (Qiao et al., 2021)."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

from zoo.errors import UserError
from zoo.models.backbones.backbone import Backbone
from zoo.models.backbones.widening import WidenedFirstConv
from zoo.models.panoptic import targets, tracking
from zoo.models.panoptic.base import LEVELS, PanopticModel
from zoo.models.panoptic.grouping import Grouping
from zoo.models.panoptic.targets import Instances, Tensors
from zoo.models.panoptic.tracking import Tracks
from zoo.models.registry import register
from zoo.ops import instances


class Tracker(PanopticModel):
    """Segments a clip frame by frame, so that an object keeps its id. A call is `track_clip`.

    It learns from pairs of frames: a sample also has "other_image", "other_mask" and
    "other_instances", in which an object has the same class and number.

    Args:
        vpq_windows: The numbers of frames over which its data set averages VPQ.

    Attributes:
        other_frame: Which that is: -1 for the frame before, 1 for the one after.
    """

    other_frame: ClassVar[int]
    label_keys = ("mask", "instances", "other_mask", "other_instances")
    _link: ClassVar[Callable[..., tuple[tf.Tensor, Tracks]]]
    _link_head: ClassVar[str]

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        vpq_windows: Sequence[int] = (1, 2, 3, 4),
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, backbone, **kwargs)
        self.vpq_windows = list(vpq_windows)

    def call(self, frames: tf.Tensor) -> Tensors:
        return self.track_clip(frames)

    def initial_state(self) -> Tensors:
        """The state for a clip's first frame: no tracks, and nothing of a "previous" frame."""
        return Tracks.none()._asdict() | {"previous": tf.zeros([0, 0, self._kept_channels()])}

    def track(
        self, frame: tf.Tensor, state: Tensors, grouping: Grouping | None = None
    ) -> tuple[Tensors, Tensors]:
        """Segments the next frame. Evaluation, prediction and export all come through here.

        Args:
            frame: RGB `[H, W, 3]` in 0..255.
            state: `initial_state()`, or what the call on the frame before returned.

        Returns:
            One image's part of what `PanopticDeepLab.segment` returns, with track ids for
            instance numbers, and the next state.
        """
        scaled = self.to_training_scale(tf.convert_to_tensor(frame)[None])
        own_size, size = tf.shape(scaled)[1:3], tf.shape(frame)[:2]
        tracks = Tracks._make(state[name] for name in Tracks._fields)
        coarse, kept = self._frame_maps(scaled, state["previous"], tracks)
        found, maps = self._decode({k: v[0] for k, v in coarse.items()}, own_size, size, grouping)
        points = instances.pixel_grid(size, own_size)
        ids, tracks = type(self)._link(found, points, maps[self._link_head], tracks)
        state = tracks._asdict() | {"previous": tf.cast(kept[0], tf.float32)}
        return self._answer(found, ids, maps, grouping), state

    def track_clip(self, frames: tf.Tensor, grouping: Grouping | None = None) -> Tensors:
        """Tracks through a whole clip, `[T, H, W, 3]`. Each answer gains the axis T."""
        frames = tf.convert_to_tensor(frames)
        length = tf.shape(frames)[0]

        @tf.autograph.experimental.do_not_convert
        def advance(time: tf.Tensor, state: Tensors, so_far: Any) -> tuple[Any, ...]:
            answer, state = self.track(frames[time], state, grouping)
            return time + 1, state, {k: so_far[k].write(time, answer[k]) for k in so_far}

        answers = {k: tf.TensorArray(dtype, length) for k, dtype in self._answer_types().items()}
        shapes = {name: spec.shape for name, spec in self.state_spec().items()}
        _, _, answers = tf.while_loop(
            lambda time, *_: time < length,
            advance,
            (tf.constant(0), self.initial_state(), answers),
            (tf.TensorShape([]), shapes, dict.fromkeys(answers, tf.TensorShape(None))),
            parallel_iterations=1,
        )
        return {name: each.stack() for name, each in answers.items()}

    def state_spec(self) -> dict[str, tf.TensorSpec]:
        """The shapes and types of a state, for tracing."""
        return {
            name: tf.TensorSpec([side or None for side in each.shape], each.dtype)
            for name, each in self.initial_state().items()
        }

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "vpq_windows": list(self.vpq_windows)}

    def _kept_channels(self) -> int:
        raise NotImplementedError

    def _frame_maps(
        self, image: tf.Tensor, previous: tf.Tensor, tracks: Tracks
    ) -> tuple[Tensors, tf.Tensor]:
        """The heads' outputs for `[1, h, w, 3]`, and what to keep of it as "previous"."""
        raise NotImplementedError


@register
class MotionDeepLab(Tracker):
    """Also sees the frame before and its centres, and predicts where each object was in it."""

    other_frame = -1
    offset_heads = ("offset", "motion")
    _link, _link_head = tracking.follow_motion, "motion"

    def _add_layers(self) -> None:
        self.widening = WidenedFirstConv(self.backbone, further_channels=4)

    def _pair_targets(self, own: Instances, other: Instances, seed: tf.Tensor | None) -> Tensors:
        if seed is None:
            raise UserError("MotionDeepLab draws its training noise from each sample's 'seed'.")
        other, heatmap = targets.as_if_predicted(other, self.sigma, seed)
        return {"other_center": heatmap[..., None], **targets.offsets("motion", own, other)}

    def _training_maps(self, batch: Tensors, training: bool) -> Tensors:
        images, previous = (self._padded(batch[key]) for key in ("image", "other_image"))
        heatmaps = tf.image.pad_to_bounding_box(
            batch["other_center"], 0, 0, *keras.ops.shape(images)[1:3]
        )
        return self._maps(images, previous, heatmaps, training)

    def _kept_channels(self) -> int:
        return 3

    def _frame_maps(
        self, image: tf.Tensor, previous: tf.Tensor, tracks: Tracks
    ) -> tuple[Tensors, tf.Tensor]:
        centers = tracks.centers[tracks.ages == 0]
        heatmap = instances.heatmap(centers, tf.shape(image)[1:3], self.sigma)[None, ..., None]
        return self._maps(image, _or_own(previous, image), heatmap, training=False), image

    def _maps(self, images: Any, previous: Any, heatmaps: Any, training: bool) -> Tensors:
        further = tf.concat([previous / 127.5 - 1, tf.cast(heatmaps, previous.dtype)], axis=-1)
        return self._heads(self.widening(images, further, training=training), training)


@register
class ViPDeepLab(Tracker):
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
        features = self.parts.branch(levels | {"P5": both}, "next", narrow=True)
        offsets = self.parts.offset_head(features, "next_offset")
        self.next_head = keras.Model(levels | {"earlier": earlier}, offsets, name="next_head")

    def _pair_targets(self, own: Instances, other: Instances, seed: tf.Tensor | None) -> Tensors:
        return targets.offsets("next_offset", other, own)

    def _training_maps(self, batch: Tensors, training: bool) -> Tensors:
        own, following = (
            self.backbone.features(self._padded(batch[key]), training=training)
            for key in ("image", "other_image")
        )
        return self._heads(own, training) | self._offsets_back(following, own["P5"], training)

    def _kept_channels(self) -> int:
        return self.backbone.channels["P5"]

    def _frame_maps(
        self, image: tf.Tensor, previous: tf.Tensor, tracks: Tracks
    ) -> tuple[Tensors, tf.Tensor]:
        features = self.backbone.features(image, training=False)
        back = self._offsets_back(features, _or_own(previous, features["P5"]), training=False)
        return self._heads(features, training=False) | back, features["P5"]

    def _offsets_back(self, features: Tensors, earlier: tf.Tensor, training: bool) -> Tensors:
        inputs = {level: features[level] for level in LEVELS} | {"earlier": earlier}
        return {"next_offset": self.next_head(inputs, training=training)}


def _or_own(previous: tf.Tensor, own: tf.Tensor) -> tf.Tensor:
    """A clip's first frame is its own predecessor."""
    chosen = tf.cond(tf.size(previous) > 0, lambda: tf.cast(previous[None], own.dtype), lambda: own)
    return tf.ensure_shape(chosen, own.shape)
