"""Maps each model's variables and class heads to the tensors of its published file."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from zoo.hub.catalogue import Pretrained
from zoo.hub.converters import vit_names
from zoo.hub.converters.class_heads import Rows, fill_linear_head, fill_query_head
from zoo.hub.converters.tensors import Variables, assign_tensors, read_tensors, renamed
from zoo.hub.converters.timm_weights import NORM_STATISTICS, timm_variables

Arrays = dict[str, np.ndarray]


class Converter(NamedTuple):
    """Describes one family of files.

    Attributes:
        backbone: Takes a backbone and its prefix, and names its variables.
        rest: Names the model's other variables, but for its class heads.
        unused: A pattern for the tensors that our model has no use for.
        heads: The model's class heads, by their names in the file.
        fill: Takes the model, one of those, the file's weight and bias for it, and `Rows`.
        prepare: Cuts or joins the tensors that are not one variable each.
    """

    backbone: Callable[[keras.Model, str], Variables] | None
    rest: Callable[[keras.Model], Variables]
    unused: str
    heads: Callable[[keras.Model], dict[str, keras.Layer]] = lambda model: {}
    fill: Callable[[keras.Model, keras.Layer, np.ndarray, np.ndarray, Rows], None] = (
        fill_linear_head
    )
    prepare: Callable[[Arrays], Arrays] = dict


_DETR = {
    "^transformer/queries": "model.query_position_embeddings.weight",
    "^transformer/final_norm": "model.decoder.layernorm",
    r"^transformer/(encoder|decoder)(\d+)": r"model.\1.layers.\2",
    "^transformer/": "model.",
    "self_attention_norm": "self_attn_layer_norm",
    "cross_attention_norm": "encoder_attn_layer_norm",
    "self_attention": "self_attn",
    "cross_attention": "encoder_attn",
    "mlp/linear0": "fc1",
    "mlp/linear1": "fc2",
    "mlp_norm": "final_layer_norm",
    "^box_head/linear": "bbox_predictor.layers.",
}
_SAM = {
    "^image_encoder/patches": "vision_encoder.patch_embed.projection",
    "^image_encoder/positions": "vision_encoder.pos_embed",
    "^image_encoder/block": "vision_encoder.layers.",
    "^image_encoder/neck_": "vision_encoder.neck/",
    "/attention/": "/attn/",
    r"/norm(\d)": r"/layer_norm\1",
    "/mlp/linear1": "/mlp/lin2",
    "/mlp/linear0": "/mlp/lin1",
    "^prompt_encoder/frequencies": "shared_image_embedding.positional_embedding",
    r"/point(\d)$": r"/point_embed.\1.weight",
    "/(not_a_point|no_mask)$": r"/\1_embed.weight",
    "/(iou_token|mask_tokens)$": r"/\1.weight",
    "^mask_decoder/block": "mask_decoder.transformer.layers.",
    "/self_attention": "/self_attn",
    "/(token_to_image|image_to_token)": r"/cross_attn_\1",
    "/final_attention": "/transformer.final_attn_token_to_image",
    "/final_norm": "/transformer.layer_norm_final_attn",
    "/upscale_norm": "/upscale_layer_norm",
    r"/mask(\d)/": r"/output_hypernetworks_mlps.\1/",
    "/iou_head": "/iou_prediction_head",
    "/linear0": "/proj_in",
    "/linear1": "/layers.0",
    "/linear2": "/proj_out",
}
_RFDETR = {
    "^pyramid/final_norm": "pyramid/1",
    "^pyramid/first": "pyramid/0.cv1",
    "^pyramid/last": "pyramid/0.cv2",
    r"^pyramid/pair(\d)_(\d)": r"pyramid/0.m.\1.cv\2",
    r"(cv\d)_conv": r"\1.conv",
    r"(cv\d)_norm": r"\1.bn",
    "^pyramid/": "backbone.0.projector.stages.0.",
    "^transformer/contents": "query_feat.weight",
    "^transformer/shifts": "refpoint_embed.weight",
    "^transformer/box_head/linear": "bbox_embed.layers.",
    r"/proposer(\d+)/projection": r".enc_output.\1",
    r"/proposer(\d+)/norm": r".enc_output_norm.\1",
    r"/proposer(\d+)/box_head/linear": r".enc_out_bbox_embed.\1.layers.",
    "/position_mlp/linear": ".decoder.ref_point_head.layers.",
    "^transformer/final_norm": "transformer.decoder.norm",
    "^transformer/layer": "transformer.decoder.layers.",
    "self_attention_norm": "norm1",
    "cross_attention_norm": "norm2",
    "mlp_norm": "norm3",
    "_attention/": "_attn/",
    "^mask_head/mlp/linear0": "mask_head/query_features_block.layers.0",
    "^mask_head/mlp/linear1": "mask_head/query_features_block.layers.2",
    "^mask_head/norm": "mask_head/query_features_block.norm_in",
    "mlp/linear1": "linear2",
    "mlp/linear0": "linear1",
    "^mask_head/block": "mask_head/blocks.",
    "depthwise": "dwconv",
    "pointwise": "pwconv1",
    "pixel_projection": "spatial_features_proj",
    "query_projection": "query_features_proj",
    "^mask_head/": "segmentation_head.",
}
_EOMT = {
    "^queries": "query.weight",
    "^mask_head/mlp/linear2": "mask_head.fc3",
    "^mask_head/mlp/linear1": "mask_head.fc2",
    "^mask_head/mlp/linear0": "mask_head.fc1",
    "^mask_head/block": "upscale_block.block.",
    "/unfold": "/conv1",
    "/depthwise": "/conv2",
    "/norm/": "/layernorm2d/",
}


def _prefixed(prefix: str, variables: Variables) -> Variables:
    return {prefix + name: variable for name, variable in variables.items()}


def _resnet(backbone: keras.Model, prefix: str) -> Variables:
    return _prefixed(prefix, timm_variables(backbone))


def _vit(names: dict[str, str]) -> Callable[[keras.Model, str], Variables]:
    def variables(backbone: keras.Model, prefix: str) -> Variables:
        gated = vit_names.GATED_MLP if backbone.encoder.blocks[0].gated_mlp else {}
        return _prefixed(prefix, renamed(backbone.encoder, names | gated))

    return variables


def _named(renames: dict[str, str], *starts: str) -> Callable[[keras.Model], Variables]:
    """Makes a function that names the variables under these `starts`, except for class heads."""
    return lambda model: {
        name: variable
        for name, variable in renamed(model, renames).items()
        if name.startswith(starts) and ".classifier." not in name
    }


def _rfdetr_heads(model: keras.Model) -> dict[str, keras.Layer]:
    proposers = enumerate(model.transformer.proposers)
    heads = {f"transformer.enc_out_class_embed.{n}": head.classifier for n, head in proposers}
    return heads | {"class_embed": model.transformer.classifier}


def split_projections(tensors: Arrays) -> Arrays:
    """Splits the query, key and value projections, which PyTorch's attention stacks."""
    split: Arrays = {}
    for name, tensor in tensors.items():
        layer, is_stacked, kind = name.partition("in_proj_")
        if is_stacked:
            for letter, third in zip("qkv", np.array_split(tensor, 3), strict=True):
                split[f"{layer}{letter}_proj.{kind}"] = third
        else:
            split[name] = tensor
    return split


