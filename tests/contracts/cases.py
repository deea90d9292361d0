"""The models that must keep the zoo's promises. A new task adds its own to `TASK_MODELS`."""

import dataclasses
import functools
from collections.abc import Callable

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import detectors, gans, panoptic
from tests.support.dinov2 import Seedling
from tests.support.tensors import dtype_policy, labelled_images, liven
from tests.support.toys import PixelClassifier, ToyGAN
from zoo import losses, models
from zoo.engine.loop.batches import untuned
from zoo.engine.optimization.muon import ConvMuon

BATCH_SIZE = 4
# Of an update, beside full precision. bfloat16 has three bits fewer than float16.
HALF_TOLERANCES = {"float16": 0.03, "bfloat16": 0.15}

# DETR, RFDETR and EoMT have two decoder layers, so the models that extend them need only one.
SHALLOW = {
    "MaskDETR": {"depth": 1},
    "RFDETRSeg": {"depth": 1},
    "InstanceEoMT": {"query_blocks": 1},
    "PanopticEoMT": {"query_blocks": 1},
}


@dataclasses.dataclass(frozen=True)
class Case:
    """`build(**options)` returns a model compiled with SGD and `options`; `data()` its samples."""

    build: Callable
    data: Callable = lambda: labelled_images(BATCH_SIZE)


def sgd(**options):
    return keras.optimizers.SGD(0.05, momentum=0.9, **options)


def compiled(model, optimizer=None, **options):
    liven(model).compile(optimizer or sgd(), seed=7, **options)
    return model


def deeplab_v3(**options):
    model = models.DeepLabV3(3, models.ResNetMini(output_stride=8), filters=8, atrous_rates=(2, 3))
    return compiled(model, **options)


def deeplab_v3_plus(**options):
    backbone = models.ResNetMini(output_stride=16)
    model = models.DeepLabV3Plus(3, backbone, filters=8, atrous_rates=(1,), auxiliary_head=True)
    hard = losses.PixelCrossEntropy(class_weights=[1, 2, 5], hard_fraction=0.5)
    return compiled(model, loss={"hard": hard, "dice": losses.Dice()}, **options)


def light_segmenter(**options):
    return compiled(models.LightSegmenter(3, Seedling(output_stride=16, filters=16)), **options)


def lite_unet(**options):
    return compiled(models.LiteUNet(3, detectors.Frond(), filters=8), **options)


def eomt(**options):
    model = models.EoMT(3, detectors.small_backbone("EoMT"), **detectors.small_arguments("EoMT"))
    optimizer = keras.optimizers.SGD(0.005, momentum=0.9)
    return compiled(model, optimizer, loss=losses.PixelCrossEntropy(), **options)


def classifier(**options):
    model = models.Classifier(3, detectors.Twig(), dropout=0.2, norm="batch", label_smoothing=0.1)
    return compiled(model, **options)


def classified_images():
    return labelled_images(BATCH_SIZE)[0], np.arange(BATCH_SIZE, dtype=np.int32) % 3


def toy(optimizer=dict, **fixed):
    """`optimizer` makes SGD's further arguments."""
    defaults = {"loss": losses.PixelCrossEntropy(), **fixed}
    return lambda **options: compiled(PixelClassifier(), sgd(**optimizer()), **defaults, **options)


def toy_with_muon(**options):
    return compiled(PixelClassifier(), ConvMuon(0.01), loss=losses.PixelCrossEntropy(), **options)


def toy_gan(**options):
    model = liven(ToyGAN())
    model.compile(sgd(), sgd(global_clipnorm=0.1), seed=7, **options)
    return model


def points():
    return np.random.default_rng(0).normal(2, 1, (2 * BATCH_SIZE, 2)).astype(keras.config.floatx())


def detector(name):
    def build(**options):
        model = detectors.detector(name, **SHALLOW.get(name, {}))
        if isinstance(model, models.DETR):
            # With biases of 0 its decoder's first norm gets only zeros, and has a huge gradient.
            random = np.random.default_rng(0)
            for bias in (each for each in model.transformer.weights if each.name == "bias"):
                bias.assign(random.normal(0, 0.3, bias.shape))
        model.compile(keras.optimizers.SGD(0.005, momentum=0.9), seed=7, **options)
        return model

    return Case(build, detectors.images_with_objects)


def panoptic_model(name):
    def build(**options):
        model = panoptic.model(name, **SHALLOW.get(name, {}))
        # With the paper's 200, one step of a livened network would throw it far off.
        optimizer = keras.optimizers.SGD(0.005, momentum=0.9)
        weights = {"center": 1} if "DeepLab" in name else {}
        return compiled(model, optimizer, loss_weights=weights, **options)

    return Case(build, lambda: panoptic.batch_with_targets(name))


