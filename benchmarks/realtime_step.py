"""One AdamW step of the real-time detector, beside the same network and loss in PyTorch.

8 crops of 256x256 with 12 objects each. As in `--config=realtime`, the stem, the first stage and
the backbone's norms are frozen. "zoo, Muon" is the step with that preset's own optimizer.
"""

import functools
from collections.abc import Callable
from typing import Any

from benchmarks import peers
from benchmarks.contenders import Step, compare
from benchmarks.detection_step import CLIP, RATE, Setup, batch

_CLASSES, _FILTERS, _POINTS_PER_OBJECT = 3, 96, 10
_BATCH = functools.partial(batch, Setup("DenseDetector"), 8, (256, 256))


def zoo_step(optimizer: str) -> Step:
    from zoo.config.command_line import import_tensorflow

    import_tensorflow(verbose=False)
    from zoo import models
    from zoo.training.setup.building import freeze
    from zoo.training.setup.optimizers import find_optimizer

    backbone = models.MobileNetV4ConvSmall(include_head=False, norm="frozen")
    model = models.DenseDetector(_CLASSES, backbone, filters=_FILTERS, dropout=0)
    freeze(model, "^backbone/(stem|stage0)")
    model.compile(find_optimizer(optimizer)(RATE, global_clipnorm=CLIP))
    return functools.partial(model.train_on_batch, _BATCH())


def torch_step() -> Step:
    import torch

    def make_loss(network: Any, batch: dict[str, Any]) -> Callable[[], Any]:
        for layer in *network["stem"].modules(), *network["stages"].modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.eval().requires_grad_(False)
        return lambda: _loss(_levels(network, batch["image"]), batch["boxes"], batch["classes"])

    adamw = functools.partial(torch.optim.AdamW, lr=RATE, fused=True)
    return peers.torch_step(_network(), adamw, make_loss, _BATCH(), CLIP)


def _network() -> Any:
    import timm
    from torch import nn

    def block(inputs: int, outputs: int, size: int = 3, stride: int = 1, relu: bool = True) -> Any:
        conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs), *[nn.ReLU(inplace=True)] * relu)

    mobilenet: Any = timm.create_model("mobilenetv4_conv_small")
    stem = nn.Sequential(mobilenet.conv_stem, mobilenet.bn1, mobilenet.blocks[0])
    wide, narrow = _FILTERS, _FILTERS // 2
    parts = {
        "stem": stem.requires_grad_(False),
        "stages": nn.ModuleList(mobilenet.blocks[1:4]),
        "laterals": nn.ModuleList([block(64, narrow, 1), block(96, wide, 1), block(128, wide, 1)]),
        "P6": nn.Sequential(block(wide, wide, stride=2), block(wide, wide)),
        "P5": block(wide, wide),
        "P4": nn.Sequential(block(wide, wide), block(wide, wide)),
        "unfold": nn.Sequential(block(2 * wide, 2 * wide, 1, relu=False), nn.PixelShuffle(2)),
        "P3": nn.Sequential(block(narrow, narrow), block(narrow, narrow)),
        "heads": nn.ModuleList(nn.Conv2d(n, _CLASSES + 4, 1) for n in (narrow, wide, wide)),
    }
    return nn.ModuleDict(parts)


def _levels(network: Any, images: Any) -> list[Any]:
    """Returns the head's `[B, classes + 4, h, w]` on P3 to P5."""
    import torch

    doubled = functools.partial(torch.nn.functional.interpolate, scale_factor=2, mode="bilinear")
    features, laterals = network["stem"](images), []
    for stage, lateral in zip(network["stages"], network["laterals"], strict=True):
        laterals.append(lateral(features := stage(features)))
    c3, c4, c5 = laterals
    p5 = network["P5"](c5 + doubled(network["P6"](c5)))
    p4 = network["P4"](c4 + doubled(p5))
    p3 = network["P3"]((network["unfold"](torch.cat([p4, c4], 1)) + c3).relu())
    return [head(level) for head, level in zip(network["heads"], (p3, p4, p5), strict=True)]


def _loss(levels: list[Any], true_boxes: Any, classes: Any) -> Any:
    """Task-aligned assignment, cross-entropy and GIoU. Objects may share a point."""
    import torch
    from torchvision import ops

    cells = [
        torch.cartesian_prod(*(torch.arange(side) + 0.5 for side in level.shape[2:])).flip(1)
        for level in levels
    ]
    strides = torch.cat([torch.full((len(each), 1), 8 * 2**n) for n, each in enumerate(cells)])
    points, outputs = torch.cat(cells) * strides, torch.cat([e.flatten(2) for e in levels], 2).mT
    logits, distances = outputs[..., :-4], 2 * strides * outputs[..., -4:].exp()
    boxes = torch.cat([points - distances[..., :2], points + distances[..., 2:]], -1)
    own_logits = logits.mT.take_along_dim(classes[..., None], 1)
    with torch.no_grad():
        corners = true_boxes[:, :, None]
        is_inside = ((points > corners[..., :2]) & (points < corners[..., 2:])).all(-1)
        overlaps = is_inside * torch.stack(list(map(ops.box_iou, true_boxes, boxes)))
        alignments, chosen = (own_logits.sigmoid().sqrt() * overlaps**6).topk(_POINTS_PER_OBJECT)
        ranks = alignments / alignments.amax(-1, keepdim=True).clamp(min=1e-30)
        targets = ranks * overlaps.amax(-1, keepdim=True)
    positives = (targets * own_logits.gather(2, chosen)).sum()
    cross_entropy = torch.nn.functional.softplus(logits).sum() - positives
    picked = boxes[:, None].take_along_dim(chosen[..., None], 2)
    giou = ops.generalized_box_iou_loss(picked, corners.expand_as(picked))
    return (0.5 * cross_entropy + 4 * (targets * giou).sum()) / (targets.sum() + 1)


if __name__ == "__main__":
    contenders = {
        "zoo": functools.partial(zoo_step, "adamw"),
        "zoo, Muon": functools.partial(zoo_step, "convmuon"),
        "pytorch": torch_step,
    }
    compare("benchmarks.realtime_step", {"DenseDetector": contenders})  # type: ignore[dict-item]
