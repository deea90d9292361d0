"""Fills SigLIP's towers from a file of the transformers library."""

from typing import Any

import keras

from zoo.hub.catalogue import Pretrained
from zoo.hub.converters.architectures import mismatch_of, split_projections
from zoo.hub.converters.tensors import assign_tensors, renamed

_SHARED = {
    "^transformer/positions": "embeddings.position_embedding.weight",
    "^transformer/block": "encoder.layers.",
    "mlp/linear0": "mlp/fc1",
    "mlp/linear1": "mlp/fc2",
}
_NAMES = {
    "text_model.": _SHARED | {"^transformer/final_norm": "final_layer_norm"},
    "vision_model.": {
        **_SHARED,
        "^patches": "embeddings.patch_embedding",
        "^transformer/final_norm": "post_layernorm",
        "^(probe|attention|layernorm|mlp)": r"head.\1",
    },
}


def assign_tower(tower: keras.Layer, file: Any, prefix: str, record: Pretrained) -> None:
    """Fills all of a tower from the tensors with that `prefix` in an open safetensors file."""
    names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
    tensors = {
        name.removeprefix(prefix): file.get_tensor(name)
        for name in names
        if "token_embedding" not in name
    }
    mismatch = mismatch_of(record, record.source.name, "SigLIP")
    assign_tensors(renamed(tower, _NAMES[prefix]), split_projections(tensors), mismatch)