def gan(name):
    def build(**options):
        model = gans.model(name)
        optimizers = (keras.optimizers.SGD(0.002, 0.9, use_ema=ema) for ema in (True, False))
        model.compile(*optimizers, seed=7, loss_weights=gans.LOSS_WEIGHTS.get(name), **options)
        return model

    return Case(build, lambda: gans.batch(name))


TASK_MODELS = {
    "Classifier": Case(classifier, classified_images),
    "DeepLabV3": Case(deeplab_v3),
    "DeepLabV3Plus": Case(deeplab_v3_plus),
    "LightSegmenter": Case(light_segmenter),
    "LiteUNet": Case(lite_unet, lambda: labelled_images(BATCH_SIZE, (64, 96))),
    "EoMT": Case(eomt),
    **{
        name: detector(name)
        for name in (*detectors.NAMES, "CascadeMaskRCNN", *detectors.DENSE, *detectors.QUERY_BASED)
    },
    **{name: detector(name) for name in detectors.OF_OTHER_TASKS},
    **{name: panoptic_model(name) for name in panoptic.WITH_EOMT},
    **{name: gan(name) for name in gans.NAMES},
}

ENGINE_FEATURES = {
    "void, dropout, norm and regulariser": Case(toy()),
    "decay and clipping": Case(
        toy(
            lambda: {"weight_decay": 0.1, "global_clipnorm": 0.05},
            l2=0.01,
            learning_rate_scales={"first": 0.3},
        )
    ),
    "clipping by tensor": Case(toy(lambda: {"clipnorm": 0.01})),
    "accumulation and steps per call": Case(
        toy(
            lambda: {"gradient_accumulation_steps": 2, "global_clipnorm": 0.05, "use_ema": True},
            steps_per_execution=3,
        ),
        lambda: labelled_images(4 * BATCH_SIZE),
    ),
    "stock loss with ignore_class": Case(
        toy(
            loss=keras.losses.SparseCategoricalCrossentropy(True, ignore_class=255),
            metrics=["accuracy"],
        )
    ),
    "last batch of one": Case(toy(), lambda: labelled_images(BATCH_SIZE + 1)),
    "Muon": Case(toy_with_muon),
    "toy GAN": Case(toy_gan, points),
}

ALL = ENGINE_FEATURES | TASK_MODELS
PICKED_BY_AUTO = [
    *("Classifier", "EoMT", "PanopticEoMT", "MotionDeepLab"),
    *("DETR", "MaskDETR", *detectors.DENSE, *detectors.OF_OTHER_TASKS),
]
# Without the detectors whose whole step is part of another's, as DETR's is of MaskDETR's.
DISTINCT = [
    name
    for name in TASK_MODELS
    if name not in ("FasterRCNN", "MaskRCNN", "CascadeRCNN", "DETR", "RFDETR")
]
ON_WORKERS_IN_CI = [*ENGINE_FEATURES, "Classifier"]


def marked(names, *more, quick=ALL):
    """Parameters for a test, of which those that are not `quick` run in `make test-slow`.

    A model's tests all run on one worker, which then computes the model's reference once.
    """

    def marks(name):
        group = pytest.mark.xdist_group(name if name in TASK_MODELS else "engine")
        return [group] if name in quick else [group, pytest.mark.slow]

    return [pytest.param(name, *more, marks=marks(name)) for name in names]


def built(case, strategy=None, **options):
    keras.utils.set_random_seed(0)
    with (strategy or tf.distribute.get_strategy()).scope():
        return case.build(**options)


def outcome(case, strategy=None, **options):
    return one_epoch(built(case, strategy, **options), case)


def one_epoch(model, case):
    """What one epoch does: the change in trained weights, in the other weights, and the logs."""
    groups = {"update": model.trainable_weights, "statistics": model.non_trainable_weights}
    before = {name: _flat(weights) for name, weights in groups.items()}
    logs = model.fit(untuned(samples(case).batch(BATCH_SIZE)), verbose=0).history
    changes = {name: _flat(weights) - before[name] for name, weights in groups.items() if weights}
    return changes | {name: np.asarray(values) for name, values in logs.items()}


@functools.cache
def reference(name, policy="float32"):
    """The outcome on one device. For a task's model it is eager, at a third of a trace's cost."""
    with dtype_policy(policy):
        return outcome(ALL[name], run_eagerly=name in TASK_MODELS)


def samples(case):
    return tf.data.Dataset.from_tensor_slices(case.data())


def _flat(weights):
    return np.concatenate([[], *(weight.numpy().ravel() for weight in weights)])
