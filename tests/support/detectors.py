"""Detectors small enough to trace in a moment, and scenes for them."""

import keras
import numpy as np

from zoo import layers, models
from zoo.models.backbones.mobilenet import MobileNet
from zoo.models.backbones.mobilenet_blocks import Conv, Inverted, Universal

NAMES = ["RetinaNet", "FasterRCNN", "MaskRCNN", "CascadeRCNN"]
DENSE = ["DenseDetector", "DenseMaskDetector"]
OF_OTHER_TASKS = ["OrientedDetector", "KeypointDetector"]
QUERY_BASED = ["DETR", "MaskDETR", "RFDETR", "RFDETRSeg", "InstanceEoMT"]
SMALL_EOMT = {"queries": 12, "query_blocks": 2, "upscale_blocks": 1}


@models.register
class Twig(models.Backbone):
    def __init__(self, weights=None, output_stride=None, norm="batch", **kwargs):
        images = keras.Input((None, None, 3))
        features = keras.layers.Rescaling(1 / 128, -1)(images)
        pyramid = {"P2": layers.conv_norm(features, 8, 5, stride=4, norm=norm, name="stem")}
        for level in 3, 4, 5:
            pyramid[f"P{level}"] = keras.layers.AveragePooling2D(2)(pyramid[f"P{level - 1}"])
        super().__init__(images, pyramid, {"norm": norm}, **kwargs)


@models.register
class Frond(MobileNet):
    """A MobileNet with one block of each kind."""

    imagenet, stem_filters, activation, has_embedding_norm = None, 8, "relu", True
    stages = (
        (Conv(8, 3, stride=2),),
        (Universal(8, 16, middle=5, stride=2), Universal(8, 16, start=3)),
        (Inverted(8, 16, 3, stride=2, squeezed=4),),
        (Conv(8, 3, stride=2),),
    )

    def __init__(self, include_head=False, **options):
        super().__init__(include_head=include_head, **options)


def small_vit(**options):
    return models.ViT(**{"width": 64, "depth": 3, "patch": 8, "grid": 5} | options)


def small_backbone(name, usual=Twig):
    if name == "RFDETR":
        return small_vit(taken=[0, 2], windows=2, global_blocks=[1], antialias=True)
    if name == "DenseMaskDetector":
        return small_vit(depth=1)
    return small_vit(registers=2) if "EoMT" in name else usual()


def small_arguments(name):
    if name == "OrientedDetector":
        return {"filters": 8, "flip": True}
    if name == "KeypointDetector":
        return {"filters": 8, "keypoint_names": ["nose", "œil"], "skeleton": [(0, 1)]}
    if name in DENSE:
        return {"filters": 8} | ({"mask_filters": 8, "flip": True} if "Mask" in name else {})
    if "EoMT" in name:
        return SMALL_EOMT | {"points": None if name == "PanopticEoMT" else 64}
    if "RFDETR" in name:
        sizes = {"filters": 16, "heads": 2, "cross_heads": 4, "mlp_filters": 8, "depth": 2}
        masks = {"mask_mlp_filters": 8} if name == "RFDETRSeg" else {}
        return {**sizes, "queries": 12, "groups": 2, **masks}
    if name in QUERY_BASED:
        masks = {"mask_filters": 8, "mask_head": "unet"} if name == "MaskDETR" else {}
        return {"filters": 8, "heads": 2, "depth": 2, "queries": 12, **masks}
    if name == "RetinaNet":
        return {"filters": 8, "depth": 1, "anchor_scale": 2, "anchors_per_object": 4}
    return {"filters": 8, "anchor_scale": 4, "proposals": 20, "sampled_regions": 16}


def detector(name, num_classes=3, **options):
    return models.create(
        name,
        num_classes=num_classes,
        backbone=small_backbone(name),
        **small_arguments(name) | options,
    )


def images_with_objects(counts=(0, 1, 4, 3), size=(64, 96), seed=0):
    """A batch of painted rectangles. The objects are spread unevenly over the images."""
    random, dtype = np.random.default_rng(seed), keras.config.floatx()
    shape = len(counts), max(counts)
    corners = random.uniform(0, 0.5, (*shape, 2)) * size[::-1]
    boxes = np.concatenate([corners, corners + random.uniform(12, 30, (*shape, 2))], axis=-1)
    is_object = np.arange(shape[1]) < np.array(counts)[:, None]
    classes = np.where(is_object, random.integers(0, 3, shape), -1).astype(np.int32)
    images = random.uniform(0, 120, (len(counts), *size, 3))
    for image, index in np.argwhere(is_object):
        left, top, right, bottom = boxes[image, index].round().astype(int)
        images[image, top:bottom, left:right, classes[image, index]] = 255
    masks = random.uniform(0, 1, (*shape, 8, 8))
    centres, sides = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
    places = centres[:, :, None] + random.uniform(-6, 6, (*shape, 2, 2))
    return {
        "oriented_boxes": np.dstack([centres, sides, random.uniform(-4, 4, shape)]).astype(dtype),
        "keypoints": np.append(places, random.integers(0, 3, (*shape, 2, 1)), -1).astype(dtype),
        "image": images.astype(dtype),
        "boxes": boxes.astype(dtype),
        "classes": classes,
        "instance_masks": masks.astype(dtype),
    }
