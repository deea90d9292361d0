"""Models that give a whole image a class, or several."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import keras
from keras import ops

from zoo import layers
from zoo.engine.label_errors import checked_classes
from zoo.engine.phase import Batch, Losses
from zoo.engine.stock_losses import ignored_labels, loss_term, takes_logits
from zoo.errors import UserError
from zoo.layers.resizing import ToCenterCrop
from zoo.models.backbones.backbone import Backbone
from zoo.models.registry import register
from zoo.models.task import TaskModel
from zoo.ops.backend import StaticShape, Tensor, Tensors
from zoo.ops.indexing import top_k
from zoo.ops.precision import at_least_float32


@dataclasses.dataclass(frozen=True)
class ClassSelection:
    """A classifier's inference settings: how it crops an image, and which classes it reports.

    Attributes:
        crop_fraction: It sees the middle of an image: this share of the largest crop that fits.
        flip: Averages its logits with those of the mirror image.
        top_k: How many classes a prediction ranks.
        threshold: With several labels an image, a class counts above this probability.
    """

    crop_fraction: float = 1.0
    flip: bool = False
    top_k: int = 5
    threshold: float = 0.5


@register
class Classifier(TaskModel):
    """A linear layer on any backbone's pooled features.

    A call maps RGB `[B, H, W, 3]` in 0..255 to probabilities, `[B, classes]`, at the images' own
    size. `fit` takes `(images, labels)`, with class ids `[B]` or probabilities `[B, classes]`.

    >>> model = models.Classifier(3, models.ResNetMini(), image_size=32)
    >>> tuple(model.classify(np.zeros((2, 40, 60, 3), "uint8"))["classes"].shape)
    (2, 3)

    Args:
        multi_label: Each class is a yes or no of its own, by a sigmoid in place of the softmax.
        dropout: The dropout rate on the pooled features.
        norm: "batch" standardises them, with which a head on a frozen backbone learns faster.
        label_smoothing: Applies to the default loss, which is cross-entropy.
        class_names: One per class. Unnamed classes are `class_<id>`.
        image_size: The side or (height, width) that `classify` resizes and crops to. By default
            the backbone's `input_shape`; without one, images stay as they are.
        stretch: `classify` resizes the whole image to that size, and crops nothing.

    Attributes:
        selection: Steers `classify`, and is saved with the model.
    """

    last_layers: ClassVar = {"semantic": r"^head/logits/"}
    inference_settings = ("selection",)
    selection = ClassSelection()
    to_training_scale: ToCenterCrop

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        multi_label: bool = False,
        dropout: float = 0.0,
        norm: str | None = None,
        label_smoothing: float = 0.0,
        class_names: Sequence[str] | None = None,
        image_size: int | Sequence[int] | None = None,
        stretch: bool = False,
        name: str | None = None,
    ) -> None:
        if num_classes < 2 - multi_label:
            raise UserError(
                f"num_classes is {num_classes}. A classifier needs two or more classes."
            )
        if norm not in (None, "batch"):
            raise UserError(f"norm must be None or 'batch', not {norm!r}.")
        arguments = {"multi_label": multi_label, "dropout": dropout, "norm": norm}
        arguments["label_smoothing"] = label_smoothing
        arguments |= {"stretch": True} if stretch else {}
        super().__init__(num_classes, backbone, arguments, class_names, name)
        self.multi_label, self.label_smoothing = multi_label, label_smoothing
        used = set(map(id, self.backbone.encoder_weights))
        for layer in self.backbone.layers:  # A neck that makes a pyramid has nothing to learn here.
            if layer.weights and used.isdisjoint(map(id, layer.weights)):
                layer.trainable = False

        pooled = features = keras.Input((self.backbone.pooled_channels,), dtype=self.compute_dtype)
        if norm:
            features = layers.BatchNormalization(momentum=0.9, name="norm")(features)
        features = layers.Dropout(dropout, name="dropout")(features)
        start = keras.initializers.RandomNormal(stddev=0.01)
        logits = keras.layers.Dense(num_classes, kernel_initializer=start, name="logits")(features)
        self.head = keras.Model(pooled, logits, name="head")
        self.to_training_scale = ToCenterCrop(image_size or self.backbone.image_size, stride=1)
        self.to_training_scale.stretch = stretch
        self.build()

    def infer_at(self, image_size: Sequence[int]) -> None:
        """Sets the size that `classify` resizes to, unless the network takes only one."""
        own = self.backbone.image_size
        if self.backbone.has_fixed_size and own and tuple(image_size) != tuple(own):
            raise UserError(f"This model has one size, {own[0]}x{own[1]}. Leave --image_size out.")
        super().infer_at(image_size)

    def call(self, images: Tensor, training: bool | None = None) -> Tensor:
        """Maps RGB `[B, H, W, 3]` in 0..255 to probabilities, `[B, classes]`."""
        return self._activated(self._logits(images, training))

    def compute_output_shape(self, input_shape: StaticShape) -> StaticShape:
        return (input_shape[0], self.num_classes)

    def classify(self, images: Tensor) -> Tensors:
        """Classifies images of any size. Evaluation, prediction and export all come through here.

        Args:
            images: RGB `[B, H, W, 3]` in 0..255.

        Returns:
            "probabilities", `[B, classes]`; the K likeliest "classes", int32 `[B, K]`; and their
            "scores", `[B, K]`, falling. With `multi_label` also "present", boolean `[B, classes]`.
        """
        crops = self.to_training_scale(images, zoom=1 / self.selection.crop_fraction)
        logits = self._logits(crops, training=False)
        if self.selection.flip:
            logits = (logits + self._logits(ops.flip(crops, 2), training=False)) / 2
        return self.rank(ops.cast(self._activated(logits), "float32"))

    def rank(self, probabilities: Tensor) -> Tensors:
        """Turns probabilities, `[B, classes]`, into the outputs of `classify`."""
        scores, classes = top_k(probabilities, self.selection.top_k)
        present = {"present": probabilities > self.selection.threshold} if self.multi_label else {}
        return {"probabilities": probabilities, "classes": classes, "scores": scores, **present}

    @property
    def levels(self) -> list[str]:
        """The features that the model reads: the pooled ones, and no pyramid level."""
        return ["pooled"]

    def encode(self, images: Tensor) -> Tensors:
        """Maps `[B, H, W, 3]` to "pooled", `[B, D]`, which a batch may cache as "encoded"."""
        pooled = self.backbone.pool(at_least_float32(images), training=False)
        return {"pooled": at_least_float32(pooled)}

    def unpack(self, batch: Batch) -> tuple[Any, Any, Any]:
        """Takes `(images, labels[, weights])`, or a dict with our keys or Keras'."""
        images, labels, sample_weight = super().unpack(batch)
        if isinstance(images, Mapping):
            for image_key, label_key in ("image", "label"), ("images", "labels"):
                if image_key in images and label_key in images:
                    return images[image_key], images[label_key], sample_weight
        if labels is None:
            raise UserError("A batch must be (images, labels), or a dict of 'image' and 'label'.")
        return images, labels, sample_weight

    def compute_losses(self, batch: Batch, training: bool) -> Losses:
        """Returns each compiled loss, on the labels as they are, or else cross-entropy."""
        images, labels, sample_weight = self.unpack(batch)
        labels = self._checked(labels)
        logits = self._logits(images, training, batch)
        probabilities = self._activated(logits)
        self.update_metrics(labels, probabilities, sample_weight)
        named = self.compile_options.losses
        if not named:
            kind = "binary_crossentropy" if self.multi_label else "categorical_crossentropy"
            options = {"from_logits": True, "label_smoothing": self.label_smoothing}
            loss = functools.partial(getattr(keras.losses, kind), **options)
            return {"cross_entropy": loss_term(loss, self._targets(labels), logits, sample_weight)}
        return {
            name: loss_term(
                loss, labels, logits if takes_logits(loss) else probabilities, sample_weight
            )
            for name, loss in named.items()
        }

    def _checked(self, labels: Tensor) -> Tensor:
        """Reports class ids that are out of range, unless the loss is the user's own."""
        named = self.compile_options.losses
        ignored = ignored_labels(named.values()) if named else set()
        if ignored is None or self.multi_label or tuple(labels.shape[1:]) not in ((), (1,)):
            return labels
        return checked_classes(labels, self.num_classes, ignored)

    def _targets(self, labels: Tensor) -> Tensor:
        """Converts labels to `[B, classes]`."""
        if len(labels.shape) == 2 and labels.shape[1] == self.num_classes:
            return labels
        if self.multi_label or tuple(labels.shape[1:]) not in ((), (1,)):
            ids = "" if self.multi_label else "class ids [batch], or "
            raise UserError(f"Labels must be {ids}[batch, {self.num_classes}], not {labels.shape}.")
        return ops.one_hot(ops.reshape(ops.cast(labels, "int32"), (-1,)), self.num_classes)

    def _logits(self, images: Tensor, training: bool | None, batch: Batch = None) -> Tensor:
        if encoded := self._encoded(images, batch):
            pooled = encoded["pooled"]
        else:
            pooled = self.backbone.pool(at_least_float32(images), training)
        return at_least_float32(self.head(pooled, training=training))

    def _activated(self, logits: Tensor) -> Tensor:
        return ops.sigmoid(logits) if self.multi_label else ops.softmax(logits)
