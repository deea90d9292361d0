import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import detectors, panoptic
from tests.support.dinov2 import Seedling
from tests.support.tensors import labelled_images
from tests.test_docs import RECIPES
from zoo import losses, models, tasks
from zoo.errors import UserError
from zoo.losses.query_masks import QueryMasks
from zoo.losses.set_prediction import QueryOutputs, SoftmaxClasses
from zoo.models.eomt.merging import merge_queries
from zoo.ops import random
from zoo.training.setup.building import freeze


def eomt(**options):
    return models.EoMT(3, detectors.small_vit(), **detectors.small_arguments("EoMT") | options)


def test_masking_fades_block_by_block_as_in_the_paper():
    model = eomt(query_blocks=3)
    model.expect_steps(120)

    def at(step):
        with random.step_scope(0, tf.constant(step, tf.int64), 0):
            return [float(model._mask_probability(block)) for block in range(3)]

    half = 0.5**0.9
    expected = [[1, 1, 1], [half, 1, 1], [0, 1, 1], [0, half, 1], [0, 0, half], [0, 0, 0]]
    np.testing.assert_allclose([at(n) for n in (20, 30, 45, 60, 90, 100)], expected, atol=1e-5)
    model.expect_steps(None)
    assert at(0) == [0, 0, 0]


@pytest.mark.slow
def test_a_second_fit_ends_its_masking_with_its_own_steps():
    model = eomt(query_blocks=1, points=None)
    model.compile("sgd")
    for epochs in 1, 2:
        model.fit(*labelled_images(4), batch_size=2, epochs=epochs, verbose=0)
    assert model.last_step.numpy() == model.trainer.step == 6


def test_a_dinov2_lends_its_transformer_and_what_is_frozen_in_it():
    dinov2 = Seedling(trainable=False)
    model = models.EoMT(3, dinov2, queries=4, query_blocks=1)
    images = np.random.default_rng(0).uniform(0, 255, (1, 28, 42, 3)).astype(np.float32)
    expected = dinov2.encoder(images)["patches"][..., -128:]
    np.testing.assert_allclose(model.backbone(images), expected, atol=1e-5)
    assert not model.backbone.trainable_weights
    with pytest.warns(UserWarning, match="neck, nor for its filters"):
        models.EoMT(3, Seedling(filters=32), queries=4, query_blocks=1)


def test_cached_tokens_give_the_same_losses():
    model, (images, masks) = eomt(points=None), labelled_images(2, (30, 45))
    model.compile()
    batch = {"image": tf.constant(images), "mask": tf.constant(masks)}
    blank = {"image": tf.zeros_like(images), "encoded": model.encode(images)}
    cached = model.compute_losses(batch | blank, False)
    np.testing.assert_allclose([*cached.values()], [*model.compute_losses(batch, False).values()])
    assert {id(each) for each in model.backbone.encoder.blocks[0].weights} < {
        *map(id, model.encoder_weights)
    }


def test_segments_are_instances_and_whole_stuff_without_crowds():
    model = panoptic.model("PanopticEoMT", 3, things=[2], queries=4)
    mask, instances = [[0, 1, 2, 2, 255], [1, 2, 0, 2, 2]], [[0, 0, 7, 0, 0], [5, 300, 0, 7, 1]]
    sample = {
        "image": tf.zeros((2, 5, 3)),
        "mask": tf.constant(mask),
        "instances": tf.constant(instances),
    }
    found = model.with_targets(sample)
    assert found["segments"].numpy().tolist() == [[0, 1, 2, -1, -1], [1, 3, 0, 2, -1]]
    assert found["segment_classes"].numpy().tolist() == [0, 1, 2, 2]
    crowded = {"mask": tf.constant([[2] * 5, [1] * 5]), "instances": tf.constant([range(1, 6)] * 2)}
    found = model.with_targets(sample | crowded)
    assert found["segments"].numpy().tolist() == [[1, 2, 3, -1, -1], [0] * 5]
    _, (warning,) = tasks.find("panoptic").check_samples(iter([found]), model, 1)
    assert "all 4 queries" in warning


def test_the_compiled_losses_ignored_label_is_void_for_its_own_too():
    model, images = eomt(points=None), np.zeros((1, 16, 16, 3), np.float32)
    model.compile(loss=losses.PixelCrossEntropy(ignore_label=0))
    for label, segments in (0, 0), (1, 1):
        terms = model.compute_losses((images, tf.fill((1, 16, 16), label)), False)
        assert terms["mask"].count == segments


def test_the_pattern_that_the_cache_advises_freezes_just_what_it_needs():
    model = models.EoMT(3, detectors.small_vit(depth=13), queries=4, query_blocks=2)
    freeze(model, model.encoder_pattern)
    frozen = {id(each) for each in model.backbone.weights if not each.trainable}
    assert frozen == set(map(id, model.encoder_weights))


