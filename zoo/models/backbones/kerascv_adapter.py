"""Gives a KerasCV backbone our feature levels, norm and dropout."""

import os
from collections.abc import Sequence
from types import ModuleType
from typing import Any, ClassVar

import keras

from zoo import layers
from zoo.engine import keras_hooks
from zoo.errors import UserError
from zoo.models.backbones.backbone import Backbone, image_input
from zoo.models.backbones.functional import adopt_layers

_PROBE_SIZE = 64


class KerasCVBackbone(Backbone):
    """A KerasCV network with the levels P2 to P5.

    Args:
        weights: None, "imagenet" (KerasCV's preset, from Kaggle), or a `.weights.h5` file.
        output_stride: Only 32: these networks cannot be dilated.
        norm: "batch" or "frozen".
        input_shape: The size you will train at, which a task model takes as its `image_size`.
    """

    family: ClassVar[str]
    preset: ClassVar[str]
    settings: ClassVar[dict[str, Any]]

    def __init__(
        self,
        *,
        weights: str | os.PathLike[str] | None = None,
        output_stride: int = 32,
        norm: str = "batch",
        input_shape: Sequence[int | None] = (None, None, 3),
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        variant = type(self).__name__
        if output_stride != 32 or norm not in ("batch", "frozen"):
            raise UserError(
                f"{variant} has an output_stride of 32 and batch or frozen norm only, not "
                f"{output_stride} and {norm!r}. The ResNets have the other options."
            )
        family = getattr(import_kerascv().models, self.family)
        shape = image_input(input_shape).shape[1:]
        network = family(include_rescaling=True, input_shape=shape, **self.settings)
        if weights == "imagenet":
            network.set_weights(_preset_weights(family, f"{self.preset}_imagenet", variant))
        adopt_layers(network, frozen=norm == "frozen")
        _fix_names(network, frozen=norm == "frozen")

        super().__init__(
            network.input,
            _measure_levels(network),
            {"norm": norm, "input_shape": shape},
            name=name or self.preset,
            trainable=trainable,
        )
        self.is_pretrained = weights is not None
        if weights is not None and weights != "imagenet":
            self._load_keras_weights(weights)


def _preset_weights(family: type[keras.Model], preset: str, variant: str) -> list[Any]:
    way_out = (
        "Start from random weights (weights=None, or --backbone_weights=none), or use a ResNet."
    )
    if preset not in family.presets_with_weights:
        raise UserError(f"KerasCV has no ImageNet weights for {variant}. {way_out}")
    try:
        return family.from_preset(preset).get_weights()
    except Exception as error:  # Kaggle's client, HTTP and Keras each raise their own kinds.
        raise UserError(f"Could not fetch {preset} from Kaggle ({error}). {way_out}") from error


def import_kerascv() -> ModuleType:
    """Imports KerasCV, on demand because it is slow and holds Keras below 3.16."""
    try:
        import keras_cv
    except ImportError as error:
        raise UserError(
            f"KerasCV's backbones need keras-cv, which failed to import ({error}). "
            "Install keras-cv 0.9.0 with Keras 3.15, or use a ResNet."
        ) from error
    return keras_cv


def _fix_names(network: keras.Model, *, frozen: bool) -> None:
    """Gives the layers the stable names under which checkpoints and model files know them."""
    for layer in keras_hooks.sublayers(network, recursive=True):
        if frozen and type(layer) is layers.BatchNormalization:
            layer.__class__ = layers.FrozenBatchNormalization
        elif isinstance(layer, keras.Sequential):
            # KerasCV numbers these across the process, so names would differ from run to run.
            for index, step in enumerate(layer.layers):
                step.name = f"step{index}"
            if layer.name.startswith("conv_block"):
                layer.name = "conv_block"


def _measure_levels(network: keras.Model) -> dict[str, keras.KerasTensor]:
    """Finds the deepest map at each stride. KerasCV's own level names are not always strides."""
    maps = [network.get_layer(name).output for name in network.pyramid_level_inputs.values()]
    maps = [*(level for level in maps if level is not network.output), network.output]
    shapes = keras.Function(network.input, maps).compute_output_shape(
        (1, _PROBE_SIZE, _PROBE_SIZE, 3)
    )
    by_stride = {_PROBE_SIZE // shape[1]: out for shape, out in zip(shapes, maps, strict=True)}
    return {f"P{level}": by_stride[2**level] for level in range(2, 6)}
