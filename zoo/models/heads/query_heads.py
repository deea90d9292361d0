"""The class of each query of a transformer's decoder."""

import keras
import numpy as np
from keras import ops

from zoo.layers.attention import Linear
from zoo.ops.backend import Tensor
from zoo.ops.precision import at_least_float32

_MIN_PROBABILITY = 1e-30


class QueryClassifier(keras.Layer):
    """Classifies each query, with a last class for "no object".

    A class's probability is the sum over its own logits of one softmax. So a published head can be
    kept whole on other classes, and predicts as before: "vehicle" owns the logits of car and bus,
    and "no object" those of every class that is not wanted.

    Attributes:
        owners: The class of each logit. The `spare` ones begin as "no object".
    """

    def __init__(self, width: int, num_classes: int, spare: int) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.logits = Linear(width, num_classes + 1 + spare)
        owners = np.minimum(np.arange(self.logits.units), num_classes)
        self.owners = self.add_weight(
            owners.shape, "zeros", trainable=False, autocast=False, name="owners"
        )
        self.owners.assign(owners)
        self.built = True

    def call(self, states: Tensor) -> Tensor:
        """Maps `[..., Q, width]` to log-probabilities `[..., Q, classes + 1]`."""
        per_logit = ops.softmax(at_least_float32(self.logits(states)))
        owners = ops.cast(ops.round(self.owners), "int32")
        probabilities = per_logit @ ops.one_hot(owners, self.num_classes + 1, dtype=per_logit.dtype)
        return ops.log(probabilities + _MIN_PROBABILITY)
