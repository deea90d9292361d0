"""A large image is finished in strips, and gets exactly the labels that it would get whole."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support import panoptic
from tests.support.runs import Sprout, Stump
from tests.support.tensors import liven
from zoo import evaluation, models, serving
from zoo.ops.image import strips
from zoo.ops.image.strips import map_strips
from zoo.ops.kernels import portable_kernels

IMAGES = panoptic.clip(frames=2)["image"][:, :51, :77]


@pytest.fixture
def widths(monkeypatch):
    """Makes a small image take several strips, and lists the width of each that is resized."""
    seen, resize = [], strips.resize
    monkeypatch.setattr(strips, "_MAX_VALUES_WHOLE", 15_000)
    monkeypatch.setattr(strips, "_VALUES_PER_STRIP", 15_000)
    monkeypatch.setattr(strips, "resize", lambda m, size: seen.append(size[1]) or resize(m, size))
    return seen


def resized_in_strips(maps, size):
    def planes(strip):
        return {"planes": tf.transpose(strip.resize(maps), (0, 3, 1, 2))}

    joined = map_strips(planes, size, 50, {"planes": "float32"})
    return tf.transpose(joined["planes"], (0, 2, 3, 1))


@pytest.mark.parametrize("size", [(61, 97), (300, 7), (4, 1001), (13, 17), (5, 9), (1, 1)])
def test_strips_round_as_tensorflows_resize(size, widths):
    maps = tf.random.stateless_normal((2, 13, 17, 3), (0, 0))
    traced = tf.function(resized_in_strips, autograph=False)  # The size is unknown in it.
    np.testing.assert_array_equal(traced(maps, tf.constant(size)), tf.image.resize(maps, size))


def test_strips_compile_under_xla(widths):
    maps = tf.random.stateless_normal((2, 13, 17, 3), (0, 0))
    compiled = tf.function(resized_in_strips, autograph=False, jit_compile=True)
    np.testing.assert_allclose(compiled(maps, (61, 97)), tf.image.resize(maps, (61, 97)), atol=1e-5)
    assert set(widths) == {5}


def test_the_converters_get_no_loop(widths):
    with portable_kernels():
        resized_in_strips(tf.zeros((1, 13, 17, 3)), (61, 97))
    assert widths == [97]


@pytest.mark.parametrize("views", [{}, {"scales": (1, 1.5), "flip": True}])
def test_predict_gives_the_argmax_of_all_the_logits(views, widths):
    model = liven(Sprout(21, Stump(), image_size=32))
    bias = model.head.get_layer("logits").bias  # Centred, so that many classes win.
    bias.assign_sub(np.mean(model.segment(IMAGES)["logits"], (0, 1, 2)))
    expected = np.argmax(model.segment(IMAGES, **views)["logits"], -1)
    assert len(np.unique(expected)) > 4

    np.testing.assert_array_equal(model.predict_labels(IMAGES, **views), expected)
    assert max(widths) < 10
    predictions = serving.SegmentationPredictor(model, **views).predict_images(IMAGES)
    np.testing.assert_array_equal([each["labels"] for each in predictions], expected)


def test_a_graph_holds_the_network_once_for_all_scales_and_flips(monkeypatch):
    model, calls = Sprout(3, Stump(), image_size=32), []
    network = model._coarse_logits
    monkeypatch.setattr(Sprout, "_coarse_logits", lambda _, *a: calls.append(a) or network(*a))
    serving.SegmentationPredictor(model, scales=(0.5, 1, 2), flip=True).predict_images(IMAGES)
    assert len(calls) == 1


def test_labels_past_255_survive_the_strips(widths):
    model = Sprout(300, Stump())
    model.head.get_layer("logits").bias.assign(1e4 * (np.arange(300) == 299))
    labels = model.predict_labels(IMAGES[:1, :, :9])
    assert labels.dtype == tf.int32 and np.unique(labels).tolist() == [299] and max(widths) == 1


def test_a_subclass_with_its_own_segment_is_not_bypassed(widths):
    class Contrary(Sprout):
        def segment(self, images, *args, **views):
            logits = -super().segment(images, *args, **views)["logits"]
            return {"labels": tf.argmax(logits, -1, tf.int32), "logits": logits}

    model = liven(Contrary(21, Stump()))
    expected = model.segment(IMAGES[:1])["labels"]
    np.testing.assert_array_equal(model.predict_labels(IMAGES[:1]), expected)
    sample = {"image": tf.constant(IMAGES[0]), "mask": expected[0]}
    measured = evaluation.SegmentationEvaluator(model).measure(sample)
    np.testing.assert_array_equal(measured["labels"], expected[0])


@pytest.mark.parametrize(
    ("name", "options"),
    [("PanopticDeepLab", {}), ("PanopticEoMT", {}), ("PanopticEoMT", {"square": True})],
)
def test_panoptic_segments_are_those_of_the_whole_image(name, options, widths, monkeypatch):
    model = panoptic.make_eager_to_find_things(panoptic.model(name, image_size=64, **options))
    grouping = models.Grouping(max_instances=4, score_threshold=0, overlap_threshold=0)
    in_strips = model.segment(IMAGES, grouping)
    assert max(widths) < 20

    monkeypatch.setattr(strips, "_MAX_VALUES_WHOLE", 10**9)
    whole = model.segment(IMAGES, grouping)
    assert min(whole["count"]) > 1
    for key, expected in whole.items():
        np.testing.assert_array_equal(in_strips[key], expected, key)
