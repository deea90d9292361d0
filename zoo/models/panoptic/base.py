"""What all panoptic and video models share: what their labels mean, and their output keys."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import keras
from keras import ops

from zoo.engine.label_errors import checked_classes
from zoo.engine.phase import Batch
from zoo.engine.stock_losses import ignored_labels
from zoo.errors import UserError
from zoo.layers.resizing import ToTrainingScale
from zoo.models.backbones.backbone import Backbone
from zoo.models.panoptic.grouping import Grouping
from zoo.models.task import TaskModel
from zoo.ops import random
from zoo.ops.backend import Tensor, Tensors, tf
from zoo.ops.loops import scan
from zoo.ops.precision import dtype_of


class PanopticTaskModel(TaskModel):
    """Gives each pixel a class and an instance. A subclass adds its heads, and calls `build`.

    Args:
        things: The ids of the classes that have instances. By default all but 0.
        ignore_label: The label of void, in what the model learns from and in its predictions.
        divisor: A predicted panoptic id is its class times this, plus its instance.
        category_ids: The number by which the data knows each class. By default its id.
        max_depth: Adds a head for depths up to this many metres.
        image_size: The scale that inference resizes to: a short side, or (height, width).
    """

    label_keys: ClassVar[tuple[str, ...]] = ("mask", "instances")
    max_segments: int | None = None
    """The most segments that it can learn from or find in one image, if it has such a limit."""
    export_formats: ClassVar[tuple[str, ...]] = ("saved_model",)
    grouping_settings: ClassVar[tuple[str, ...]] = ()
    """The arguments of a `Grouping` that mean something to it."""

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        things: Sequence[int] | None = None,
        ignore_label: int = 255,
        divisor: int = 1000,
        class_names: Sequence[str] | None = None,
        category_ids: Sequence[int] | None = None,
        max_depth: float | None = None,
        image_size: int | Sequence[int] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(num_classes, backbone, {}, class_names, name)
        self.things = sorted(range(1, num_classes) if things is None else things)
        if not set(self.things) <= set(range(num_classes)) - {ignore_label}:
            raise UserError(f"things must be among the {num_classes} class ids. Got {things}.")
        if category_ids is not None and len(category_ids) != num_classes:
            raise UserError(
                f"There are {len(category_ids)} category_ids for {num_classes} classes."
            )
        self.category_ids = list(category_ids or range(num_classes))
        self.ignore_label, self.divisor, self.max_depth = ignore_label, divisor, max_depth
        self.to_training_scale = ToTrainingScale(
            image_size or self.backbone.image_size, self.backbone.size_divisor
        )

    def with_targets(self, sample: Mapping[str, Tensor]) -> Tensors:
        """Adds the training targets, if any, to one augmented sample of `[H, W, ...]` maps."""
        return dict(sample)

    def unpack(self, batch: Batch) -> tuple[Any, Any, Any]:
        """Takes one dict, or `(images, labels)` with the labels in a dict."""
        images, labels, sample_weight = super().unpack(batch)
        has_dict = isinstance(images if labels is None else labels, Mapping)
        if sample_weight is not None or not has_dict:
            raise UserError(
                f"A batch must be a dict of image, {', '.join(self.label_keys)}, or a pair of "
                "images and such a dict, without sample weights."
            )
        inputs = images if isinstance(images, Mapping) else {"image": images}
        return {**inputs, **(labels or {})}, None, None

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            **{name: getattr(self, name) for name in ("ignore_label", "divisor", "max_depth")},
            "things": list(self.things),
            "category_ids": list(self.category_ids),
        }

    def _checked(self, sample: Mapping[str, Tensor]) -> Tensors:
        """Checks one sample's keys, and returns it with its labels as `[H, W]`."""
        if missing := [key for key in ("image", *self.label_keys) if key not in sample]:
            raise UserError(
                f"{type(self).__name__} learns from samples with {', '.join(missing)}, "
                "which these samples lack."
            )
        return {
            key: value[..., 0] if key in self.label_keys and len(value.shape) == 3 else value
            for key, value in sample.items()
        }

    def _with_checked_classes(self, batch: Tensors) -> Tensors:
        """Reports class ids that are out of range, in the masks that the batch has."""
        ignored = {self.ignore_label, *(ignored_labels(self.compile_options.losses.values()) or ())}
        keys = [key for key in ("mask", "other_mask") if key in batch]
        return batch | {key: checked_classes(batch[key], self.num_classes, ignored) for key in keys}

    def _batch_with_targets(self, batch: Tensors) -> Tensors:
        seeds = random.uniform([ops.shape(batch["image"])[0], 2]) * 2**23
        batch = {"seed": ops.cast(seeds, "int64"), **keras.tree.map_structure(ops.array, batch)}
        one = {key: tf.TensorSpec(value.shape[1:], value.dtype) for key, value in batch.items()}
        with_targets = tf.function(self.with_targets, autograph=False).get_concrete_function(one)
        types = {key: value.dtype for key, value in with_targets.structured_outputs.items()}
        return tf.map_fn(with_targets, batch, fn_output_signature=types)

    def _output_dtypes(self) -> dict[str, str]:
        whole = dict.fromkeys(["labels", "instances", "ids", "classes", "count"], "int32")
        return whole | dict.fromkeys(["scores", *["depth"] * bool(self.max_depth)], "float32")

    def _is_thing(self) -> Tensor:
        return ops.array([label in self.things for label in range(self.num_classes)])


