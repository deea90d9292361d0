"""The colour statistics that pretrained networks expect."""

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.precision import dtype_of

IMAGENET_STATISTICS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""The mean and the standard deviation of RGB in 0..1."""


def standardize(images: Tensor) -> Tensor:
    """Normalises float RGB `[..., 3]` in 0..255 by ImageNet's mean and standard deviation."""
    mean, deviation = (
        ops.array([255 * value for value in values], dtype_of(images))
        for values in IMAGENET_STATISTICS
    )
    return (images - mean) / deviation
