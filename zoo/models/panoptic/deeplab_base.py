"""What Panoptic-DeepLab and its trackers share: two branches, targets, losses and decoding."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import keras
from keras import ops

from zoo import losses
from zoo.engine import keras_hooks
from zoo.engine.phase import Batch, Losses
from zoo.losses import regression
from zoo.models.backbones.backbone import Backbone
from zoo.models.heads import aspp
from zoo.models.heads.panoptic_heads import DecoderBuilder
from zoo.models.panoptic import targets
from zoo.models.panoptic.base import PanopticTaskModel
from zoo.models.panoptic.grouping import Grouping, Segments
from zoo.models.panoptic.targets import Instances
from zoo.models.pixel_losses import at_pixels, pixel_terms
from zoo.ops.backend import Tensor, Tensors, tf
from zoo.ops.image import instances
from zoo.ops.image.resizing import resize
from zoo.ops.indexing import ensure_shape
from zoo.ops.precision import at_least_float32

LEVELS = ("P2", "P3", "P5")


class PanopticDeepLabBase(PanopticTaskModel):
    """A semantic branch and an instance branch on a backbone. See `PanopticTaskModel` for more.

    Args:
        grouping: Used where a call names no other.
        filters: The width of ASPP and the semantic branch. The other widths follow it.
        atrous_rates: By default 3, 6 and 9 at output stride 32, scaled for other strides.
        norm: "batch" or "group". By default batch norm, unless the backbone has group norm.
        sigma: The spread of a centre in the heatmap, in pixels.
        small_area: In the semantic loss, an instance of fewer pixels weighs `small_weight`.
    """

    default_loss_weights: ClassVar = {"center": 200.0, "depth": 0.1} | dict.fromkeys(
        ["offset", "motion", "next_offset"], 0.01
    )
    last_layers: ClassVar = {
        "semantic": r"^head/logits/",
        "instance": r"head/(center|offset|motion|next_offset)/",
    }
    grouping_settings = ("center_threshold", "center_window", "max_instances", "stuff_area")
    offset_heads: ClassVar[tuple[str, ...]] = ("offset",)

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        grouping: Grouping | None = None,
        filters: int = 256,
        atrous_rates: Sequence[int] | None = None,
        dropout: float = 0.1,
        norm: str | None = None,
        sigma: float = 8.0,
        small_area: int = 4096,
        small_weight: float = 3.0,
        **shared: Any,
    ) -> None:
        super().__init__(num_classes, backbone, **shared)
        backbone = self.backbone
        self.sigma, self.small_area, self.small_weight = sigma, small_area, small_weight
        self.grouping = grouping or Grouping()
        self.builder = builder = DecoderBuilder(
            filters,
            list(atrous_rates or aspp.default_rates(max(backbone.strides.values()))),
            dropout,
            norm or ("group" if backbone.norm == "group" else "batch"),
        )

        levels = backbone.feature_inputs(LEVELS)
        semantic = builder.branch(levels, "semantic")
        instance = builder.branch(levels, "instance", narrow=True)
        outputs = {
            "logits": builder.head(semantic, num_classes, "logits", filters),
            "center": builder.head(instance, 1, "center"),
            **{name: builder.offset_head(instance, name) for name in self.offset_heads},
            **({"depth": builder.depth_head(semantic)} if self.max_depth else {}),
        }
        self.head = keras.Model(levels, outputs, name="head")
        self.supports_jit = False  # In `predict`, the number of centres decides shapes.
        self._add_layers()
        self.build()

    def with_targets(self, sample: Mapping[str, Tensor]) -> Tensors:
        """Adds what the heads should predict to one augmented sample, for `Dataset.map`.

        A batch that lacks this gets it inside the training step, where XLA cannot compile it.

        Args:
            sample: "image", `[H, W, 3]`; and int `[H, W]` maps "mask" and "instances", in which 0
                is stuff or a crowd. Optionally "depth" in metres, with 0 where it is unknown.
        """
        sample, size = self._checked(sample), sample["image"].shape[:2]
        frame, *other = targets.find_instances(sample, self._is_thing())
        is_small = instances.paint(frame.areas < self.small_area, frame.numbers)
        is_ignored = (frame.classes == self.ignore_label) | frame.is_crowd
        added = {
            "mask_weights": frame.runs.paint(tf.where(is_small, float(self.small_weight), 1.0)),
            "center": targets.heatmap(frame, self.sigma)[..., None],
            "center_weights": frame.runs.paint(ops.cast(~is_ignored, "float32")),
            **targets.offsets("offset", frame, frame),
            **(self._pair_targets(frame, other[0], sample.get("seed")) if other else {}),
        }
        for target in added.values():
            target.set_shape([*size, *target.shape[2:]])
        return sample | added

    def compute_losses(self, batch: Batch, training: bool) -> Losses:
        """Returns the loss of each head. Compiled losses and metrics apply to the semantic head."""
        batch = self._with_checked_classes(self.unpack(batch)[0])
        if "center" not in batch:
            batch = self._batch_with_targets(batch)
        maps = {
            name: at_pixels(at_least_float32(head), batch["image"], self.to_training_scale.stride)
            for name, head in self._training_maps(batch, training).items()
        }

        logits, masks = maps.pop("logits"), batch["mask"]
        if keras_hooks.compiled_metrics(self) is not None:
            self.update_metrics(masks, ops.softmax(logits))
        semantic = self.compile_options.losses or {
            "semantic": losses.PixelCrossEntropy(self.ignore_label, hard_fraction=0.2)
        }
        terms = pixel_terms(semantic, masks, logits, batch["mask_weights"])
        if self.max_depth:
            if "depth" not in batch:
                warnings.warn(
                    'The batch has no "depth", so the depth head does not learn.', stacklevel=2
                )
            depth = self._metres(maps.pop("depth"))
            terms["depth"] = regression.depth_error(batch.get("depth", 0 * depth), depth)
        for name, predicted in maps.items():
            error = regression.squared_error if name == "center" else regression.absolute_error
            terms[name] = error(batch[name], predicted, batch[f"{name}_weights"])
        return terms

    def get_config(self) -> dict[str, Any]:
        names = "sigma", "small_area", "small_weight"
        return {
            **super().get_config(),
            **{name: getattr(self, name) for name in names},
            **vars(self.builder),
            "grouping": keras.saving.serialize_keras_object(self.grouping),
        }

    def _add_layers(self) -> None:
        """Creates what a model has beyond `head`."""

    def _pair_targets(self, frame: Instances, other: Instances, seed: Tensor | None) -> Tensors:
        return {}

    def _training_maps(self, batch: Tensors, training: bool) -> Tensors:
        """Returns the heads' outputs, each at its own stride, for the padded images."""
        raise NotImplementedError

    def _heads(self, features: Tensors, training: bool) -> Tensors:
        return self.head({level: features[level] for level in LEVELS}, training=training)

    def _decode(
        self, coarse: Tensors, scaled_size: Tensor, size: Tensor, grouping: Grouping | None
    ) -> tuple[Segments, Tensors]:
        """Groups one image's `[h, w, C]` outputs. Also returns motion and depth at `size`."""
        maps = {name: ops.cast(head, "float32") for name, head in coarse.items()}
        for name in maps.keys() - {"logits", "offset"}:
            maps[name] = resize(maps[name], scaled_size if name == "center" else size)
        maps["center"] = maps["center"][..., 0]
        if self.max_depth:
            maps["depth"] = self._metres(maps["depth"])
        group = grouping or self.grouping
        return group(maps, self._is_thing(), void=self.ignore_label, size=size), maps

    def _pack_outputs(
        self, segments: Segments, ids: Tensor, maps: Tensors, grouping: Grouping | None
    ) -> Tensors:
        rows, count = (grouping or self.grouping).max_instances, ops.shape(ids)[0]
        listed = {"ids": ids, "classes": segments.classes, "scores": segments.scores}
        return {
            "labels": segments.labels,
            "instances": instances.paint(ids, segments.instance_map),
            **({"depth": maps["depth"]} if self.max_depth else {}),
            **{
                name: ensure_shape(ops.pad(values, [(0, rows - count)]), [rows])
                for name, values in listed.items()
            },
            "count": ops.cast(count, "int32"),
        }

    def _metres(self, logits: Tensor) -> Tensor:
        return self.max_depth * ops.sigmoid(logits[..., 0])
