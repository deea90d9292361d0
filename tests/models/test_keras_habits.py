"""What a Keras user would try."""

import warnings

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

from tests.contracts import answers, cases
from tests.support import detectors, gans, panoptic
from tests.support.runs import Sprout, Stump
from tests.support.tensors import liven
from zoo import layers, models
from zoo.errors import UserError
from zoo.models.classification import ClassSelection
from zoo.models.segmentation import segmenter
from zoo.training.setup.building import freeze

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)


def small_network(sequential=False):
    steps = [keras.layers.Rescaling(1 / 128, -1)]
    for level in range(1, 6):
        conv = keras.layers.Conv2D(2 * level, 3, 2, "same", name=f"conv{level}")
        steps += [conv, keras.layers.BatchNormalization(name=f"norm{level}")]
    steps += [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(9)]
    if sequential:
        return keras.Sequential([keras.Input((None, None, 3)), *steps])
    features = images = keras.Input((None, None, 3))
    for step in steps:
        features = step(features)
    return keras.Model(images, features)


def reloaded(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


def by_hand():
    network = small_network()
    pyramid = {f"P{level}": network.get_layer(f"norm{level}").output for level in (2, 5)}
    pyramid["P2"] = keras.layers.Conv2D(3, 1)(pyramid["P2"])  # On a branch of its own.
    return models.Backbone(network.input, pyramid, {})


@pytest.mark.parametrize("make", [small_network, lambda: small_network(sequential=True), by_hand])
def test_a_keras_model_is_a_backbone_that_trains_and_reloads(make, tmp_path):
    model = liven(models.DeepLabV3Plus(3, make(), filters=4, atrous_rates=[1]))
    model.compile("sgd", run_eagerly=make is not small_network)  # One trace serves for all three.
    before = [each.numpy() for each in model.backbone.trainable_weights if each.ndim > 1]
    model.fit(IMAGES, IMAGES[..., 0] % 3, verbose=0)
    after = [each.numpy() for each in model.backbone.trainable_weights if each.ndim > 1]
    assert len(before) >= 5 and all((a != b).any() for a, b in zip(before, after, strict=True))
    np.testing.assert_allclose(reloaded(model, tmp_path)(IMAGES), model(IMAGES), atol=1e-6)


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("vgg16", "VGG16"),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                *(("resnet", "ResNet50"), ("resnet_v2", "ResNet50V2"), ("xception", "Xception")),
                *(("mobilenet", "MobileNet"), ("mobilenet_v2", "MobileNetV2")),
                *(("mobilenet_v3", "MobileNetV3Small"), ("densenet", "DenseNet121")),
                *(("efficientnet", "EfficientNetB0"), ("convnext", "ConvNeXtTiny")),
            ]
        ),
    ],
)
def test_an_application_gets_its_own_preprocessing(family, name, tmp_path):
    network = liven(getattr(keras.applications, name)(include_top=False, weights=None))
    images = np.tile(IMAGES[:1], (1, 2, 2, 1)).astype(np.float32)
    expected = network(getattr(keras.applications, family).preprocess_input(images.copy()))
    backbone = reloaded(models.Classifier(2, network), tmp_path).backbone
    assert list(backbone.channels) == ["P2", "P3", "P4", "P5"]
    np.testing.assert_allclose(backbone(images), expected, atol=1e-3 * np.abs(expected).max())


def test_a_wrapped_model_keeps_what_was_frozen_and_serves_a_tracker(tmp_path):
    network = small_network()
    network.get_layer("conv2").trainable = False
    backbone = models.KerasBackbone(network, norm="frozen")
    model = reloaded(panoptic.model("MotionDeepLab", backbone=backbone), tmp_path)
    assert len(model.backbone.trainable_weights) == 2 * 4
    assert model(IMAGES)["labels"].shape == (2, 64, 64)


@pytest.mark.parametrize(
    ("levels", "message"),
    [({"P3": "conv2"}, "its level is P2 and not P3"), ({"P2": "cnv2"}, "Did you mean conv2")],
)
def test_wrong_levels_are_named(levels, message):
    with pytest.raises(UserError, match=message):
        models.KerasBackbone(small_network(), levels)


def test_however_a_norm_was_frozen_it_stays_so():
    by_pattern = Sprout(2, Stump())
    freeze(by_pattern, "stem_norm")
    by_argument = detectors.detector("RetinaNet", freeze_norm=True)
    for model in by_pattern, by_argument, Sprout(2, Stump(norm="frozen")):
        model.trainable = False
        model.trainable = True
        norm = model.backbone.get_layer("stem_norm")
        assert isinstance(norm, layers.BatchNormalization) and not norm.trainable_weights
        assert model.backbone.get_layer("stem_conv").trainable_weights


