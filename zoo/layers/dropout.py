"""Dropout that does not depend on how a batch is shared out."""

import keras
from keras import ops

from zoo.ops import random
from zoo.ops.backend import Tensor


@keras.saving.register_keras_serializable("zoo")
class Dropout(keras.layers.Dropout):
    """Keras' layer, but inside a zoo model's `fit` its masks come from `zoo.ops.random`.

    There each sample has a mask of its own, whatever the first entry of `noise_shape`.
    """

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        """Drops values of `[B, ...]` in training, and keeps the shape."""
        if not (training and self.rate > 0 and random.in_step()):
            return super().call(inputs, training=training)
        shape = list(ops.shape(inputs))
        for axis, size in enumerate(self.noise_shape or ()):
            if axis > 0 and size is not None:
                shape[axis] = size
        kept = ops.cast(random.uniform(shape) >= self.rate, inputs.dtype)
        return inputs * kept / (1 - self.rate)
