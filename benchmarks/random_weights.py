"""Has transformers write an RF-DETR or an EoMT of random weights, as if it had been downloaded."""

from pathlib import Path
from typing import Any

from benchmarks import parity
from zoo.hub.catalogue import PRETRAINED

SMALL_SIDE = 96


def _config(name: str, is_full: bool) -> Any:
    import transformers

    record = PRETRAINED[name]
    side = record.config["image_size"][0] if is_full else SMALL_SIDE
    width, depth = (384, 12) if is_full else (128, 4)
    vit: dict[str, Any] = {
        "hidden_size": width,
        "num_attention_heads": width // 64,
        "num_hidden_layers": depth,
    }
    if "eomt" in name:
        small = {"num_blocks": 2, "num_queries": 12, "train_num_points": 200}
        return transformers.EomtConfig(
            **vit | ({"num_blocks": 3} if is_full else small),
            image_size=side,
            use_swiglu_ffn="giant" in name,
            num_labels=record.head_rows - 1,
        )
    patch = 12 if "seg" in name else 16
    vit |= {"patch_size": patch, "num_windows": 1 if is_full and "seg" in name else 2}
    # The small one's table of positions must be resized.
    vit |= {"image_size": side if is_full else 7 * patch}
    vit |= {"out_indices": [3, 6, 9, 12] if is_full else [1, 3, 4]}
    sizes = {"decoder_layers": 4, "num_queries": 100} if is_full and "seg" in name else {}
    if not is_full:
        # With these, transformers matches masks on as many points as RF-DETR's authors do.
        sizes = {"num_queries": 24, "group_detr": 3}
        sizes |= {"d_model": 32, "decoder_ffn_dim": 48, "intermediate_size": 40}
    return transformers.RfDetrConfig(
        backbone_config=transformers.RfDetrDinov2Config(**vit),
        **{"decoder_layers": 2, "decoder_n_points": 2, "dropout": 0.0, "num_labels": 91} | sizes,
    )


def write(name: str, is_full: bool = True) -> None:
    """With the sizes of the smallest published model of that kind, or else far smaller ones."""
    import torch
    import transformers
    from huggingface_hub import constants

    torch.manual_seed(0)
    record = PRETRAINED[name]
    model = getattr(transformers, parity.peer_class(name))(_config(name, is_full))
    for key, weight in model.named_parameters():  # Zeros and ones would hide mistakes.
        spread = weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1
        if "class_predictor" in key:
            spread *= 8  # So that some queries are sure.
        is_scale = weight.ndim == 1 and key.endswith("weight")
        start = 1 if is_scale else 0.5 * key.endswith("lambda1")
        weight.data.normal_(start, spread / 4 if "bbox_embed" in key else spread)
    folder = f"models--{record.source.repository.replace('/', '--')}"
    if (place := Path(constants.HF_HUB_CACHE, folder)).exists():
        raise FileExistsError(f"{place} may hold real weights. Set HF_HUB_CACHE to a new folder.")
    model.save_pretrained(place / "snapshots" / "main")
