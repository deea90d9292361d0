"""On one device, `fit` and `evaluate` behave as Keras' own."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.tensors import labelled_images, mirrored, relative_gap
from tests.support.toys import PixelClassifier, pixel_network
from zoo import losses, models
from zoo.errors import UserError


def stock_loss(**options):
    return keras.losses.SparseCategoricalCrossentropy(True, ignore_class=255, **options)


def twins(optimizer, loss=stock_loss, **options):
    ours, stock = PixelClassifier(dropout=0), pixel_network(dropout=0)
    stock.set_weights(ours.network.get_weights())
    for model in ours, stock:
        model.compile(optimizer(), loss(), **options)
    return ours, stock


class Recorder(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.calls = []
        for hook in [name for name in dir(self) if name.startswith("on_")]:
            setattr(self, hook, lambda *args, hook=hook, **_: self.note(hook, args))

    def note(self, hook, arguments):
        self.calls.append((hook, *(each for each in arguments if isinstance(each, int))))

    def on_train_batch_end(self, batch, logs=None):
        """Overridden in the class, so that Keras calls it in order and not from a thread."""

    def on_test_batch_end(self, batch, logs=None):
        pass


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: keras.optimizers.SGD(0.1, 0.9, global_clipnorm=0.1),
        lambda: keras.optimizers.SGD(0.1, 0.9, gradient_accumulation_steps=2),
        lambda: keras.optimizers.Nadam(0.01, epsilon=1e-3, use_ema=True, ema_momentum=0.5),
        lambda: keras.optimizers.SGD(0.1, loss_scale_factor=64),
        lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1)),
    ],
)
def test_weights_equal_stock_keras(optimizer):
    images, masks = labelled_images(14)
    ours, stock = twins(optimizer)
    for model in ours, stock:
        model.fit(images, masks, batch_size=4, epochs=2, shuffle=False, verbose=0)
    assert relative_gap(ours.network.get_weights(), stock.get_weights()) < 1e-5


@pytest.mark.parametrize("reduction", ["sum_over_batch_size", "sum", "mean_with_sample_weight"])
def test_weighted_losses_and_metrics_equal_stock_keras(reduction):
    images, masks = labelled_images(4)
    weights = np.random.default_rng(0).uniform(size=masks.shape).astype("float32")
    ours, stock = twins(
        keras.optimizers.SGD, lambda: stock_loss(reduction=reduction), metrics=["accuracy"]
    )
    for method in "test_on_batch", "train_on_batch", "test_on_batch":
        results = [getattr(model, method)(images, masks, weights) for model in (ours, stock)]
        np.testing.assert_allclose(*results, rtol=1e-4)


def test_callbacks_are_called_as_by_stock_keras():
    images, masks = labelled_images(10)
    calls = []
    for model in twins(keras.optimizers.SGD):
        calls.append((recorder := Recorder()).calls)
        options = {"validation_split": 0.3, "validation_freq": 2, "initial_epoch": 1, "epochs": 3}
        model.fit(images, masks, batch_size=4, callbacks=[recorder], verbose=0, **options)
    assert calls[0] == calls[1]
    assert ("on_test_batch_end", 0) in calls[0]


def test_stock_callbacks_work(tmp_path, capsys):
    model = PixelClassifier()
    model.compile(keras.optimizers.SGD(0.1), losses.PixelCrossEntropy())
    callbacks = [
        keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.TensorBoard(tmp_path / "board", update_freq=1),
        keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2),
        keras.callbacks.BackupAndRestore(tmp_path / "backup"),
        keras.callbacks.TerminateOnNaN(),
        keras.callbacks.EarlyStopping(min_delta=10, patience=1),
    ]
    data = labelled_images(4)
    history = model.fit(*data, epochs=9, validation_data=data, callbacks=callbacks).history

    assert history["learning_rate"] == pytest.approx([0.05, 0.025])
    assert "val_loss" in capsys.readouterr().out
    assert len((tmp_path / "log.csv").read_text().splitlines()) == 3
    best = keras.saving.load_model(tmp_path / "best.keras")
    assert best.evaluate(*data, verbose=0) == pytest.approx(min(history["val_loss"]))
    assert int(best.optimizer.iterations) == 1 + np.argmin(history["val_loss"])


@pytest.mark.parametrize("steps_per_execution", [1, 2, 8])
@pytest.mark.parametrize("source", ["steps", "unknown length", "generator", "short data set"])
def test_an_epoch_is_exactly_its_steps(source, steps_per_execution):
    batches = tf.data.Dataset.from_tensor_slices(labelled_images(5, (4, 4))).batch(1)
    data, steps = {
        "steps": (batches.repeat(), 5),
        "unknown length": (batches.filter(lambda *_: True), None),
        "generator": ((batch for batch in batches.repeat().as_numpy_iterator()), 5),
        "short data set": (batches.take(3), 5),
    }[source]
    model = PixelClassifier()
    model.compile("sgd", losses.PixelCrossEntropy(), steps_per_execution=steps_per_execution)
    model.fit(data, epochs=2, steps_per_epoch=steps, verbose=0)
    assert int(model.optimizer.iterations) == model.trainer.step == 10


def test_eager_steps_equal_traced_ones():
    weights = []
    for run_eagerly in True, False:
        keras.utils.set_random_seed(0)
        model = PixelClassifier()
        model.compile("sgd", losses.PixelCrossEntropy(), run_eagerly=run_eagerly)
        model.fit(*labelled_images(4), batch_size=2, shuffle=False, verbose=0)
        weights.append(model.get_weights())
    assert relative_gap(*weights) < 1e-6


def test_evaluate_counts_each_pixel_once_on_any_batches_and_replicas():
    images, masks = labelled_images(7)
    with mirrored(2).scope():
        model = PixelClassifier(regularized=False)
        model.compile("sgd", losses.PixelCrossEntropy())
    expected = float(stock_loss()(masks, model(images)))
    assert model.evaluate(images, masks, batch_size=6, verbose=0) == pytest.approx(expected)
    assert np.isfinite(model.fit(images, masks, batch_size=6, verbose=0).history["loss"])


def test_a_model_that_is_built_by_its_first_batch_with_named_outputs():
    class TwoHeads(models.Model):
        def __init__(self):
            super().__init__()
            self.up, self.down = keras.layers.Dense(1), keras.layers.Dense(1)

        def call(self, x):
            return {"up": self.up(x), "down": self.down(x)}

    x = np.tile(np.linspace(-1, 1, 32, dtype="float32"), 60)[:, None]
    with mirrored(2).scope():
        model = TwoHeads()
    model.compile("sgd", {"up": "mse", "down": keras.losses.Huber()}, {"down": 3})
    logs = model.fit(x, {"up": x[:, 0], "down": -x}, batch_size=8, verbose=0).history
    assert logs["loss"][0] == pytest.approx(logs["up_loss"][0] + 3 * logs["down_loss"][0])
    assert model.up.kernel.numpy().item() > 0.5 > -0.5 > model.down.kernel.numpy().item()


def test_mistakes_are_named():
    data = labelled_images(2)
    model = PixelClassifier()
    with pytest.raises(UserError, match="compile"):
        model.fit(*data)
    model.compile("sgd", losses.PixelCrossEntropy(), loss_weights={"cross_entropi": 2})
    with pytest.raises(UserError, match="Did you mean cross_entropy"):
        model.fit(*data, verbose=0)
    with pytest.raises(UserError, match="repeats for ever"):
        model.fit(tf.data.Dataset.from_tensors(data).repeat())
    model.compile("sgd", learning_rate_scales={"frist": 0.1})
    with pytest.raises(UserError, match="matches no weight"):
        model.fit(*data)


def test_a_scalar_loss_and_keras_step_overrides_are_refused():
    class Scalar(PixelClassifier):
        def compute_losses(self, batch, training):
            return {"size": keras.ops.mean(self(batch[0]))}

    model = Scalar()
    model.compile("sgd")
    with pytest.raises(UserError, match="'size' is a scalar"):
        model.fit(*labelled_images(2), verbose=0)
    with pytest.raises(TypeError, match="train_step would never run"):
        type("Custom", (models.Model,), {"train_step": lambda self, data: {}})


def test_what_depends_on_the_replicas_is_warned_of():
    with mirrored(2).scope():
        model = PixelClassifier()
        model.network.add(keras.layers.Dropout(0.1, name="stock_dropout"))
        model.compile("sgd", keras.losses.Dice())
    images, _ = labelled_images(2)
    with pytest.warns(UserWarning) as caught:
        model.fit(images, images / 255, verbose=0)
    messages = " ".join(str(each.message) for each in caught)
    assert "stock_dropout" in messages and "zoo.layers.Dropout" in messages
    assert "zoo.losses" in messages