def test_a_detector_takes_keras_bounding_boxes():
    batch, model = detectors.images_with_objects(), detectors.detector("RetinaNet")
    model.compile("sgd")
    expected = model.test_on_batch(batch)
    boxes = {"boxes": batch["boxes"], "labels": batch["classes"]}
    flipping = keras.layers.RandomFlip("horizontal", bounding_box_format="xyxy")
    from_keras = flipping({"images": batch["image"], "bounding_boxes": boxes}, training=False)
    ragged = {k: tf.ragged.boolean_mask(v, batch["classes"] >= 0) for k, v in boxes.items()}
    assert model.test_on_batch(from_keras) == pytest.approx(expected)
    assert model.test_on_batch(batch["image"], boxes) == pytest.approx(expected)
    samples = tf.data.Dataset.from_tensors({"images": batch["image"], "bounding_boxes": ragged})
    dense = detectors.detector("RetinaNet")
    dense.set_weights(model.get_weights())
    dense.compile("sgd", run_eagerly=True)
    loss = model.fit(samples, verbose=0).history["loss"][0]
    assert loss == pytest.approx(dense.train_on_batch(batch), rel=1e-4)
    assert model.evaluate(samples, verbose=0) == pytest.approx(model.test_on_batch(batch))


def test_a_file_holds_its_inference_settings(tmp_path):
    detector = liven(detectors.detector("RetinaNet"))
    detector.selection = models.Selection(score_threshold=0.001, max_detections=3)
    assert reloaded(detector, tmp_path)(IMAGES)["count"].numpy().tolist() == [3, 3]

    model = liven(Sprout(3, Stump()))
    plain, averaged = (model.segment(IMAGES, *views)["logits"] for views in ((), ((1, 2), True)))
    model.test_time_augmentation = segmenter.TestTimeAugmentation((1, 2), flip=True)
    model = reloaded(model, tmp_path)
    np.testing.assert_allclose(model.segment(IMAGES)["logits"], averaged, atol=1e-5)
    np.testing.assert_allclose(model.segment(IMAGES, (1,), False)["logits"], plain, atol=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name not in ("RetinaNet", "SNGAN")))
        for name in cases.DISTINCT
    ],
)
def test_export_needs_no_signature(name, tmp_path):
    model = cases.TASK_MODELS[name].build()
    model.export(tmp_path / "model", verbose=False)
    inputs = gans.inputs(model) if name in gans.NAMES else [IMAGES]
    inputs = inputs if len(inputs) > 1 else inputs[0].astype(np.float32)
    loaded = tf.saved_model.load(tmp_path / "model")
    served = loaded.serve(inputs)
    for ours, theirs in zip(tf.nest.flatten(served), tf.nest.flatten(model(inputs)), strict=True):
        np.testing.assert_allclose(
            1.0 * ours.numpy(), theirs, atol=1 if name in gans.NAMES else 1e-3
        )


@pytest.mark.slow
def test_keras_export_to_onnx(tmp_path):
    model = cases.classifier()
    model.export(str(tmp_path / "model.onnx"), "onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (served,) = session.run(None, {"images": IMAGES.astype(np.float32)})
    np.testing.assert_allclose(served, answers.answers(model, IMAGES)["call"], atol=1e-5)


@pytest.mark.parametrize("steps_per_execution", [1, 2])
def test_masks_of_0_and_255_get_a_warning(steps_per_execution):
    model, masks = Sprout(2, Stump()), 255 * (IMAGES[..., 0] > 127)
    model.compile("sgd", steps_per_execution=steps_per_execution)
    batches = tf.data.Dataset.from_tensor_slices((IMAGES, masks)).batch(1)
    with pytest.warns(UserWarning, match="masks // 255"):
        model.fit(batches, verbose=0)
    masks[1, 0, 0] = 1  # Then 255 is void, though the first batch cannot tell.
    with warnings.catch_warnings(record=True, action="always") as heard:
        model.fit(IMAGES, masks, batch_size=1, shuffle=False, verbose=0)
    assert not any("255" in str(each.message) for each in heard)
    assert model.trainer.step == 4


def test_an_imagenet_resnet_takes_a_new_top():
    model = models.ResNet18(weights="imagenet", include_top=True, num_classes=3)
    plain = models.ResNet18(weights="imagenet")
    assert model(IMAGES).shape == (2, 3)
    np.testing.assert_array_equal(model.embed(IMAGES), plain.embed(IMAGES))


def test_a_classifier_that_flips_cannot_tell_left_from_right(tmp_path):
    model = cases.classifier()

    def gap(model):
        plain, mirrored = (model.classify(x)["probabilities"] for x in (IMAGES, IMAGES[:, :, ::-1]))
        return np.abs(plain - mirrored).max()

    assert gap(model) > 1e-5
    model.selection = ClassSelection(flip=True)
    assert gap(reloaded(model, tmp_path)) < 1e-6
