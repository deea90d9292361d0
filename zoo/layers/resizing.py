"""Layers that change the size of a map."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from zoo.ops.resizing import resize, round_size, size_at_scale


@keras.saving.register_keras_serializable("zoo")
class ResizeLike(keras.layers.Layer):
    """Resizes the first of two `[B, H, W, C]` maps bilinearly to the size of the second."""

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        features, reference = inputs
        size = ops.shape(reference)[1:3]
        if tuple(features.shape[1:3]) == (1, 1):
            return ops.tile(features, (1, *size, 1))
        return resize(features, size)

    def compute_output_shape(self, shapes: list[tuple[Any, ...]]) -> tuple[Any, ...]:
        return (*shapes[1][:3], shapes[0][3])


class ToTrainingScale(keras.layers.Layer):
    """The first step of all inference: resizes `[B, H, W, 3]` to the scale the model learnt at.

    Sides are rounded to the network's stride, so that its output covers exactly the image.
    Without an `image_size`, images keep their own scale.
    """

    def __init__(self, image_size: int | Sequence[int] | None, stride: int) -> None:
        super().__init__(name="to_training_scale", dtype="float32")
        if isinstance(image_size, int):
            image_size = image_size, image_size
        self.image_size = None if image_size is None else (image_size[0], image_size[1])
        self.stride = stride

    def call(self, images: tf.Tensor, *, zoom: float = 1.0) -> tf.Tensor:
        size = tf.cast(tf.shape(images)[1:3], tf.float32)
        if self.image_size is None:
            size = round_size(size * zoom, self.stride)
        else:
            size = size_at_scale(size, self.image_size, zoom, self.stride)
        return resize(ops.cast(images, "float32"), size)