@pytest.mark.parametrize(
    ("settings", "labels", "instances"),
    [
        ({}, [0, 0, 1, 1, 1, 1, 9, 9], [0, 0, 2, 2, 1, 1, 0, 0]),
        ({"overlap_threshold": 0.3}, [0, 0, 1, 1, 1, 1, 1, 9], [0, 0, 2, 2, 1, 1, 3, 0]),
        ({"max_instances": 1, "stuff_area": 3}, [9, 9, 9, 9, 1, 1, 9, 9], [0] * 4 + [1, 1, 0, 0]),
    ],
)
def test_merging_a_worked_example(settings, labels, instances):
    """Two queries of one stuff, two things, one that is mostly hidden, and one that is unsure."""
    scores = [[0.9, 0], [0.9, 0], [0, 0.9], [0, 0.95], [0, 0.85], [0, 0.7]]
    probabilities = tf.constant([[[*each, 1 - sum(each)] for each in scores]])
    spans = np.array([[0, 1], [1, 2], [2, 4], [4, 6], [4, 7], [7, 8]])
    pixels = np.arange(8)[:, None]
    logits = np.where((pixels >= spans[:, 0]) & (pixels < spans[:, 1]), 9, -9).astype(np.float32)
    options = models.Grouping(**settings), tf.constant([False, True]), 9, 1.0
    found = merge_queries(probabilities, logits[None, None], lambda each: each, (1, 8), *options)
    assert found["labels"].numpy().ravel().tolist() == labels
    assert found["instances"].numpy().ravel().tolist() == instances
    assert found["count"] == max(instances) and found["scores"][0, 0] == np.float32(0.95)


def test_an_instances_box_is_its_masks_extent_within_the_image(monkeypatch):
    model = detectors.detector("InstanceEoMT", image_size=64)
    logits = np.full((1, 16, 16, 2), -9, np.float32)
    logits[0, 2:6, 4:12, 0] = logits[0, 12:, :, :] = 9  # The last rows are padding.
    classes = SoftmaxClasses(tf.math.log([[[[0.0, 0.8, 0, 0.2], [0.9, 0, 0, 0.1]]]]))
    answer = QueryOutputs(classes, masks=QueryMasks(tf.eye(2)[None], tf.constant(logits)))
    monkeypatch.setattr(model, "predictions", lambda *_: [answer])
    found = model.detect(np.zeros((1, 64, 128, 3), np.uint8))
    assert found["count"] == 1 and found["classes"][0, 0] == 1
    np.testing.assert_allclose(found["boxes"][0, 0], [32, 16, 96, 48])
    np.testing.assert_allclose(found["scores"][0, 0], 0.8, atol=1e-3)
    assert np.mean(found["instance_masks"][0, 0] > 0.5) > 0.97


@pytest.mark.parametrize(
    ("task", "name"),
    [("segmentation", "EoMT"), ("detection", "InstanceEoMT"), ("panoptic", "PanopticEoMT")],
)
def test_each_recipe_has_its_own_under_one_name(task, name):
    short, whole = (
        RECIPES[task].parse([f"--model_name={each}", "--model_dir=run"]) for each in ("EoMT", name)
    )
    assert short == whole and (short.model.name, short.model.backbone) == (name, "ViT")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: models.EoMT(3, detectors.Twig()), "DINOv2Small"),
        (lambda: models.EoMT(3, detectors.small_vit(windows=2)), "without windows"),
        (lambda: eomt(query_blocks=4), "3 blocks"),
        (lambda: eomt(square=True), "image_size"),
        (lambda: eomt(auxiliary_losses=False, annealing_steps=9), "masking"),
        (lambda: panoptic.model("PanopticEoMT", max_depth=80), "no depth head"),
        (lambda: detectors.small_vit(width=100), "multiple of 64"),
        (lambda: detectors.small_vit(taken=[3]), "from 0 to 2"),
    ],
)
def test_arguments_that_cannot_work(build, message):
    with pytest.raises(UserError, match=message):
        build()


@pytest.mark.slow
def test_it_learns_a_few_scenes_by_heart_and_needs_no_masking_after():
    keras.utils.set_random_seed(0)
    scenes = [panoptic.clip(seed, 1) for seed in range(2)]
    batch = {
        k: np.concatenate([each[k] for each in scenes]) for k in ("image", "mask", "instances")
    }
    model = models.PanopticEoMT(5, detectors.small_vit(), queries=12, query_blocks=2, points=256)
    rate = keras.optimizers.schedules.CosineDecay(2e-3, 500)
    model.compile(keras.optimizers.Adam(rate, global_clipnorm=1))
    model.fit(tf.data.Dataset.from_tensors(batch).repeat(500), verbose=0)
    found = model.segment(batch["image"])
    assert np.mean(found["labels"] == batch["mask"]) > 0.95
    assert list(found["count"]) == [len(np.unique(each)) - 1 for each in batch["instances"]]
