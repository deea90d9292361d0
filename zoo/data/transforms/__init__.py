"""Augments one sample from `training_samples`, for use in `Dataset.map`.

Each draws from the sample's "seed" and passes a new one on. Images come out as float32 in 0..255,
until `as_uint8`. Every other field moves with them as its kind says, and a field that has not been
given a kind by `register_field` is an error. The two frames of a pair are treated alike.
"""

from zoo.data.fields.affine import Affine
from zoo.data.fields.keypoints import Keypoints
from zoo.data.fields.kinds import Kind, PerObject, PerSample
from zoo.data.fields.objects import Boxes, ObjectMasks, Points
from zoo.data.fields.oriented import OrientedBoxes
from zoo.data.fields.pixels import ClassMap, DenseMap, Depth, Image
from zoo.data.fields.schema import register_field
from zoo.data.transforms.color import as_uint8, color_jitter, rand_augment, recoloring
from zoo.data.transforms.composition import composing, join, paste_objects
from zoo.data.transforms.geometry import (
    MIN_VISIBLE,
    crop_view,
    fit_to,
    pad_objects,
    random_crop,
    random_flip,
    random_resized_crop,
    random_rotation,
    reorienting,
    scale_and_crop,
    scale_jitter,
)
from zoo.data.transforms.labels import mixing, one_hot
from zoo.data.transforms.policies import segmentation_policy
from zoo.data.transforms.warping import warp

__all__ = [
    "MIN_VISIBLE",
    "Affine",
    "Boxes",
    "ClassMap",
    "DenseMap",
    "Depth",
    "Image",
    "Keypoints",
    "Kind",
    "ObjectMasks",
    "OrientedBoxes",
    "PerObject",
    "PerSample",
    "Points",
    "as_uint8",
    "color_jitter",
    "composing",
    "crop_view",
    "fit_to",
    "join",
    "mixing",
    "one_hot",
    "pad_objects",
    "paste_objects",
    "rand_augment",
    "random_crop",
    "random_flip",
    "random_resized_crop",
    "random_rotation",
    "recoloring",
    "register_field",
    "reorienting",
    "scale_and_crop",
    "scale_jitter",
    "segmentation_policy",
    "warp",
]
