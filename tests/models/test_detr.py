import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import detectors
from zoo import models
from zoo.errors import UserError
from zoo.losses.set_prediction import Objects, QueryOutputs, SoftmaxClasses, set_losses
from zoo.ops.detection import boxes as box_ops


def test_the_losses_of_a_worked_example():
    """Query 1 is on the object but for half its width; query 0 is surer, and far off."""
    predicted = QueryOutputs(
        SoftmaxClasses(tf.math.log([[[[0.9, 0.1], [0.5, 0.5]]]])),
        tf.constant([[[[0.9, 0.9, 0.1, 0.1], [0.3, 0.3, 0.2, 0.4]]]]),
    )
    truth = Objects(tf.constant([[-1, 0]]), tf.constant([[[0.0, 0, 0, 0], [0.3, 0.3, 0.4, 0.4]]]))
    terms = set_losses([predicted], truth, models.DETR.default_loss_weights)
    found = {name: float(total / count) for name, (total, count) in terms.items()}
    cross_entropy = -(0.1 * np.log(0.1) + np.log(0.5)) / 1.1
    assert found == pytest.approx({"class": cross_entropy, "bbox": 0.2, "giou": 0.5}, rel=1e-5)


def test_the_order_of_objects_does_not_count_and_each_decoder_layer_does():
    batch = detectors.images_with_objects()
    turned = {key: each if key == "image" else each[:, ::-1] for key, each in batch.items()}

    def losses(batch, **options):
        keras.utils.set_random_seed(0)
        model = detectors.detector("MaskDETR", dropout=0, **options)
        model.compile(run_eagerly=True)
        return model.test_on_batch(batch, return_dict=True)  # Training shifts boxes at random.

    whole = losses(batch)
    assert losses(turned) == pytest.approx(whole, rel=1e-5)
    assert whole["giou_loss"] > 1.5 * losses(batch, auxiliary_losses=False)["giou_loss"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filters": 6}, "a multiple of 4"),
        ({"heads": 3}, "of the 3 heads"),
        ({"short_side": 32}, "Leave short_side out"),
    ],
)
def test_arguments_that_cannot_work(options, message):
    with pytest.raises(UserError, match=message):
        detectors.detector("DETR", **options)


@pytest.mark.slow
def test_it_learns_a_few_images_by_heart():
    batch = detectors.images_with_objects((1, 2, 1, 2))
    model = detectors.detector("DETR", filters=32, queries=6, dropout=0)
    rate = keras.optimizers.schedules.CosineDecay(1e-3, 1500)
    model.compile(keras.optimizers.Adam(rate, global_clipnorm=0.1))
    model.fit(tf.data.Dataset.from_tensors(batch).repeat(1500), verbose=0)
    found = model.detect(batch["image"], models.Selection(score_threshold=0.5))
    assert found["count"].numpy().tolist() == [1, 2, 1, 2]
    for image, index in np.argwhere(batch["classes"] >= 0):
        overlaps = box_ops.iou(batch["boxes"][image, index, None], found["boxes"][image])[0]
        assert np.max(overlaps) > 0.8
        assert found["classes"][image, np.argmax(overlaps)] == batch["classes"][image, index]
