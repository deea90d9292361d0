"""`fit` and `evaluate` refuse labels that cannot be right, in any batch and however they run."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.contracts import cases
from tests.support import detectors, gans
from tests.support.runs import Sprout, Stump
from tests.support.tensors import mirrored
from zoo import models
from zoo.engine import label_errors
from zoo.engine.loop.batches import untuned
from zoo.errors import UserError
from zoo.ops import random

IMAGES = np.zeros((60, 8, 8, 3), np.float32)
WITH_CLASSES = [name for name in cases.TASK_MODELS if name not in gans.NAMES or name == "SNGAN"]


def compute_losses(model, batch):
    """Raises what a step would, without its cost."""
    with random.step_scope(*tf.constant([1, 2, 0], tf.int64)), label_errors.collecting() as rows:
        model.compute_losses(tf.nest.map_structure(tf.constant, batch), training=False)
    label_errors.without_errors({name: row.numpy() for name, row in rows.items()}, set())


@pytest.mark.parametrize(
    ("replicas", "options"),
    [(1, {"jit_compile": True, "steps_per_execution": 4}), (2, {"steps_per_execution": 4})],
)
def test_a_late_class_out_of_range_is_named_and_spoils_no_weight(replicas, options):
    with (mirrored(2) if replicas > 1 else tf.distribute.get_strategy()).scope():
        model = Sprout(3, Stump(norm="group"), dropout=0)
        model.compile("sgd", **options)
    masks = np.full((120, 8, 8), 255, np.int32)
    masks[:, :4], masks[[113, 115], 0, 0] = 1, [7, 4]
    batches = tf.data.Dataset.from_tensor_slices((IMAGES.repeat(2, 0), masks)).batch(2, True)
    with pytest.raises(UserError, match=r"below 3, but one is 7\. The label 255 is ignored"):
        model.fit(untuned(batches), verbose=0)
    assert model.trainer.step == 60 and all(np.isfinite(w).all() for w in model.get_weights())


@pytest.mark.parametrize("loss", [None, "sparse_categorical_crossentropy"])
def test_evaluate_refuses_a_negative_class(loss):
    model = models.Classifier(3, Stump())
    model.compile("sgd", loss, run_eagerly=True)
    with pytest.raises(UserError, match="but one is -1"):
        model.evaluate(IMAGES[:2], np.array([0, -1]), verbose=0)
    assert model.test_on_batch(IMAGES[:2], np.array([0, 2])) > 0


def test_the_labels_of_a_loss_of_your_own_may_mean_anything():
    model, masks = Sprout(3, Stump()), np.full((2, 8, 8), -1)
    for loss in "mse", keras.losses.SparseCategoricalCrossentropy(ignore_class=-1):
        model.compile("sgd", loss)
        compute_losses(
            model, (IMAGES[:2], masks[..., None].repeat(3, -1) if loss == "mse" else masks)
        )


@pytest.mark.parametrize("name", cases.marked(WITH_CLASSES, quick=["EoMT", "PanopticDeepLab"]))
def test_every_model_refuses_a_class_past_its_last(name):
    batch = cases.TASK_MODELS[name].data()
    if not isinstance(batch, dict):
        batch = {"image": batch[0], "label" if name == "Classifier" else "mask": batch[1]}
    key = next(key for key in ("classes", "label", "mask") if key in batch)
    batch[key] = batch[key].copy()
    batch[key].flat[-1] = 9
    model = cases.built(cases.TASK_MODELS[name], run_eagerly=True)
    with pytest.raises(UserError, match="but one is 9"):
        (model.train_on_batch if name == "SNGAN" else model.test_on_batch)(batch)


def test_boxes_must_be_corners_in_pixels():
    model = detectors.detector("RetinaNet")

    def run(boxes, classes):
        batch = {"boxes": np.float32([boxes]), "classes": np.int32([classes])}
        compute_losses(model, {"image": np.zeros((1, 32, 32, 3), "f4"), **batch})

    for box, label, message in [
        ([0.1, 0.2, 0.6, 1.02], 0, "fractions"),
        ([20, 5, 8, 8], 0, "x, y, width, height"),
        ([5, 5, np.nan, 9], 0, "not a finite number"),
        ([5, 5, 9, 9], -2, "but one is -2"),
    ]:
        with pytest.raises(UserError, match=message):
            run([box, [0, 0, 0, 0]], [label, -1])
    run([[0, 0, 0, 0], [-1, -1, -1, -1], [0.1, 0.1, 0.5, 0.5]], [0, -9, -1])  # Only padding.
    run([[0, 0, 1, 1], [5, 5, 20, 20]], [0, 1])


def test_a_lone_box_that_a_crop_has_left_in_the_corner_is_no_fraction():
    model = detectors.detector("RetinaNet")
    model.compile("sgd", run_eagerly=True)
    boxes = np.float32([[[5, 5, 20, 20]], [[0, 0, 0, 0]], [[0, 0, 1.2, 0.8]]])
    images, classes = np.zeros((3, 32, 32, 3), "f4"), np.int32([[0], [-1], [0]])
    batches = tf.data.Dataset.from_tensor_slices(
        {"image": images, "boxes": boxes, "classes": classes}
    ).batch(1, True)
    model.evaluate(batches, verbose=0)
    with pytest.raises(UserError, match="fractions"):
        model.evaluate(batches.skip(1), verbose=0)


def test_one_replicas_box_in_pixels_excuses_anothers_tiny_one():
    def step():
        is_first = tf.distribute.get_replica_context().replica_id_in_sync_group == 0
        with label_errors.collecting() as rows:
            label_errors.report("excused", is_first, unless=~is_first)
            label_errors.report("not excused", is_first)
        return list(rows.values())

    strategy = mirrored(2)
    results = strategy.experimental_local_results(tf.function(lambda: strategy.run(step))())
    assert np.array(results).tolist() == [[[1, 1], [1, 0]]] * 2
