"""What all semantic segmentation models share: losses and inference."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from zoo import losses
from zoo.engine import keras_hooks
from zoo.engine.label_errors import checked_classes
from zoo.engine.loop.label_check import LabelCheck
from zoo.engine.phase import Batch, Losses
from zoo.engine.stock_losses import ignored_labels
from zoo.errors import UserError
from zoo.layers.resizing import ToTrainingScale
from zoo.models.backbones.backbone import Backbone
from zoo.models.pixel_losses import at_pixels, pixel_terms, subsampled
from zoo.models.task import TaskModel
from zoo.ops.backend import StaticShape, Tensor, Tensors
from zoo.ops.image.resizing import resize, size_of
from zoo.ops.image.strips import Strip, map_strips
from zoo.ops.indexing import argmax
from zoo.ops.kernels import use_tuned_kernels
from zoo.ops.loops import map_in_turn
from zoo.ops.precision import at_least_float32


@dataclasses.dataclass(frozen=True)
class TestTimeAugmentation:
    """The scales and flips whose predictions `Segmenter.segment` averages."""

    scales: tuple[float, ...] = (1.0,)
    flip: bool = False


@dataclasses.dataclass(frozen=True)
class _Unset:
    """Marks an argument that is left to the model. It shows what a new model has."""

    usual: Any

    def __repr__(self) -> str:
        return repr(self.usual)


OWN_SCALES: Any = _Unset((1.0,))
OWN_FLIP: Any = _Unset(False)


class Segmenter(TaskModel):
    """A backbone and a head. A call maps RGB `[B, H, W, 3]` in 0..255 to `[B, H, W, classes]`.

    >>> model = models.DeepLabV3(3, models.ResNetMini(), filters=8)
    >>> tuple(model.segment(np.zeros((1, 40, 60, 3), "uint8"))["labels"].shape)
    (1, 40, 60)

    Args:
        head: A functional model from a dict of feature levels to a dict with "logits" and,
            optionally, "auxiliary" logits, both at any stride. A subclass without one adds its
            own layers, and then calls `build`.
        arguments: The subclass's further constructor arguments, for saving.
        class_names: One per class. Unnamed classes are `class_<id>`.
        image_size: The scale that `segment` resizes to: a short side, or (height, width). By
            default the backbone's `input_shape`; without one, images keep their scale.
        activation: Applies to a plain call. None gives logits.
    """

    default_loss_weights: ClassVar = {"auxiliary": 0.4}
    last_layers: ClassVar = {"semantic": r"^head/(auxiliary_)?logits/"}
    export_formats: ClassVar[tuple[str, ...]] = ("saved_model", "onnx", "litert")
    inference_settings = ("test_time_augmentation",)
    test_time_augmentation = TestTimeAugmentation()
    label_step: ClassVar[int] = 1
    """Losses and metrics see only one pixel in a square of this side, which is much quicker."""
    output_stride: ClassVar[int | None] = None
    """The backbone's stride that it needs. With None, a recipe takes the backbone's dense one."""

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        head: keras.Model | None,
        arguments: Mapping[str, Any] | None = None,
        *,
        class_names: Sequence[str] | None = None,
        image_size: int | Sequence[int] | None = None,
        activation: str | None = "softmax",
        name: str | None = None,
    ) -> None:
        if num_classes < 2:
            raise UserError(f"num_classes is {num_classes}. Count the background as a class too.")
        arguments = {**(arguments or {}), "activation": activation}
        super().__init__(num_classes, backbone, arguments, class_names, name)
        self.head = head
        self.activation = keras.activations.get(activation)
        self.to_training_scale = ToTrainingScale(
            image_size or backbone.image_size, self.backbone.size_divisor
        )
        if head is not None:
            self.build()

    def call(self, images: Tensor, training: bool | None = None) -> Tensor:
        """Maps RGB `[B, H, W, 3]` in 0..255 to `[B, H, W, classes]`, through `activation`."""
        return self.activation(self._logits(images, training)["logits"])

    def compute_output_shape(self, input_shape: StaticShape) -> StaticShape:
        return (*input_shape[:3], self.num_classes)

    def segment(
        self, images: Tensor, scales: Sequence[float] = OWN_SCALES, flip: bool = OWN_FLIP
    ) -> dict[str, Tensor]:
        """Labels images of any size. Evaluation, prediction and export all give these labels.

        Args:
            images: RGB `[B, H, W, 3]` in 0..255.
            scales: Multiples of the training scale whose probabilities are averaged.
            flip: Adds the mirror image of each scale. Left out, both are those of the run that
                saved the model.

        Returns:
            "labels", int32 `[B, H, W]`, and the "logits" behind them, `[B, H, W, classes]`.
        """
        size = size_of(images)
        logits = _averaged([resize(view, size) for view in self._views(images, scales, flip)])
        return {"labels": argmax(logits, -1), "logits": logits}

    def predict_labels(
        self, images: Tensor, scales: Sequence[float] = OWN_SCALES, flip: bool = OWN_FLIP
    ) -> Tensor:
        """Returns `segment`'s labels, `[B, H, W]`, without holding the logits of all pixels."""
        if self._overrides_segment():
            return self.segment(images, scales, flip)["labels"]
        # Joining the strips takes several copies of them. A GPU has no lists of uint8 tensors.
        dtype = "uint8" if self.num_classes <= 256 and use_tuned_kernels() else "int32"

        def label(logits: Tensor, _: Strip) -> Tensors:
            return {"labels": ops.cast(argmax(logits, -1), dtype)}

        joined = self.map_logits(label, images, {"labels": dtype}, scales, flip)
        return ops.cast(joined["labels"], "int32")

    def map_logits(
        self,
        function: Callable[[Tensor, Strip], Tensors],
        images: Tensor,
        dtypes: Mapping[str, str],
        scales: Sequence[float] = OWN_SCALES,
        flip: bool = OWN_FLIP,
    ) -> Tensors:
        """Runs `function` on `segment`'s logits for `[B, H, W, 3]`, a strip of columns at a time.

        Args:
            function: Maps a strip's logits, `[B, H, n, classes]`, to outputs `[..., n]`.
            dtypes: Those of the outputs, by name.

        Returns:
            The outputs of all strips side by side, `[..., W]`.
        """
        if self._overrides_segment():
            views = [self.segment(images, scales=scales, flip=flip)["logits"]]
        else:
            views = self._views(images, scales, flip)
        return map_strips(
            lambda strip: function(_averaged([strip.resize(view) for view in views]), strip),
            size_of(images),
            ops.shape(images)[0] * self.num_classes * len(views),
            dtypes,
        )

    def _overrides_segment(self) -> bool:
        """Returns whether a subclass has its own `segment`, which must then not be bypassed."""
        return type(self).segment is not Segmenter.segment

    def _views(self, images: Tensor, scales: Sequence[float], flip: bool) -> list[Tensor]:
        """Returns the logits of each scale and flip, at the network's stride."""
        scales = self.test_time_augmentation.scales if scales is OWN_SCALES else scales
        flip = self.test_time_augmentation.flip if flip is OWN_FLIP else flip

        def mirrored(maps: list[Tensor]) -> list[Tensor]:
            """Mirrors every second map, if there are flips."""
            return [ops.flip(each, 2) if flip and n % 2 else each for n, each in enumerate(maps)]

        scaled = [self.to_training_scale(images, zoom=scale) for scale in scales]
        inputs = mirrored([each for each in scaled for _ in range(2 if flip else 1)])
        return mirrored(map_in_turn(lambda x: self._coarse_logits(x, False)["logits"], inputs))

    def unpack(self, batch: Batch) -> tuple[Any, Any, Any]:
        """Takes `(images, masks[, weights])`, or a dict with our keys or KerasCV's."""
        images, masks, sample_weight = super().unpack(batch)
        if isinstance(images, Mapping):
            for image_key, mask_key in ("image", "mask"), ("images", "segmentation_masks"):
                if image_key in images and mask_key in images:
                    return images[image_key], images[mask_key], sample_weight
        if masks is None:
            raise UserError("A batch must be (images, masks), or a dict of 'image' and 'mask'.")
        return images, masks, sample_weight

    def label_check(self) -> LabelCheck | None:
        """Returns a check for masks of 0 and 255, if there are two classes."""
        return _BinaryMaskCheck(self) if self.num_classes == 2 else None

    def compute_losses(self, batch: Batch, training: bool) -> Losses:
        """Returns each compiled loss, or cross-entropy. The first also trains an auxiliary head."""
        images, masks, sample_weight = self.unpack(batch)
        named = self.compile_options.losses or {"cross_entropy": losses.PixelCrossEntropy()}
        if (ignored := ignored_labels(named.values())) is not None:
            masks = checked_classes(masks, self.num_classes, ignored)
        logits = self._logits(images, training, batch, self.label_step)
        masks, sample_weight = (subsampled(x, self.label_step) for x in (masks, sample_weight))
        if keras_hooks.compiled_metrics(self) is not None:
            self.update_metrics(masks, self.activation(logits["logits"]), sample_weight)
        terms = pixel_terms(named, masks, logits["logits"], sample_weight, self.activation)
        if "auxiliary" in logits:
            first = {"auxiliary": next(iter(named.values()))}
            terms |= pixel_terms(first, masks, logits["auxiliary"], sample_weight, self.activation)
        return terms

    def _coarse_logits(
        self, images: Tensor, training: bool | None, batch: Batch = None
    ) -> dict[str, Tensor]:
        assert self.head is not None
        outputs = self.head(self._features(images, training, batch), training=training)
        return {name: at_least_float32(logits) for name, logits in outputs.items()}

    def _logits(
        self, images: Tensor, training: bool | None, batch: Batch = None, step: int = 1
    ) -> dict[str, Tensor]:
        """Returns logits for the pixels that `subsampled` keeps."""
        coarse = self._coarse_logits(self._padded(images), training, batch)
        divisor = self.to_training_scale.stride
        return {name: at_pixels(logits, images, divisor, step) for name, logits in coarse.items()}


def _averaged(views: list[Tensor]) -> Tensor:
    if len(views) == 1:
        return views[0]
    return ops.log(ops.maximum(sum(ops.softmax(view) for view in views) / len(views), 1e-30))


class _BinaryMaskCheck:
    def __init__(self, model: Segmenter) -> None:
        self._model = model
        self._labels: set[int] = set()

    def update(self, batch: Batch) -> bool:
        self._labels.update(np.unique(self._model.unpack(batch)[1]).tolist())
        return self._labels <= {0, 255}

    def problem(self) -> str | None:
        if 255 in self._labels and self._labels <= {0, 255}:
            return (
                "The first masks hold 255 and no 1. The label 255 is ignored, so the model learns "
                "nothing of class 1. If 255 marks your objects, pass `masks // 255`."
            )
        return None