class PanopticSegmenter(PanopticTaskModel):
    """Segments single images. A call is `segment`."""

    def call(self, images: Tensor) -> Tensors:
        """Calls `segment` on `[B, H, W, 3]`."""
        return self.segment(images)

    def segment(self, images: Tensor, grouping: Grouping | None = None) -> Tensors:
        """Segments images of any size. Evaluation, prediction and export all come through here.

        Args:
            images: RGB `[B, H, W, 3]` in 0..255.
            grouping: Replaces the model's own settings for making segments.

        Returns:
            "labels", int32 `[B, H, W]`; "instances", likewise, numbered from 1 with 0 for stuff and
            void; and their "ids", "classes" and "scores", `[B, max_instances]`, of which the first
            "count", `[B]`, are real. With a depth head, "depth" in metres, `[B, H, W]`.
        """
        raise NotImplementedError


class Tracker(PanopticTaskModel):
    """Segments a clip frame by frame, so that an object keeps its id. A call is `track_clip`.

    It learns from pairs of frames: a sample also has "other_image", "other_mask" and
    "other_instances", in which an object has the same class and number.

    >>> model = models.MotionDeepLab(3, models.ResNetMini(), filters=8)
    >>> state = model.initial_state()
    >>> for frame in np.zeros((2, 32, 64, 3), "uint8"):
    ...     outputs, state = model.track(frame, state)
    >>> tuple(outputs["instances"].shape)
    (32, 64)

    Args:
        vpq_windows: The numbers of frames over which its data set averages VPQ.

    Attributes:
        other_frame: Which that is: -1 for the frame before, 1 for the one after.
    """

    other_frame: ClassVar[int]
    label_keys = ("mask", "instances", "other_mask", "other_instances")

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

    def call(self, frames: Tensor) -> Tensors:
        """Calls `track_clip` on `[T, H, W, 3]`."""
        return self.track_clip(frames)

    def initial_state(self) -> Tensors:
        """Returns the state for a clip's first frame. An axis that will grow has length 0."""
        raise NotImplementedError

    def track(
        self, frame: Tensor, state: Tensors, grouping: Grouping | None = None
    ) -> tuple[Tensors, Tensors]:
        """Segments the next frame. Evaluation, prediction and export all come through here.

        Args:
            frame: RGB `[H, W, 3]` in 0..255.
            state: `initial_state()`, or what the call on the frame before returned.
            grouping: Replaces the model's own settings for making segments.

        Returns:
            One image's part of what `PanopticDeepLab.segment` returns, with track ids for
            instance numbers, and the next state.
        """
        raise NotImplementedError

    def track_clip(self, frames: Tensor, grouping: Grouping | None = None) -> Tensors:
        """Tracks through a clip of T frames, `[T, H, W, 3]`. Each output gains a first axis T."""
        return scan(
            lambda frame, state: self.track(frame, state, grouping),
            ops.convert_to_tensor(frames),
            self.initial_state(),
            self._output_dtypes(),
        )

    def state_spec(self) -> dict[str, tf.TensorSpec]:
        """Returns the shapes and dtypes of a state, for tracing."""
        return {
            name: tf.TensorSpec([side or None for side in value.shape], dtype_of(value))
            for name, value in self.initial_state().items()
        }

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "vpq_windows": list(self.vpq_windows)}
