"""Panoptic models small enough to trace in a moment, and clips for them."""

import functools

import keras
import numpy as np
import tensorflow as tf

from tests.support.detectors import small_arguments, small_backbone
from tests.support.tensors import liven
from zoo import models
from zoo.data.demo.scenes import Scene

NAMES = ["PanopticDeepLab", "MotionDeepLab", "ViPDeepLab"]
WITH_EOMT = [*NAMES, "PanopticEoMT"]
SMALL = {"filters": 8, "atrous_rates": [1], "sigma": 3, "small_area": 200}


def model(name, num_classes=5, backbone=None, **options):
    if name == "PanopticEoMT":
        lenient = models.Grouping(score_threshold=0, overlap_threshold=0, max_instances=9)
        options = {**small_arguments(name), "grouping": lenient, **options}
    else:
        options = SMALL | options
    backbone = backbone or small_backbone(name)
    return models.create(name, num_classes=num_classes, backbone=backbone, **options)


def make_eager_to_find_things(model):
    """Random weights, with a heatmap that passes the threshold and the last class as favourite."""
    if isinstance(model, models.PanopticEoMT):
        model.queries.assign(np.random.default_rng(0).normal(0, 9, model.queries.shape))
        model.classifier.logits.bias.assign([-9, *[0] * (model.num_classes - 1), -9])
        return liven(model)
    head = liven(model).head
    head.get_layer("center").bias.assign([5.0])
    head.get_layer("logits").bias.assign(3.0 * np.arange(model.num_classes))
    return model


def clip(seed=3, frames=4, size=(64, 96)):
    scene = Scene(seed, *size)
    painted = [scene.frame(2 * time) for time in range(frames)]
    keys = {"image": "image", "mask": "classes", "instances": "instances", "depth": "depth"}
    return {key: np.stack([getattr(each, own) for each in painted]) for key, own in keys.items()}


def pair(frames, own, other):
    sample = {key: each[own] for key, each in frames.items()}
    others = {f"other_{key}": frames[key][other] for key in ("image", "mask", "instances")}
    return sample | others | {"seed": np.array([own, other])}


def batch():
    """Four uneven pairs: all void, without things or depth, with a crowd, and ordinary."""
    samples = [pair(clip(seed, 2, (32, 64)), 0, 1) for seed in range(4)]
    for key in "mask", "other_mask":
        samples[0][key][:], samples[1][key][:] = 255, 0
    samples[1]["depth"][:] = 0
    samples[2]["instances"][samples[2]["instances"] == 1] = 0
    stacked = {key: np.stack([each[key] for each in samples]) for key in samples[0]}
    floats = ("image", "other_image", "depth")
    return stacked | {key: stacked[key].astype(keras.config.floatx()) for key in floats}


def batch_with_targets(name):
    """`batch`, with the targets of that model. Tests share the arrays, and must not change them."""
    return dict(_batch_with_targets(name, keras.config.floatx()))


@functools.cache
def _batch_with_targets(name, floatx):
    with_targets, pairs = model(name).with_targets, batch()
    samples = [with_targets({k: tf.constant(v[i]) for k, v in pairs.items()}) for i in range(4)]
    return {key: np.stack([each[key] for each in samples]) for key in samples[0]}
