"""What the panoptic models share: the two branches, their targets, losses and decoding."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf
from keras import ops

from zoo import losses
from zoo.engine import keras_hooks
from zoo.engine.phase import Losses
from zoo.engine.stock_losses import loss_term, takes_logits
from zoo.errors import UserError
from zoo.layers.resizing import ToTrainingScale
from zoo.losses import regression
from zoo.models.backbones.backbone import Backbone
from zoo.models.heads import aspp
from zoo.models.heads.panoptic_heads import Parts
from zoo.models.panoptic import targets
from zoo.models.panoptic.grouping import Grouping, Segments
from zoo.models.panoptic.targets import Instances, Tensors
from zoo.models.task import TaskModel
from zoo.ops import instances, random
from zoo.ops.precision import at_least_float32
from zoo.ops.resizing import resize

LEVELS = ("P2", "P3", "P5")


class PanopticModel(TaskModel):
    """A semantic branch and an instance branch on a backbone.

    Args:
        things: The ids of the classes that have instances. By default all but 0.
        ignore_label: The label of void, in what the model learns from and in its answers.
        divisor: An answer's panoptic id is its class times this, plus its instance.
        category_ids: The number by which the data knows each class. By default its id.
        max_depth: Adds a head for depths up to this many metres.
        image_size: The scale that inference resizes to: a short side, or (height, width).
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
    offset_heads: ClassVar[tuple[str, ...]] = ("offset",)
    label_keys: ClassVar[tuple[str, ...]] = ("mask", "instances")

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
        grouping: Grouping | None = None,
        filters: int = 256,
        atrous_rates: Sequence[int] | None = None,
        dropout: float = 0.1,
        norm: str | None = None,
        sigma: float = 8.0,
        small_area: int = 4096,
        small_weight: float = 3.0,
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
        self.sigma, self.small_area, self.small_weight = sigma, small_area, small_weight
        self.grouping = grouping or Grouping()
        self.parts = parts = Parts(
            filters,
            list(atrous_rates or aspp.default_rates(max(backbone.strides.values()))),
            dropout,
            norm or ("group" if backbone.norm == "group" else "batch"),
        )

        levels = backbone.feature_inputs(LEVELS)
        semantic = parts.branch(levels, "semantic")
        instance = parts.branch(levels, "instance", narrow=True)
        outputs = {
            "logits": parts.head(semantic, num_classes, "logits", filters),
            "center": parts.head(instance, 1, "center"),
            **{name: parts.offset_head(instance, name) for name in self.offset_heads},
            **({"depth": parts.depth_head(semantic)} if max_depth else {}),
        }
        self.head = keras.Model(levels, outputs, name="head")
        self.to_training_scale = ToTrainingScale(
            image_size or backbone.image_size, max(backbone.strides.values())
        )
        self._add_layers()
        self.build()

    def with_targets(self, sample: Mapping[str, tf.Tensor]) -> Tensors:
        """Adds what the heads should predict to one augmented sample, for `Dataset.map`.

        A batch that lacks this gets it inside the training step, where XLA cannot compile it.

        Args:
            sample: "image", `[H, W, 3]`; and int `[H, W]` maps "mask" and "instances", in which 0
                is stuff or a crowd. Optionally "depth" in metres, with 0 where it is unknown.
        """
        if missing := [key for key in ("image", *self.label_keys) if key not in sample]:
            raise UserError(f"{type(self).__name__} learns from samples with {', '.join(missing)}.")
        size = sample["image"].shape[:2]
        sample = {
            key: value[..., 0] if key in self.label_keys and len(value.shape) == 3 else value
            for key, value in sample.items()
        }
        own, *other = targets.find_instances(sample, self._is_thing())
        is_void = tf.cast(sample["mask"], tf.int32) == self.ignore_label
        is_small = instances.paint(own.areas < self.small_area, own.owners)
        made = {
            "mask_weights": tf.where(is_small, float(self.small_weight), 1.0),
            "center": targets.heatmap(own, self.sigma)[..., None],
            "center_weights": tf.cast(~(is_void | own.is_crowd), tf.float32),
            **targets.offsets("offset", own, own),
            **(self._pair_targets(own, other[0], sample.get("seed")) if other else {}),
        }
        for each in made.values():
            each.set_shape([*size, *each.shape[2:]])
        return sample | made

    def unpack(self, batch: Any) -> tuple[Any, Any, Any]:
        """Takes one dict, or `(images, labels)` with the labels in a dict."""
        images, labels, sample_weight = super().unpack(batch)
        if sample_weight is not None or not isinstance(
            images if labels is None else labels, Mapping
        ):
            raise UserError(
                f"A batch must be a dict of image, {', '.join(self.label_keys)}, or a pair of "
                "images and such a dict, without sample weights."
            )
        inputs = images if isinstance(images, Mapping) else {"image": images}
        return {**inputs, **(labels or {})}, None, None

    def compute_losses(self, batch: Any, training: bool) -> Losses:
        """The compiled losses and metrics are the semantic ones."""
        batch, _, _ = self.unpack(batch)
        if "center" not in batch:
            batch = self._batch_with_targets(batch)
        _, height, width, _ = ops.shape(batch["image"])
        padded_size = [side + -side % self.to_training_scale.stride for side in (height, width)]
        maps = {
            name: resize(at_least_float32(each), padded_size)[:, :height, :width]
            for name, each in self._training_maps(batch, training).items()
        }

        logits, masks = maps.pop("logits"), batch["mask"]
        if keras_hooks.compiled_metrics(self) is not None:
            self.update_metrics(masks, ops.softmax(logits))
        semantic = self.compile_options.losses or {
            "semantic": losses.PixelCrossEntropy(self.ignore_label, hard_fraction=0.2)
        }
        terms = {}
        for name, loss in semantic.items():
            y_pred = logits if takes_logits(loss) else ops.softmax(logits)
            terms[name] = loss_term(loss, masks, y_pred, batch["mask_weights"])
        if self.max_depth:
            depth = self._metres(maps.pop("depth"))
            terms["depth"] = regression.depth_error(batch.get("depth", 0 * depth), depth)
        for name, predicted in maps.items():
            error = regression.squared_error if name == "center" else regression.absolute_error
            terms[name] = error(batch[name], predicted, batch[f"{name}_weights"])
        return terms

    def get_config(self) -> dict[str, Any]:
        names = "ignore_label", "divisor", "max_depth", "sigma", "small_area", "small_weight"
        return {
            **super().get_config(),
            **{name: getattr(self, name) for name in names},
            **vars(self.parts),
            "things": list(self.things),
            "category_ids": list(self.category_ids),
            "grouping": keras.saving.serialize_keras_object(self.grouping),
        }

    def _add_layers(self) -> None:
        """Creates what a model has beyond `head`."""

    def _pair_targets(self, own: Instances, other: Instances, seed: tf.Tensor | None) -> Tensors:
        return {}

    def _training_maps(self, batch: Tensors, training: bool) -> Tensors:
        """The heads' outputs, each at its own stride, for images padded to the backbone's."""
        raise NotImplementedError

    def _heads(self, features: Tensors, training: bool) -> Tensors:
        return self.head({level: features[level] for level in LEVELS}, training=training)

    def _batch_with_targets(self, batch: Tensors) -> Tensors:
        seeds = random.uniform([ops.shape(batch["image"])[0], 2]) * 2**23
        batch = {"seed": tf.cast(seeds, tf.int64), **tf.nest.map_structure(tf.identity, batch)}
        one = {key: tf.TensorSpec(each.shape[1:], each.dtype) for key, each in batch.items()}
        with_targets = tf.function(self.with_targets, autograph=False).get_concrete_function(one)
        types = {key: each.dtype for key, each in with_targets.structured_outputs.items()}
        return tf.map_fn(with_targets, batch, fn_output_signature=types)

    def _decode(
        self, coarse: Tensors, own_size: tf.Tensor, size: tf.Tensor, grouping: Grouping | None
    ) -> tuple[Segments, Tensors]:
        """Groups one image's `[h, w, C]` outputs. Also returns offsets and depth at `size`."""
        maps = {name: tf.cast(each, tf.float32) for name, each in coarse.items()}
        for name in maps.keys() - {"logits"}:
            maps[name] = resize(maps[name], own_size if name == "center" else size)
        maps["center"] = maps["center"][..., 0]
        if self.max_depth:
            maps["depth"] = self._metres(maps["depth"])
        return (grouping or self.grouping)(maps, self._is_thing(), void=self.ignore_label), maps

    def _answer(
        self, found: Segments, ids: tf.Tensor, maps: Tensors, grouping: Grouping | None
    ) -> Tensors:
        rows = (grouping or self.grouping).max_instances
        listed = {"ids": ids, "classes": found.classes, "scores": found.scores}
        return {
            "labels": found.labels,
            "instances": instances.paint(ids, found.owners),
            **({"depth": maps["depth"]} if self.max_depth else {}),
            **{
                name: tf.ensure_shape(tf.pad(each, [(0, rows - tf.size(ids))]), [rows])
                for name, each in listed.items()
            },
            "count": tf.size(ids),
        }

    def _answer_types(self) -> dict[str, tf.DType]:
        whole = dict.fromkeys(["labels", "instances", "ids", "classes", "count"], tf.int32)
        return whole | dict.fromkeys(["scores", *["depth"] * bool(self.max_depth)], tf.float32)

    def _is_thing(self) -> tf.Tensor:
        return tf.constant([label in self.things for label in range(self.num_classes)])

    def _metres(self, logits: tf.Tensor) -> tf.Tensor:
        return self.max_depth * ops.sigmoid(logits[..., 0])
