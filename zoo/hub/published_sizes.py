"""Reads our models' arguments from the `config.json` beside a checkpoint of transformers."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from zoo.errors import UserError
from zoo.hub.class_names import NamedClass
from zoo.hub.download import HubFile, fetch

Config = Mapping[str, Any]

_HEAD_WIDTH = 64
# What our models have no argument for. Weights would load, and predict wrongly.
_FIXED_IN_VIT = {"hidden_act": "gelu", "layer_norm_eps": 1e-6, "apply_layernorm": True}
_FIXED_IN_RFDETR = {
    "activation_function": "silu",
    "decoder_activation_function": "relu",
    "segmentation_head_activation_function": "gelu",
    "mask_downsample_ratio": 4,
}
# A config of SigLIP leaves out the sizes in which it is like the base model.
_SIGLIP_BASE = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "image_size": 224,
    "patch_size": 16,
    "max_position_embeddings": 64,
}


class Sizes(NamedTuple):
    """Arguments of the backbone, and of the model."""

    backbone: dict[str, Any]
    model: dict[str, Any]


def read(source: HubFile, interpret: Callable[[Config], Any]) -> Any:
    """Fetches the checkpoint's `config.json`, and returns what `interpret` makes of it."""
    path = fetch(dataclasses.replace(source, name="config.json"))
    try:
        return interpret(json.loads(path.read_bytes()))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{path} does not describe a supported model: {fault}. To download it again, delete "
            f"the folder {source.cache_folder}."
        ) from error


def rfdetr(config: Config) -> Sizes:
    """Reads the arguments of an `RFDETR` and its backbone."""
    _require(config, _FIXED_IN_RFDETR)
    vit = config["backbone_config"]
    stages, depth = vit["out_indices"], vit["num_hidden_layers"]
    # Stages count from 1. The published models take them for blocks too, which count from 0.
    windowed = vit.get("window_block_indexes", set(range(stages[-1] + 1)) - set(stages))
    backbone = _vit(vit) | {
        "antialias": True,
        "taken": [stage - 1 for stage in stages],
        "windows": vit["num_windows"],
        "global_blocks": [block for block in range(depth) if block not in windowed],
    }
    names = {
        "filters": "d_model",
        "heads": "decoder_self_attention_heads",
        "cross_heads": "decoder_cross_attention_heads",
        "points": "decoder_n_points",
        "mlp_filters": "decoder_ffn_dim",
        "depth": "decoder_layers",
        "queries": "num_queries",
        "groups": "group_detr",
        "dropout": "dropout",
        "norm_epsilon": "layer_norm_eps",
    }
    return Sizes(backbone, {ours: config[theirs] for ours, theirs in names.items()})


def rfdetr_with_masks(config: Config) -> Sizes:
    """Reads the arguments of an `RFDETRSeg` and its backbone."""
    backbone, model = rfdetr(config)
    return Sizes(backbone, model | {"mask_mlp_filters": config["intermediate_size"]})


def eomt(config: Config) -> Sizes:
    """Reads the arguments of an EoMT and its backbone."""
    names = {
        "queries": "num_queries",
        "query_blocks": "num_blocks",
        "upscale_blocks": "num_upscale_blocks",
        "points": "train_num_points",
    }
    backbone = _vit(config) | {"registers": config["num_register_tokens"]}
    return Sizes(backbone, {ours: config[theirs] for ours, theirs in names.items()})


def siglip(config: Config) -> Sizes:
    """Reads the arguments of SigLIP's image tower, and of its text tower."""
    image, text = (_SIGLIP_BASE | config[key] for key in ("vision_config", "text_config"))

    def shared(tower: Config) -> dict[str, Any]:
        _require(tower, {"hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6})
        sizes = {"width": tower["hidden_size"], "depth": tower["num_hidden_layers"]}
        return sizes | {
            "heads": tower["num_attention_heads"],
            "mlp_width": tower["intermediate_size"],
        }

    return Sizes(
        shared(image) | {"side": image["image_size"], "patch": image["patch_size"]},
        shared(text) | {"length": text["max_position_embeddings"], "outputs": image["hidden_size"]},
    )


def classes(config: Config) -> list[NamedClass]:
    """Reads the checkpoint's classes, in the order of its head."""
    named = sorted((int(row), name) for row, name in config["id2label"].items())
    return [NamedClass(name.strip(), row) for row, name in named]


def _vit(config: Config) -> dict[str, Any]:
    width, patch = config["hidden_size"], config["patch_size"]
    _require(config, _FIXED_IN_VIT | {"num_attention_heads": width // _HEAD_WIDTH})
    return {
        "width": width,
        "depth": config["num_hidden_layers"],
        "patch": patch,
        "grid": config["image_size"] // patch,
        "gated_mlp": config["use_swiglu_ffn"],
    }


def _require(config: Config, fixed: Config) -> None:
    for key, ours in fixed.items():
        if config.get(key, ours) != ours:
            raise ValueError(f"its {key} is {config[key]!r}, and not {ours!r}")
