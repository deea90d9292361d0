"""Layers that give the same result on any number of replicas, and are fast on a CPU."""

from zoo.layers.conv import CenteredConv2D, conv_norm
from zoo.layers.dropout import Dropout
from zoo.layers.norm import BatchNormalization, FrozenBatchNormalization, InstanceNormalization
from zoo.layers.resizing import ResizeLike
from zoo.layers.spectral import SpectralConv2D, SpectralDense

__all__ = [
    "BatchNormalization",
    "CenteredConv2D",
    "Dropout",
    "FrozenBatchNormalization",
    "InstanceNormalization",
    "ResizeLike",
    "SpectralConv2D",
    "SpectralDense",
    "conv_norm",
]
