"""Muon (Jordan et al., 2024) for convolutions. Keras' own applies it to dense layers alone."""

import keras
from keras import ops

from zoo.engine import keras_hooks
from zoo.engine.optimization.momentum import adam_update
from zoo.ops.backend import Tensor

_QUINTIC = 3.4445, -4.7750, 2.0315  # The steepest that keeps singular values near 1.
_ITERATIONS = 5
_ADAM_RMS = 0.2  # Scaled to this, an update takes Adam's learning rate (Liu et al., 2025).


@keras.saving.register_keras_serializable("zoo")
class ConvMuon(keras.optimizers.AdamW):
    """AdamW, except that a conv kernel moves along its momentum made orthogonal.

    All directions of a kernel then learn at one pace, so a new head needs far fewer steps. The
    momentum is Nesterov's, with the factor `beta_1`.
    """

    def update_step(
        self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor
    ) -> None:
        if len(variable.shape) != 4 or variable.shape[-1] == 1:  # Depthwise kernels mix nothing.
            adam_update(self, gradient, variable, learning_rate)
            return
        momentum, _ = keras_hooks.adam_moments(self, variable)
        gradient = ops.cast(gradient, variable.dtype)
        velocity = self.beta_1 * momentum + gradient
        self.assign(momentum, velocity)
        matrix = ops.reshape(gradient + self.beta_1 * velocity, (-1, variable.shape[-1]))
        rate = ops.cast(learning_rate, variable.dtype) * _ADAM_RMS * max(matrix.shape) ** 0.5
        direction = orthogonalized(matrix, self.epsilon)
        self.assign_sub(variable, rate * ops.reshape(direction, variable.shape))


def orthogonalized(matrix: Tensor, epsilon: float = 1e-7) -> Tensor:
    """Moves the singular values of `[M, N]` to about 1, by Newton-Schulz iteration.

    A matrix whose norm is far below `epsilon` stays near 0. Such is the momentum of a level that no
    object has reached for long. Its squares underflow, and the iteration would then diverge.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return ops.transpose(orthogonalized(ops.transpose(matrix), epsilon))
    a, b, c = _QUINTIC
    matrix = matrix / (ops.sqrt(ops.sum(ops.square(matrix))) + epsilon)
    for _ in range(_ITERATIONS):
        gram = matrix @ ops.transpose(matrix)
        matrix = a * matrix + (b * gram + c * (gram @ gram)) @ matrix
    return matrix
