"""Makes a backbone of a Keras model, such as one of `keras.applications`."""

import math
import re
from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from zoo import layers
from zoo.engine import keras_hooks
from zoo.errors import UserError, suggestion
from zoo.layers.norm import freeze_norm
from zoo.models.backbones.backbone import Backbone

_PROBE_SIDE = 256
# The mean and deviation, on pixels in 0..255, of each mode of Keras' `preprocess_input`.
_STATISTICS = {
    "caffe": ((103.939, 116.779, 123.68), (1, 1, 1)),
    "tf": ((127.5,) * 3, (127.5,) * 3),
    "torch": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}
# By the names that `keras.applications` gives its models. The rest scale their input themselves.
_MODES = {
    r"resnet\d+|vgg1[69]": "caffe",
    r"resnet\d+v2|mobilenet(v2)?_\d.*|xception|inception_(resnet_)?v\d|nasnet.*": "tf",
    r"densenet\d*": "torch",
}


@keras.saving.register_keras_serializable("zoo")
class KerasBackbone(Backbone):
    """A functional or sequential model as a backbone. Task models wrap one by themselves.

    The model's layers are shared, not copied, and its batch norm and dropout become ours.

    >>> network = keras.applications.MobileNetV2(alpha=0.35, weights=None, input_shape=(96, 96, 3))
    >>> models.KerasBackbone(network).channels
    {'P2': 48, 'P3': 96, 'P4': 192, 'P5': 1280}
    >>> models.KerasBackbone(network, {"P3": "block_5_add"}).channels
    {'P3': 16}

    Args:
        levels: The layer whose output is each level, by name. By default the last at each stride.
        preprocessing: What the model expects in place of RGB in 0..255, as the mode of Keras'
            `preprocess_input`: "caffe", "tf", "torch" or None. "auto" knows `keras.applications`,
            and takes any other model to scale its own input.
        norm: "batch" or "frozen".
    """

    def __init__(
        self,
        model: keras.Model,
        levels: Mapping[str, str] | None = None,
        *,
        preprocessing: str | None = "auto",
        norm: str = "batch",
    ) -> None:
        inputs = getattr(model, "inputs", None) or []
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].shape[-1] != 3:
            raise UserError(
                f"{model.name} cannot be a backbone. Build it on one keras.Input((None, None, 3))."
            )
        if norm not in ("batch", "frozen"):
            raise UserError(f"norm must be batch or frozen, not {norm!r}.")
        adopt_layers(model, frozen=norm == "frozen")
        outputs = {k: v for k, v in keras_hooks.outputs_by_name(model).items() if len(v.shape) == 4}
        images = keras.Input(inputs[0].shape[1:], name="zoo_images")
        preprocessed = _preprocess(images, _mode(model, preprocessing))
        # `call` applies the layers one by one, so the new graph holds no nested model.
        maps = keras.Function(inputs[0], outputs).call(preprocessed)
        strides = _measure_strides(images, {name: maps[name] for name in outputs})
        levels = _last_at_each_stride(strides) if levels is None else levels
        output_stride = _checked_output_stride(levels, strides, model.name)
        pyramid = {level: maps[name] for level, name in sorted(levels.items())}
        super().__init__(
            images, pyramid, {"norm": norm}, output_stride=output_stride, name=model.name
        )

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Backbone:
        backbone = super().from_config(config)
        adopt_layers(backbone, frozen=backbone.norm == "frozen")
        return backbone

    def _is_saved_as_graph(self) -> bool:
        return True


def adopt_layers(network: keras.Model, *, frozen: bool) -> None:
    """Turns stock norm and dropout into ours, which are subclasses with no state of their own.

    `clone_model` would not reach those inside composite layers.
    """
    for layer in keras_hooks.sublayers(network, recursive=True):
        if type(layer) is keras.layers.BatchNormalization:
            layer.__class__ = layers.BatchNormalization
            layer.synchronized, layer.momentum = True, min(layer.momentum, 0.9)
        elif type(layer) is keras.layers.Dropout:
            layer.__class__ = layers.Dropout
        if frozen:
            freeze_norm(layer)


def _mode(model: keras.Model, preprocessing: str | None) -> str | None:
    if preprocessing == "auto":
        return next((mode for name, mode in _MODES.items() if re.fullmatch(name, model.name)), None)
    if preprocessing is not None and preprocessing not in _STATISTICS:
        advice = suggestion(str(preprocessing), _STATISTICS)
        raise UserError(f"Unknown preprocessing {preprocessing!r}. {advice}")
    return preprocessing


def _preprocess(images: keras.KerasTensor, mode: str | None) -> keras.KerasTensor:
    if mode is None:
        return images
    mean, deviation = _STATISTICS[mode]
    offsets = [-centre / std for centre, std in zip(mean, deviation, strict=True)]
    scaling = keras.layers.Rescaling([1 / std for std in deviation], offsets, name="zoo_scaling")
    return scaling(ops.flip(images, -1) if mode == "caffe" else images)


def _measure_strides(
    images: keras.KerasTensor, maps: dict[str, keras.KerasTensor]
) -> dict[str, float]:
    height, width = (side or _PROBE_SIDE for side in images.shape[1:3])
    probe = keras.KerasTensor((1, height, width, 3))
    probed = keras.Function(images, maps).compute_output_spec(probe)
    sides = {name: probed[name].shape[1] for name in maps}
    # A side that was rounded up, as "same" padding does, is still at its power of two.
    return {
        name: next((2**n for n in range(8) if -(-height // 2**n) == side), height / side)
        for name, side in sides.items()
        if side and (side > 1 or height <= 32)  # Not a squeeze-and-excite's pooled map.
    }


def _last_at_each_stride(strides: dict[str, float]) -> dict[str, str]:
    """Picks the last layer at each stride as that level.

    An exact stride wins over the near one of a padded or cropped map.
    """
    by_exactness = sorted(strides, key=lambda name: isinstance(strides[name], int))
    levels = {round(math.log2(strides[name])): name for name in by_exactness}
    return {f"P{level}": name for level, name in levels.items() if 2 <= level <= 5}


def _checked_output_stride(levels: Mapping[str, str], strides: dict[str, float], model: str) -> int:
    if not levels:
        raise UserError(f"{model} has no feature map at a stride of 4 to 32. Use another model.")
    for name in set(levels.values()) - strides.keys():
        advice = suggestion(name, strides).partition("Choose from")[0]
        raise UserError(
            f"{model} has no layer {name!r} that makes a feature map. {advice}"
            "If it is in a nested model, pass that one."
        )
    measured = {level: 2 ** round(math.log2(strides[name])) for level, name in levels.items()}
    output_stride = max(measured.values())
    deepest = max(output_stride, 8)  # A dilated network's last levels share a stride.
    for level, stride in measured.items():
        if not re.fullmatch(r"P\d", level) or stride != min(2 ** int(level[1]), deepest):
            raise UserError(
                f"The layer {levels[level]} has a stride of {stride}, so its level is "
                f"P{round(math.log2(stride))} and not {level}."
            )
    return output_stride
