import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.runs import Stump
from tests.support.tensors import labelled_images, liven
from zoo import data, models
from zoo.config.sections.data import SegmentationData
from zoo.errors import UserError


def small(name="DeepLabV3", **options):
    return liven(
        models.create(
            name, num_classes=3, backbone=models.ResNetMini(output_stride=16), filters=8, **options
        )
    )


def test_it_has_as_many_parameters_as_torchvisions():
    for auxiliary_head, published in (False, 39_638_869), (True, 42_004_074):
        model = models.DeepLabV3(
            21, models.ResNet50(output_stride=16), auxiliary_head=auxiliary_head
        )
        assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == published


@pytest.mark.slow
def test_old_kerascv_code_runs_as_it_stands():
    backbone = models.ResNet50V2(
        include_rescaling=True,
        stackwise_dilations=[1, 1, 1, 2],
        input_shape=(512, 512, 3),
        include_top=False,
        weights=None,
    )
    model = models.__dict__["DeepLabV3"](num_classes=21, backbone=backbone)
    model.compile(
        optimizer=keras.optimizers.SGD(0.007, momentum=0.9, clipnorm=10.0),
        loss=keras.losses.SparseCategoricalCrossentropy(ignore_class=255),
        metrics=[keras.metrics.MeanIoU(21, ignore_class=255, sparse_y_pred=False)],
    )
    images, masks = labelled_images(4, (48, 48))
    pairs = tf.data.Dataset.from_tensor_slices((images, masks[..., None].astype("float32"))).batch(
        4
    )
    logs = model.fit(pairs, epochs=3, verbose=0).history

    assert backbone.output_shape == (None, 32, 32, 2048)
    assert logs["loss"][-1] < logs["loss"][0]
    assert len(logs) == 2


def test_any_size_gives_probabilities():
    model = small("DeepLabV3Plus", auxiliary_head=True)
    one_trace = tf.function(
        lambda images: model(images), [tf.TensorSpec((2, None, None, 3), tf.uint8)], autograph=False
    )
    for size, run in itertools.product([(1, 1), (33, 47), (64, 32)], [model, one_trace]):
        probabilities = run(np.zeros((2, *size, 3), np.uint8)).numpy()
        assert probabilities.shape == (2, *size, 3)
        np.testing.assert_allclose(probabilities.sum(-1), 1, rtol=1e-5)


def test_every_form_of_batch_and_loss_gives_the_same_value():
    model = small()
    images, masks = labelled_images(3, (20, 30))
    stock = keras.losses.SparseCategoricalCrossentropy
    expected = float(stock(ignore_class=255)(masks, model(images)))
    for loss, batch in [
        (None, (images, masks)),
        (None, {"image": images, "mask": masks[..., None]}),
        (stock(ignore_class=255), {"images": images, "segmentation_masks": masks}),
        (stock(from_logits=True, ignore_class=255), (images, masks[..., None])),
    ]:
        model.compile("sgd", loss, run_eagerly=True)
        value = model.evaluate(tf.data.Dataset.from_tensors(batch), verbose=0)
        assert value == pytest.approx(expected, rel=1e-4)


def test_the_auxiliary_loss_is_named_and_weighted():
    model = small(auxiliary_head=True)
    for weights, factor in (None, 0.4), ({"auxiliary": 2}, 2):
        model.compile("sgd", loss_weights=weights, run_eagerly=True)
        logs = model.test_on_batch(*labelled_images(3), return_dict=True)
        assert logs["loss"] == pytest.approx(
            logs["cross_entropy_loss"] + factor * logs["auxiliary_loss"]
        )


def test_segment_runs_at_the_training_scale_and_answers_at_the_images():
    model = small(image_size=32, activation=None)
    images, _ = labelled_images(2, (32, 48))
    np.testing.assert_allclose(model.segment(images)["logits"], model(images), atol=1e-5)

    enlarged = model.segment(images.repeat(3, axis=1).repeat(3, axis=2))["logits"]
    np.testing.assert_allclose(enlarged[:, 1::3, 1::3], model(images), atol=1e-4)


def test_scales_and_flips_average_probabilities():
    model = small(image_size=32)
    images, _ = labelled_images(1, (40, 50))

    def probabilities(images, **views):
        return tf.nn.softmax(model.segment(images, **views)["logits"]).numpy()

    views = [probabilities(images, scales=[scale]) for scale in (1, 2)]
    views += [probabilities(images[:, :, ::-1], scales=[scale])[:, :, ::-1] for scale in (1, 2)]
    assert np.abs(views[0] - views[1]).max() > 0.01
    np.testing.assert_allclose(
        probabilities(images, scales=[1, 2], flip=True), np.mean(views, 0), atol=1e-4
    )


@pytest.mark.slow
def test_with_group_norm_a_batch_of_one_learns_and_predicts_alike():
    model = models.DeepLabV3(2, models.ResNetMini(norm="group", output_stride=8), filters=16)
    model.compile(keras.optimizers.Adam(3e-3))
    mask = np.zeros((1, 32, 32), np.int32)
    mask[:, :, 16:] = 1
    image = mask[..., None] * np.float32([200, 100, 0])
    model.fit(image, mask, epochs=40, verbose=0)
    assert np.mean(model.segment(image)["labels"] == mask) > 0.95


def test_mistakes():
    with pytest.raises(UserError, match="needs the feature level P5, and Stump has only P2"):
        models.DeepLabV3Plus(3, Stump())
    with pytest.raises(UserError, match="2 class_names for 3 classes"):
        small(class_names=["a", "b"])
    with pytest.raises(UserError, match=r"Did you mean DeepLabV3\?"):
        models.create("deeplabv3")
    with pytest.raises(UserError, match="registered ResNet18 already"):
        models.register(type("ResNet18", (), {}))
    with pytest.raises(UserError, match="format version 99"):
        models.DeepLabV3.from_config({**small().get_config(), "format_version": 99})


@pytest.mark.slow
def test_after_a_short_overfit_the_moving_statistics_answer_as_the_batchs_own(scenes):
    records = data.open_dataset(SegmentationData(dir=scenes)).train[:4]
    images, masks = (np.stack([each.read()[key] for each in records]) for key in ("image", "mask"))
    model = models.DeepLabV3(5, models.ResNetMini(output_stride=8), filters=16, dropout=0)
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(5e-3, 200)))
    model.fit(tf.data.Dataset.from_tensors((images, masks)).repeat(200), verbose=0)

    def mean_iou(training):
        metric = keras.metrics.MeanIoU(5, ignore_class=255, sparse_y_pred=False)
        return float(metric(masks, model(images, training=training)))

    assert mean_iou(training=False) == pytest.approx(mean_iou(training=True), abs=0.02)
    assert mean_iou(training=False) > 0.5
