"""GANs small enough to trace in a moment. Between them, they use every option."""

import keras
import numpy as np

from zoo import models

NARROW = {"kwargs": {"filters": 4}}
SHALLOW = {"kwargs": {"filters": 4, "depth": 1}}
OPTIONS = {
    "DCGAN": {"image_shape": (16, 16, 1), "augment": "adaptive", "ramp_images": 64},
    "WGANGP": {"discriminator_steps": 2, "augment": "diffaugment"},
    "SNGAN": {"image_shape": (8, 8, 3), "discriminator_steps": 1, "class_names": ["a", "b"]},
    "Pix2Pix": {"discriminator": SHALLOW},
    "CycleGAN": {
        "generator": {"kwargs": {"filters": 2, "blocks": 0}},
        "discriminator": SHALLOW,
        "pool_size": 3,
    },
}
LOSS_WEIGHTS = {"SNGAN": {"r1": 0.1}, "Pix2Pix": {"l1": 1}, "CycleGAN": {"identity": 0, "cycle": 1}}
NAMES = list(OPTIONS)


def model(name, **options):
    defaults = {"generator": NARROW, "discriminator": NARROW, "image_shape": (16, 16, 3)}
    built = models.create(name, **defaults | OPTIONS[name] | options)
    if built.adaptive:
        built.adaptive.probability.assign(0.75)
    return built


def batch(name, count=8):
    random, side = np.random.default_rng(0), OPTIONS[name].get("image_shape", [16])[0]
    steps = (2,) if name == "WGANGP" else ()
    images = random.uniform(0, 255, (2, count, *steps, side, side, 3)).astype(keras.config.floatx())
    labels = {"label": np.arange(count, dtype=np.int32) % 2} if name == "SNGAN" else {}
    return {"image": images[0], "source": images[1], **labels}


def inputs(gan):
    """Three of what the generator takes."""
    if isinstance(gan, models.Translator):
        return [np.random.default_rng(0).integers(0, 256, (3, 21, 30, 3), np.uint8)]
    return [gan.noise(3), *[np.int32([0, 1, 0])] * bool(gan.class_names)]
