"""Finds the builders of generators and discriminators by name.

A builder takes `image_shape`, (height, width, channels), and returns a Keras model on images in
-1..1. If it can be conditioned on a class, it takes `num_classes`, and its model then has int32
labels, `[B]`, as a second input.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import keras

from zoo import layers
from zoo.errors import UserError
from zoo.layers.norm import normalize
from zoo.layers.resampling import DownConv, UpConv
from zoo.registry import Registry

Shape = tuple[int, int, int]
Builder = TypeVar("Builder", bound=Callable[..., keras.Model])

_builders: Registry[Callable[..., keras.Model]] = Registry("network")


def register_network(builder: Builder) -> Builder:
    """Makes a function known by its name, for `model.generator` and `model.discriminator`."""
    _builders.add(builder.__name__, builder, builder.__module__)
    return builder


def list_networks() -> list[str]:
    """Returns the names of the registered generators and discriminators."""
    return sorted(_builders)


def create_network(name: str, /, **kwargs: Any) -> keras.Model:
    """Builds the generator or discriminator that is registered as `name`."""
    signature = inspect.signature(_builders.find(name))
    try:
        signature.bind(**kwargs)
    except TypeError as error:
        if "num_classes" in kwargs.keys() - signature.parameters.keys():
            raise UserError(
                f"{name} cannot be conditioned on a class. The residual networks can."
            ) from None
        raise UserError(f"{name} {error}. It takes {', '.join(signature.parameters)}.") from None
    try:
        return _builders[name](**kwargs)
    except (TypeError, ValueError) as error:
        if isinstance(error, UserError):
            raise
        raise UserError(f"{name} cannot be built with {kwargs}: {error}") from error


def halvings(name: str, image_shape: Shape, down_to: int) -> int:
    """Returns how often both sides can be halved before the shorter falls below `down_to`."""
    (height, width, _), count = image_shape, 0
    while height % 2 == width % 2 == 0 and min(height, width) >= 2 * down_to:
        height, width, count = height // 2, width // 2, count + 1
    if not count or min(height, width) >= 2 * down_to:
        raise UserError(
            f"{name} cannot halve {image_shape[0]}x{image_shape[1]} pixels down to under "
            f"{2 * down_to}. Use a size such as 32, 64 or 128."
        )
    return count


def normal_initializer() -> dict[str, Any]:
    """Returns the kernel initializer that DCGAN, pix2pix and CycleGAN were tuned for."""
    return {"kernel_initializer": keras.initializers.RandomNormal(stddev=0.02)}


def resample(
    features: keras.KerasTensor,
    filters: int,
    name: str,
    norm: str | None,
    *,
    up: bool = False,
    stride: int = 2,
) -> keras.KerasTensor:
    """Adds a 4x4 conv and a norm, which shrink `[B, H, W, C]` by `stride`, or enlarge if `up`."""
    kind = UpConv if up else DownConv
    conv = kind(
        filters, 4, stride, "same", use_bias=norm is None, name=name, **normal_initializer()
    )
    return normed(conv(features), norm, name)


def normed(features: keras.KerasTensor, norm: str | None, name: str) -> keras.KerasTensor:
    """Adds the norm layer named by `norm`, if any, on `[B, H, W, C]`."""
    if norm == "instance":
        return layers.InstanceNormalization(name=f"{name}_norm")(features)
    if norm not in ("batch", "group", None):
        raise UserError(f"norm must be batch, group, instance or null, not {norm!r}.")
    return features if norm is None else normalize(features, norm, f"{name}_norm")
