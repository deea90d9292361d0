"""The head of a dense detector, which predicts at each point of each level."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import keras

from zoo.layers import CenteredConv2D


class Branch(NamedTuple):
    """One kind of prediction: how many numbers it has at a point, and their first value.

    It is made at all levels, unless it names its own.
    """

    width: int
    bias: float = 0.0
    levels: Collection[str] | None = None


def dense_head(channels: Mapping[str, int], branches: Mapping[str, Branch]) -> keras.Model:
    """Builds a head from a dict of levels, `[B, h, w, C]`, to `[B, h, w, width]` for each branch.

    Its outputs are a dict by branch, of dicts by level. The levels share no weights.
    """
    dtype = keras.config.dtype_policy().compute_dtype
    inputs = {
        level: keras.Input((None, None, width), dtype=dtype, name=level)
        for level, width in channels.items()
    }
    outputs = {
        name: {
            level: CenteredConv2D(
                branch.width,
                1,
                kernel_initializer=keras.initializers.RandomNormal(stddev=0.01),
                bias_initializer=keras.initializers.Constant(branch.bias),
                name=f"{name}_{level}",
            )(features)
            for level, features in inputs.items()
            if level in (branch.levels or inputs)
        }
        for name, branch in branches.items()
    }
    return keras.Model(inputs, outputs, name="head")
