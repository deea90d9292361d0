"""Batch, frozen and group normalisation."""

import math
from typing import Any

import keras
from keras import ops

from zoo.errors import UserError, suggestion
from zoo.ops.backend import StaticShape, Tensor
from zoo.ops.batch_norm import batch_norm, frozen_batch_norm, fuses_frozen_norm
from zoo.ops.precision import at_least_float32

_EPSILON = 1e-5
# Averages about ten steps, so the moving statistics are usable after even a short run.
_MOMENTUM = 0.9


@keras.saving.register_keras_serializable("zoo")
class BatchNormalization(keras.layers.BatchNormalization):
    """Keras' layer, synchronised over replicas by default, fused, and stable far from 0."""

    is_frozen = False

    def __init__(self, *, synchronized: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.synchronized = synchronized  # Keras' constructor refuses it on other back ends.

    @property
    def trainable(self) -> bool:
        """Whether the layer learns. It is always False once the norm is frozen."""
        return super().trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        keras.Layer.trainable.fset(self, value and not self.is_frozen)

    def call(
        self, inputs: Tensor, training: bool | None = None, mask: Tensor | None = None
    ) -> Tensor:
        """Normalises `[B, ..., C]`, and keeps the shape."""
        rank = len(inputs.shape)
        is_plain = self.axis in (-1, rank - 1) and self.scale and self.center and not self.renorm
        learns = training and self.trainable
        if mask is not None or not (is_plain and (learns or fuses_frozen_norm(inputs, training))):
            return super().call(inputs, training=training, mask=mask)

        weights = self.gamma.value, self.beta.value
        if not learns:
            moments = self.moving_mean.value, self.moving_variance.value
            return frozen_batch_norm(inputs, *weights, *moments, self.epsilon)
        outputs, mean, variance = batch_norm(
            inputs, *weights, self.epsilon, synchronized=self.synchronized
        )
        for moving, latest in (self.moving_mean, mean), (self.moving_variance, variance):
            moving.assign(moving * self.momentum + latest * (1 - self.momentum))
        return ops.cast(outputs, self.compute_dtype)


@keras.saving.register_keras_serializable("zoo")
class FrozenBatchNormalization(BatchNormalization):
    """Batch norm whose statistics, scale and offset stay fixed, even in a trainable model."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        freeze_norm(self)


def freeze_norm(layer: keras.Layer) -> None:
    """Fixes a batch norm's statistics, scale and offset. Ours then ignore `trainable = True`."""
    if isinstance(layer, keras.layers.BatchNormalization):
        layer.is_frozen, layer.trainable = True, False


@keras.saving.register_keras_serializable("zoo")
class InstanceNormalization(keras.Layer):
    """Normalises each channel of each image by its own statistics, in inference too."""

    def build(self, input_shape: StaticShape) -> None:
        self.gamma = self.add_weight(input_shape[-1:], "ones", autocast=False, name="gamma")
        self.beta = self.add_weight(input_shape[-1:], "zeros", autocast=False, name="beta")

    def call(self, inputs: Tensor) -> Tensor:
        """Normalises `[B, H, W, C]` over H and W."""
        features = at_least_float32(inputs)
        centered = features - ops.mean(features, (1, 2), keepdims=True)
        variance = ops.mean(ops.square(centered), (1, 2), keepdims=True)
        scale = self.gamma.value * ops.rsqrt(variance + _EPSILON)
        return ops.cast(centered * scale + self.beta.value, self.compute_dtype)

    def compute_output_shape(self, shape: StaticShape) -> StaticShape:
        return shape


def normalize(
    features: keras.KerasTensor, norm: str, name: str, *, start_at_zero: bool = False
) -> keras.KerasTensor:
    """Adds a norm layer of the kind `norm` to a functional graph, on `[B, H, W, C]`."""
    shared: dict[str, Any] = {
        "epsilon": _EPSILON,
        "gamma_initializer": "zeros" if start_at_zero else "ones",
        "name": name,
    }
    if norm == "batch":
        return BatchNormalization(momentum=_MOMENTUM, **shared)(features)
    if norm == "frozen":
        return FrozenBatchNormalization(**shared)(features)
    if norm == "group":
        # Several channels to a group, or nothing would be left of a pooled 1x1 map.
        channels = features.shape[-1]
        groups = math.gcd(32, channels // math.gcd(channels, 4))
        return keras.layers.GroupNormalization(groups, **shared)(features)
    raise UserError(f"Unknown norm {norm!r}. {suggestion(norm, ['batch', 'frozen', 'group'])}")
