import keras
import numpy as np
import pytest
import tensorflow as tf

from zoo import losses
from zoo.errors import UserError

# Four pixels: class 0 with p = 0.5 and 0.8, class 1 with p = 0.1, and a void one.
MASK = np.array([[[0, 0, 1, 255]]])
LOGITS = np.log([[[[0.5, 0.5], [0.8, 0.2], [0.9, 0.1], [0.3, 0.7]]]]).astype("float32")
SURPRISES = -np.log([0.5, 0.8, 0.1])
EACH = [
    losses.PixelCrossEntropy(),
    losses.PixelCrossEntropy(class_weights=[1, 3], hard_fraction=0.5),
    losses.Dice(),
]


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (losses.PixelCrossEntropy(), SURPRISES.mean()),
        (losses.PixelCrossEntropy(class_weights=[1, 3]), np.average(SURPRISES, weights=[1, 1, 3])),
        (losses.PixelCrossEntropy(hard_fraction=0.6), SURPRISES[[0, 2]].mean()),
        (losses.Dice(), 1 - (2 * 1.3 / (2 + 2.2) + 2 * 0.1 / (1 + 0.8)) / 2),
    ],
)
def test_worked_examples(loss, expected):
    reloaded = keras.losses.deserialize(keras.losses.serialize(loss))
    assert float(loss(MASK, LOGITS)) == pytest.approx(expected)
    assert float(reloaded(MASK[..., None].astype("float32"), LOGITS)) == pytest.approx(expected)


def test_cross_entropy_equals_keras_with_pixel_weights():
    weights = np.float32([[[2, 0.5, 1, 9]]])
    stock = keras.losses.SparseCategoricalCrossentropy(True, ignore_class=255)
    ours = losses.PixelCrossEntropy()
    assert float(ours(MASK, LOGITS, weights)) == pytest.approx(float(stock(MASK, LOGITS, weights)))


@pytest.mark.parametrize("loss", EACH)
def test_void_changes_nothing(loss):
    mask = np.pad(MASK, [(0, 1), (0, 3), (0, 0)], constant_values=255)
    logits = np.pad(LOGITS, [(0, 1), (0, 3), (0, 0), (0, 0)], constant_values=7)
    assert float(loss(mask, logits)) == pytest.approx(float(loss(MASK, LOGITS)))


@pytest.mark.parametrize("loss", EACH)
def test_only_void_gives_zero_and_no_gradient(loss):
    logits = tf.Variable(LOGITS)
    with tf.GradientTape() as tape:
        value = loss(np.full_like(MASK, 255), logits)
    assert float(value) == 0
    assert not tape.gradient(value, logits).numpy().any()


def test_the_wrong_number_of_class_weights():
    with pytest.raises(UserError, match="3 class weights for 2 classes"):
        losses.PixelCrossEntropy(class_weights=[1, 2, 3])(MASK, LOGITS)


def test_balanced_weights():
    assert losses.balanced_weights([900, 100, 0, 9]) == pytest.approx([1, 3, 1, 10])
