import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.detectors import NAMES, Twig, detector, images_with_objects
from tests.support.tensors import liven, relative_gap
from zoo import models, ops
from zoo.engine.names import matching, named_variables
from zoo.errors import UserError
from zoo.ops import random
from zoo.serving.predictors.flops import multiply_adds


def mean_losses(model, batch):
    with random.step_scope(*tf.constant([1, 2, 0], tf.int64)):
        terms = model.compute_losses(batch, training=False)
    return {name: float(total / (count or 1)) for name, (total, count) in terms.items()}


@pytest.mark.parametrize(
    ("name", "classes", "torchvision"),
    # Its own count, less the 53,120 scales and offsets of frozen norm; its classes have background.
    [("RetinaNet", 91, 34_014_999), ("FasterRCNN", 90, 41_755_286 - 4 * 1025)],
)
def test_the_weights_are_as_many_as_torchvisions(name, classes, torchvision):
    model = models.create(name, num_classes=classes, backbone=models.ResNet50(), freeze_norm=True)
    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == torchvision


@pytest.mark.parametrize("name", NAMES)
def test_a_batch_without_objects_teaches_background(name):
    model, batch = detector(name), images_with_objects((0, 0))
    assert batch["boxes"].shape == (2, 0, 4)
    with tf.GradientTape() as tape, random.step_scope(*tf.constant([1, 2, 0], tf.int64)):
        terms = model.compute_losses(batch, training=True)
        loss = sum(tf.math.divide_no_nan(*term) for term in terms.values())
    gradients = [g for g in tape.gradient(loss, model.trainable_weights) if g is not None]
    assert 0 < loss < np.inf and 0 < tf.linalg.global_norm(gradients) < np.inf
    assert all((term.total > 0) == name.endswith("class") for name, term in terms.items())


@pytest.mark.parametrize("name", ["RetinaNet", "CascadeMaskRCNN"])
def test_padding_and_the_kernels_change_no_loss(name):
    model, batch = liven(detector(name)), images_with_objects()
    expected = mean_losses(model, batch)
    batch["boxes"][batch["classes"] < 0] = [5, 5, 40, 40]
    pair = batch.pop("image"), batch
    assert ops.stock_kernels()(mean_losses)(model, pair) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["RetinaNet", "CascadeMaskRCNN"])
def test_the_last_layers_patterns_match_weights_of_the_heads_only(name):
    model = detector(name)
    assert model.last_layers.keys() == {"semantic", "instance"}
    for pattern in model.last_layers.values():
        assert all("backbone" not in each for each in matching(pattern, named_variables(model)))


@pytest.mark.parametrize(
    "name", ["RetinaNet", pytest.param("CascadeMaskRCNN", marks=pytest.mark.slow)]
)
def test_it_learns_rectangles_and_finds_them_at_another_size(name):
    model = detector(name, filters=16, image_size=(64, 96))
    batch = images_with_objects((1, 1, 1, 1), seed=3)
    batch["instance_masks"][:] = np.arange(8) < 4
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.01, 300)))
    model.fit(tf.data.Dataset.from_tensors(batch).repeat(), steps_per_epoch=300, verbose=0)

    found = model.predict(batch["image"].repeat(3, 1).repeat(3, 2)[:, :, :-15], verbose=0)
    np.testing.assert_array_equal(found["classes"][:, 0], batch["classes"][:, 0])
    np.testing.assert_allclose(found["boxes"][:, 0], 3 * batch["boxes"][:, 0], atol=9)
    is_found = np.arange(100) < found["count"][:, None]
    assert ((found["classes"] >= 0) == is_found).all() and not found["boxes"][~is_found].any()
    assert (np.diff(found["scores"]) <= 0).all()
    if "Mask" in name:
        assert np.mean((found["instance_masks"][:, 0] > 0.5) == (np.arange(28) < 14)) > 0.85


def test_without_an_image_size_any_size_works_in_one_trace():
    model = liven(detector("MaskRCNN"))
    detect = tf.function(model.detect, [tf.TensorSpec([None, None, None, 3])], autograph=False)
    for size in (33, 70), (5, 9):
        images = tf.random.uniform((2, *size, 3), 0, 255)
        assert relative_gap(detect(images), model.detect(images)) < 1e-4


def test_pretrained_norm_is_frozen_unless_asked(tmp_path):
    models.ResNetMini().save_weights(path := tmp_path / "mini.weights.h5")

    def learns_norm(weights, **options):
        model = models.RetinaNet(2, models.ResNetMini(weights=weights), filters=8, **options)
        copy = models.RetinaNet.from_config(model.get_config())
        assert len(copy.trainable_weights) == len(model.trainable_weights)
        return any(weight.name == "gamma" for weight in model.trainable_weights)

    assert learns_norm(None) and learns_norm(path, freeze_norm=False) and not learns_norm(path)


def test_arithmetic_is_counted_as_published():
    backbone = models.ResNet18(include_top=True)
    count = multiply_adds(lambda images: backbone(tf.cast(images, "float32")), (224, 224))
    assert count == pytest.approx(1.814e9, rel=1e-3)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: models.RetinaNet(2, models.ResNetMini(output_stride=16)), "output_stride of 32"),
        (lambda: models.create("MaskRCNN", num_classes=2, backbone=Twig(), filter=8), "filters"),
        (lambda: detector("RetinaNet", category_ids=[1, 1, 2]), "3 different numbers"),
        (lambda: detector("RetinaNet").compile("sgd", "mse"), "own losses"),
        (lambda: detector("MaskRCNN").unpack({"image": 0, "boxes": 0, "classes": 0}), "_masks"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(UserError, match=message):
        mistake()


def test_a_class_out_of_range_is_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be below 2"):
        mean_losses(detector("RetinaNet", num_classes=2), images_with_objects())


def test_retinanet_can_weigh_small_and_large_objects_alike():
    def weight(side, **options):
        batch = {"image": np.zeros((1, 64, 64, 3), "f4"), "classes": np.int32([[0]])}
        batch["boxes"] = np.float32([[[9, 9, 9 + side, 9 + side]]])
        terms = detector("RetinaNet", **options).compute_losses(batch, training=False)
        return float(terms["class"].count) - 1

    assert [weight(side, anchors_per_object=4) for side in (3, 40)] == pytest.approx([4, 4])
    assert weight(40, anchors_per_object=None) != weight(3, anchors_per_object=None)