def _as_in_dinov2(tensors: Arrays) -> Arrays:
    """Converts EoMT's tensors to DINOv2's layout.

    EoMT's class token has no position, and its files may keep SwiGLU's halves apart.
    """
    tensors = {name: tensor for name, tensor in tensors.items() if tensor.size}
    if (table := tensors.get(key := "embeddings.position_embeddings.weight")) is not None:
        tensors[key] = np.concatenate([np.zeros_like(table[:1]), table])[None]
    for gate in [name for name in tensors if ".gate_proj." in name]:
        if (up := gate.replace("gate_proj", "up_proj")) in tensors:
            halves = tensors.pop(gate), tensors.pop(up)
            tensors[gate.replace("gate_proj", "weights_in")] = np.concatenate(halves)
    return {name.replace("down_proj", "weights_out"): tensor for name, tensor in tensors.items()}


_RFDETR_PARTS = "backbone.0.", "transformer.", "query_feat", "refpoint_embed", "bbox_embed"
_FOR_RFDETR = Converter(
    _vit(vit_names.DINOV2),
    _named(_RFDETR, *_RFDETR_PARTS),
    "mask_token",
    _rfdetr_heads,
    prepare=split_projections,
)
_FOR_EOMT = Converter(
    _vit(vit_names.EOMT),
    _named(_EOMT, "query.", "mask_head.", "upscale_block."),
    "^attn_mask_probs|^criterion",
    lambda model: {"class_predictor": model.classifier.logits},
    fill_query_head,
    _as_in_dinov2,
)

CONVERTERS = {
    "Classifier": Converter(
        _resnet,
        lambda model: {},
        NORM_STATISTICS,
        lambda model: {"fc": model.head.get_layer("logits")},
    ),
    "DETR": Converter(
        _resnet,
        _named(_DETR, "model.", "bbox_predictor."),
        NORM_STATISTICS,
        lambda model: {"class_labels_classifier": model.classifier.logits},
        fill_query_head,
    ),
    "RFDETR": _FOR_RFDETR,
    "RFDETRSeg": _FOR_RFDETR._replace(rest=_named(_RFDETR, *_RFDETR_PARTS, "segmentation_head.")),
    **dict.fromkeys(["EoMT", "InstanceEoMT", "PanopticEoMT"], _FOR_EOMT),
    "SAM": Converter(None, _named(_SAM, ""), r"^prompt_encoder\.mask_embed\."),
}


def assign_checkpoint(
    variables: Variables, model: keras.Model, record: Pretrained, path: Path, unused: str
) -> Arrays:
    """Fills some of the model's variables from the record's file, and returns all its tensors."""
    tensors = CONVERTERS[record.model].prepare(read_tensors(path))
    assign_tensors(variables, tensors, mismatch_of(record, path, type(model).__name__), unused)
    return tensors


def mismatch_of(record: Pretrained, file: object, model: str) -> str:
    """Returns the message for a file that does not fit a model, with `{}` for what differs."""
    return (
        f"{file} does not fit this {model}: {{}}. Leave the model's sizes as {record.name} has "
        f"them; if they are, delete the folder {record.source.cache_folder}, and it is downloaded "
        "again."
    )
