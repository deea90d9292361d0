"""Checks a checkpoint of RF-DETR or EoMT against transformers, and fails if they differ.

    python -m benchmarks.parity rfdetr_nano_coco [photo.jpg]

Both read the same files, and see the same pixels. Each runs in a process of its own.
"""

import argparse
import concurrent.futures
import dataclasses
import multiprocessing
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import cbook
from PIL import Image

from zoo.hub.catalogue import PRETRAINED
from zoo.hub.download import fetch

Outputs = dict[str, np.ndarray]
"""Each has a row for each query."""

_TOLERANCE = 2e-3
# Proposals whose scores nearly tie may change places, and so get another query.
_AGREEING_QUERIES = 0.95
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PEERS = {"RFDETR": "RfDetrForObjectDetection", "RFDETRSeg": "RfDetrForInstanceSegmentation"}


def peer_class(name: str) -> str:
    return _PEERS.get(PRETRAINED[name].model, "EomtForUniversalSegmentation")


def load_peer(name: str) -> Any:
    import transformers

    record = PRETRAINED.find(name)
    fetch(dataclasses.replace(record.source, name="config.json"))
    kind = getattr(transformers, peer_class(name))
    model = kind.from_pretrained(fetch(record.source).parent).eval()
    if hasattr(model, "attn_mask_probs"):  # Its authors infer without masks.
        model.attn_mask_probs.zero_()
    return model


def peer_input(pixels: np.ndarray) -> Any:
    """From RGB `[B, H, W, 3]` in 0..255."""
    import torch

    return torch.tensor((pixels / 255 - _MEAN) / _SPREAD).float().permute(0, 3, 1, 2)


def peer(name: str, pixels: np.ndarray) -> Outputs:
    import torch

    with torch.inference_mode():
        found = load_peer(name)(peer_input(pixels))
    if "logits" in found:
        rows = [each.row for each in PRETRAINED[name].classes()]
        outputs = {"classes": found.logits[..., rows], "boxes": found.pred_boxes}
        outputs |= {"masks": found.pred_masks} if "pred_masks" in found else {}
    else:
        probabilities = found.class_queries_logits.softmax(-1)
        outputs = {"classes": probabilities, "masks": found.masks_queries_logits}
    return {key: each[0].numpy() for key, each in outputs.items()}


def ours(name: str, pixels: np.ndarray) -> Outputs:
    from zoo import models

    model, images = models.from_pretrained(name), pixels.astype(np.float32)
    if isinstance(model, models.RFDETR):
        (logits,), boxes, masks = model.predictions(model.backbone.features(images))[-1]
        assert boxes is not None
        outputs = {"classes": logits[0, 0, :, : model.num_classes], "boxes": boxes[0, 0]}
    else:
        (log_probabilities,), _, masks = model.predictions(images)[-1]
        outputs = {"classes": np.exp(log_probabilities[0, 0])}
    if masks:
        outputs["masks"] = np.moveaxis(np.array(masks.logits()[0]), -1, 0)
    return {key: np.array(each) for key, each in outputs.items()}


def _apart(function: Callable[..., Outputs], *arguments: Any) -> Outputs:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [name for name, record in PRETRAINED.items() if record.read_sizes]
    parser.add_argument("name", choices=names)
    parser.add_argument(
        "photo", nargs="?", default=cbook.get_sample_data("grace_hopper.jpg", False)
    )
    arguments = parser.parse_args()
    size = PRETRAINED[arguments.name].config["image_size"]
    pixels = np.array(Image.open(arguments.photo).convert("RGB").resize(size))[None]

    found, expected = (_apart(each, arguments.name, pixels) for each in (ours, peer))
    shares = []
    for key, theirs in expected.items():
        gaps = np.abs(found[key] - theirs).reshape(len(theirs), -1).max(1) / np.abs(theirs).max()
        shares.append(np.mean(gaps < _TOLERANCE))
        print(f"{key}: {shares[-1]:.0%} of the queries agree; the largest gap is {gaps.max():.1e}")
    if min(shares) < _AGREEING_QUERIES:
        sys.exit(f"{arguments.name} differs from transformers.")
    print(f"{arguments.name} agrees with transformers.")


if __name__ == "__main__":
    main()
