import functools

import keras
import numpy as np
import pytest

from tests.support.tensors import labelled_images, liven
from zoo import layers, models
from zoo.engine import keras_hooks
from zoo.engine.names import named_variables
from zoo.errors import UserError
from zoo.models.backbones.kerascv_adapter import import_kerascv

FAMILIES = ["MobileNetV3Small", "EfficientNetV2B0", "CSPDarkNetTiny"]
LARGER = ["MobileNetV3Large", *(f"EfficientNetV2{size}" for size in ("B1", "B2", "S"))]
LARGER += [f"CSPDarkNet{size}" for size in "SML"] + ["DenseNet121", "DenseNet169", "DenseNet201"]
# Those of keras.applications. For the other families, the sizes come from KerasCV's presets.
SIZES = {
    "MobileNetV3Small": 939_120,
    "MobileNetV3Large": 2_996_352,
    "DenseNet121": 7_037_504,
    "DenseNet169": 12_642_880,
    "DenseNet201": 18_321_984,
}
built = functools.cache(models.create)


def first_is_quick(first, *others):
    return [first, *(pytest.param(name, marks=pytest.mark.slow) for name in others)]


@pytest.mark.parametrize("name", first_is_quick(*FAMILIES, *LARGER))
def test_levels_layers_and_size(name):
    backbone = built(name) if name in FAMILIES else models.create(name)
    features = backbone.features(np.zeros((1, 64, 96, 3), "float32"))
    assert {level: each.shape[1:] for level, each in features.items()} == {
        f"P{level}": (64 >> level, 96 >> level, backbone.channels[f"P{level}"])
        for level in (2, 3, 4, 5)
    }
    kinds = {type(layer) for layer in keras_hooks.sublayers(backbone, recursive=True)}
    assert layers.BatchNormalization in kinds
    assert not kinds & {keras.layers.BatchNormalization, keras.layers.Dropout}

    preset = getattr(import_kerascv().models, backbone.family).presets[backbone.preset]
    assert backbone.count_params() == SIZES.get(name, preset["metadata"].get("params"))


@pytest.mark.parametrize("name", first_is_quick(*FAMILIES))
def test_weight_names_do_not_depend_on_what_was_built_before(name):
    assert list(named_variables(built(name))) == list(named_variables(models.create(name)))


def test_it_computes_what_kerascv_does_and_trains_with_frozen_norm():
    backbone = liven(models.MobileNetV3Small(norm="frozen"))
    original = import_kerascv().models.MobileNetV3Backbone(
        include_rescaling=True, **backbone.settings
    )
    original.set_weights(backbone.get_weights())
    images, masks = labelled_images(1, (40, 50))
    np.testing.assert_allclose(backbone(images), original(images), atol=1e-5)

    model = models.DeepLabV3(3, backbone, filters=8, norm="group")
    model.compile(keras.optimizers.SGD(0.5))
    model.train_on_batch(images, masks)
    changed = {
        a.name for a, b in zip(backbone.weights, original.weights, strict=True) if np.any(a != b)
    }
    assert changed == {"kernel", "bias"}


def test_what_it_cannot_do_is_refused(monkeypatch):
    def offline(*_):
        raise ConnectionError("no connection")

    monkeypatch.setattr(import_kerascv().models.MobileNetV3Backbone, "from_preset", offline)
    with pytest.raises(UserError, match=r"no connection.*--backbone_weights=none"):
        models.MobileNetV3Small(weights="imagenet")
    with pytest.raises(UserError, match="output_stride of 32"):
        models.DenseNet121(output_stride=16)
