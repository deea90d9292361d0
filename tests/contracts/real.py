"""A pretrained DeepLabV3 on real images."""

import functools

import numpy as np

from tests.contracts.cases import BATCH_SIZE, Case, sgd
from zoo import data, models
from zoo.config.sections.data import SegmentationData
from zoo.data import transforms


def build(**options):
    model = models.DeepLabV3(21, models.ResNet18(weights="imagenet", output_stride=16))
    model.compile(sgd(), seed=7, **options)
    return model


def crops(folder, size=(128, 128)):
    records = data.open_dataset(SegmentationData(dir=folder)).train
    samples = data.training_samples(records, BATCH_SIZE).take(BATCH_SIZE)
    samples = [
        transforms.random_crop(transforms.scale_jitter(s, size, (0.7, 1.2)), size) for s in samples
    ]
    return tuple(np.stack([sample[key] for sample in samples]) for key in ("image", "mask"))


def case(folder):
    return Case(build, functools.partial(crops, folder))
