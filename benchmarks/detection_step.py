"""One AdamW step of each detector beside that of torchvision or transformers, on the same work.

ResNet-18 with frozen norm and every stage trained; 4 images of one bucket, 256x320, so that neither
side pads; 12 objects each; the R-CNNs keep 1,000 proposals of 2,000 a level and train on 128. A
mask fills its box.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks import peers
from benchmarks.contenders import Step, compare

OBJECTS, RATE, CLIP = 12, 1e-5, 10.0


class Setup(NamedTuple):
    name: str
    depth: int = 18
    classes: int = 3
    regions: int = 128


def batch(setup: Setup, count: int = 4, size: tuple[int, int] = (256, 320)) -> dict[str, Any]:
    random = np.random.default_rng(0)
    corners = random.uniform(0, 180, (count, OBJECTS, 2))
    boxes = np.concatenate([corners, corners + random.uniform(20, 70, corners.shape)], axis=-1)
    masks = {"instance_masks": np.ones((count, OBJECTS, 56, 56), np.float32)}
    return {
        "image": peers.images(count, size),
        "boxes": (boxes * size[0] / 256).astype(np.float32),
        "classes": random.integers(0, setup.classes, (count, OBJECTS)),
        **(masks if setup.name == "MaskRCNN" else {}),
    }


def zoo_model(setup: Setup, **options: Any) -> Any:
    import keras

    from zoo import models

    own = {"sampled_regions": setup.regions} if "RCNN" in setup.name else {}
    backbone = models.create(f"ResNet{setup.depth}", norm="frozen")
    model = models.create(setup.name, num_classes=setup.classes, backbone=backbone, **own)
    model.compile(keras.optimizers.AdamW(RATE, global_clipnorm=CLIP), **options)
    return model


def zoo_step(setup: Setup) -> Step:
    from zoo.config.command_line import import_tensorflow

    import_tensorflow(verbose=False)
    return functools.partial(zoo_model(setup).train_on_batch, batch(setup))


def torchvision_step(setup: Setup, given: dict[str, Any] | None = None, **options: Any) -> Step:
    from torchvision.models import detection
    from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
    from torchvision.ops.feature_pyramid_network import LastLevelP6P7

    given = given or batch(setup)
    pyramid = functools.partial(
        resnet_fpn_backbone, backbone_name=f"resnet{setup.depth}", weights=None, trainable_layers=5
    )
    size = given["image"].shape[1:3]
    sizes = {"min_size": min(size), "max_size": max(size)}
    if setup.name == "RetinaNet":
        backbone = pyramid(returned_layers=[2, 3, 4], extra_blocks=LastLevelP6P7(256, 256))
        model, first_label = detection.RetinaNet(backbone, setup.classes, **sizes), 0
    else:
        own = {"box_batch_size_per_image": setup.regions, "rpn_post_nms_top_n_train": 1000}
        kind = getattr(detection, setup.name)
        model, first_label = kind(pyramid(), setup.classes + 1, **sizes, **own), 1

    def make_loss(model: Any, batch: dict[str, Any]) -> Callable[[], Any]:
        targets = [
            {"boxes": boxes, "labels": classes + first_label}
            for boxes, classes in zip(batch["boxes"], batch["classes"], strict=True)
        ]
        for target in targets if "instance_masks" in batch else []:
            target["masks"] = target["boxes"].new_zeros(OBJECTS, *size).byte()
            for index, (left, top, right, bottom) in enumerate(target["boxes"].int()):
                target["masks"][index, top:bottom, left:right] = 1
        return lambda: sum(model(list(batch["image"]), targets).values())

    options["has_fixed_shapes"] = "instance_masks" not in given  # Only positives get masks.
    return peers.torch_step(model, _adamw, make_loss, given, CLIP, **options)


def transformers_step(setup: Setup) -> Step:
    """Its DETR, with the same sizes, dropout and auxiliary losses."""
    import transformers

    widths = [64 * 2**stage for stage in range(4)]
    backbone = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=widths, out_features=["stage4"]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone, num_labels=setup.classes, auxiliary_loss=True
    )
    model = transformers.DetrForObjectDetection(config).requires_grad_()

    def make_loss(model: Any, batch: dict[str, Any]) -> Callable[[], Any]:
        from torchvision.ops import box_convert

        height, width = batch["image"].shape[2:]
        shares = batch["boxes"] / batch["boxes"].new_tensor([width, height] * 2)
        labels = [
            {"boxes": box_convert(boxes, "xyxy", "cxcywh"), "class_labels": classes}
            for boxes, classes in zip(shares, batch["classes"], strict=True)
        ]
        return lambda: model(batch["image"], labels=labels).loss

    return peers.torch_step(model, _adamw, make_loss, batch(setup), CLIP)


def _adamw(weights: Any) -> Any:
    import torch

    return torch.optim.AdamW(weights, RATE, fused=True)


if __name__ == "__main__":
    races = {
        name: {
            "zoo": functools.partial(zoo_step, Setup(name)),
            "pytorch": functools.partial(
                transformers_step if name == "DETR" else torchvision_step, Setup(name)
            ),
        }
        for name in ("RetinaNet", "FasterRCNN", "MaskRCNN", "DETR")
    }
    compare("benchmarks.detection_step", races)
