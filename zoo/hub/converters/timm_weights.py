"""Loads timm's ResNets and MobileNets into Keras layers, without PyTorch."""

import re
from pathlib import Path

import keras

from zoo.hub.converters.tensors import Variables, assign_tensors, read_tensors

NORM_STATISTICS = r"\.(num_batches_tracked|running_mean|running_var)$"
"""May go unused: Keras counts no batches, and group norm takes only the scale and offset."""
_PARAMETERS = {
    "kernel": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}
# What timm calls our layers, in each kind of block that a MobileNet has.
_MOBILENET_ENDS = {
    "stem_conv": "conv_stem",
    "stem_norm": "bn1",
    "head_conv": "conv_head",
    "head_norm": "norm_head",
}
_UNIVERSAL = {"conv": "conv", "norm": "bn1"} | {
    f"{ours}_{layer}": f"{theirs}.{module}"
    for ours, theirs in zip(
        ("start", "expand", "middle", "project"),
        ("dw_start", "pw_exp", "dw_mid", "pw_proj"),
        strict=True,
    )
    for layer, module in (("conv", "conv"), ("norm", "bn"))
}
_INVERTED = {
    "expand_conv": "conv_pw",
    "expand_norm": "bn1",
    "depthwise_conv": "conv_dw",
    "depthwise_norm": "bn2",
    "squeeze": "se.conv_reduce",
    "excite": "se.conv_expand",
    "project_conv": "conv_pwl",
    "project_norm": "bn3",
}
_SEPARABLE = _INVERTED | {"depthwise_norm": "bn1", "project_conv": "conv_pw", "project_norm": "bn2"}


def load_timm_weights(
    backbone: keras.Model, path: Path, *, preactivation: bool, deep_stem: bool, prefix: str = ""
) -> None:
    """Fills every weight of `backbone` but a top for other classes, or fails.

    Args:
        prefix: The start of its tensors' names in the file of a larger model.
    """
    tensors = {
        name.removeprefix(prefix): tensor
        for name, tensor in read_tensors(path).items()
        if name.startswith(prefix)
    }
    variables = timm_variables(backbone, preactivation=preactivation, deep_stem=deep_stem)
    top = "head.fc" if preactivation else "fc"
    if (bias := variables.get(f"{top}.bias")) is not None:
        has_other_classes = f"{top}.bias" in tensors and tensors[f"{top}.bias"].shape != bias.shape
        if has_other_classes or prefix:
            del variables[f"{top}.weight"], variables[f"{top}.bias"]
    assign_tensors(variables, tensors, _mismatch(backbone, path), rf"{NORM_STATISTICS}|^{top}\.")


def load_mobilenet_weights(backbone: keras.Model, path: Path, stages: int) -> None:
    """Fills every weight of a MobileNet that has so many `stages` up to P5, or fails."""
    names = {layer.name for layer in backbone.layers}
    variables = {
        f"{_mobilenet_module(layer.name, names)}.{_PARAMETERS[weight.name]}": weight
        for layer in backbone.layers
        for weight in layer.weights
    }
    unused = rf"{NORM_STATISTICS}|^(blocks\.{stages}|conv_head|norm_head|classifier)\."
    assign_tensors(variables, read_tensors(path), _mismatch(backbone, path), unused)


def timm_variables(
    backbone: keras.Model, *, preactivation: bool = False, deep_stem: bool = False
) -> Variables:
    """Returns a ResNet's variables by the names that timm gives their tensors."""
    module_name = _v2_module if preactivation else _v1_module
    return {
        f"{module_name(layer.name, deep_stem)}.{_PARAMETERS[weight.name]}": weight
        for layer in backbone.layers
        for weight in layer.weights
    }


def _mismatch(backbone: keras.Model, path: Path) -> str:
    model = type(backbone).__name__
    return f"{path} is not for this {model}: {{}}. Use the file of the same timm model."


def _mobilenet_module(layer_name: str, all_names: set[str]) -> str:
    if not (match := re.fullmatch(r"(stage(\d)_block(\d))_(\w+)", layer_name)):
        return _MOBILENET_ENDS[layer_name]
    modules = _UNIVERSAL
    if f"{match[1]}_depthwise_conv" in all_names:
        modules = _INVERTED if f"{match[1]}_expand_conv" in all_names else _SEPARABLE
    return f"blocks.{match[2]}.{match[3]}.{modules[match[4]]}"


def _parse(layer_name: str) -> tuple[int, int, str, str]:
    """Splits a name into stage and block (0 in the stem), position, and "conv" or "norm"."""
    match = re.fullmatch(r"(?:stem|stage(\d)_block(\d+))_(\w+)_(conv|norm)", layer_name)
    assert match, layer_name
    return int(match[1] or 0), int(match[2] or 0), match[3], match[4]


def _v1_module(layer_name: str, deep_stem: bool) -> str:
    if layer_name == "classifier":
        return "fc"
    stage, block, place, kind = _parse(layer_name)
    is_norm = kind == "norm"
    if stage == 0:
        if is_norm and (not deep_stem or place == "3"):
            return "bn1"
        # The deep stem is a sequence of conv, norm and activation, three times over.
        return f"conv1.{3 * (int(place) - 1) + is_norm}" if deep_stem else "conv1"
    if place == "shortcut":
        return f"layer{stage}.{block - 1}.downsample.{int(is_norm)}"
    return f"layer{stage}.{block - 1}.{'bn' if is_norm else 'conv'}{place}"


def _v2_module(layer_name: str, deep_stem: bool) -> str:
    if layer_name in ("classifier", "final_norm"):
        return "head.fc" if layer_name == "classifier" else "norm"
    stage, block, place, kind = _parse(layer_name)
    if stage == 0:
        return f"stem.{kind}{place}" if deep_stem else "stem.conv"
    prefix = f"stages.{stage - 1}.blocks.{block - 1}"
    if place == "shortcut":
        return f"{prefix}.downsample.conv"
    # timm numbers a norm after the conv that it feeds.
    return f"{prefix}.{kind}{int(place) + (kind == 'norm')}"
