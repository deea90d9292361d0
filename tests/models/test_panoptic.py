"""Targets, grouping and tracking apart from learning, and the losses at their edges."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support import panoptic
from tests.support.tensors import liven
from zoo import data, evaluation, models
from zoo.config.sections.data import PanopticData, VideoData
from zoo.data.demo.panoptic_folders import write_clips
from zoo.errors import UserError
from zoo.models.backbones.widening import WidenedFirstConv
from zoo.models.panoptic import tracking
from zoo.models.panoptic.grouping import Segments
from zoo.ops import random
from zoo.ops.image import instances


def as_predicted(targets, model):
    maps = {name: targets[name] for name in ("center", *model.offset_heads)}
    return maps | {"logits": 20 * tf.one_hot(targets["mask"], model.num_classes)}


@pytest.mark.slow
def test_true_targets_give_back_the_true_segments(voc2007):
    dataset = data.open_dataset(PanopticData(dir=voc2007), train=False)
    model = panoptic.model("PanopticDeepLab", 21, sigma=8)
    evaluator = evaluation.PanopticEvaluator(model)

    def decode(sample):
        size = tf.shape(sample["mask"])
        found, maps = model._decode(
            as_predicted(model.with_targets(sample), model), size, size, None
        )
        return sample, model._pack_outputs(found, tf.range(tf.size(found.classes)) + 1, maps, None)

    pairs = data.validation_samples(dataset.val).map(decode).as_numpy_iterator()
    for record, pair in zip(dataset.val, pairs, strict=True):
        evaluator.update(record, *pair)
    print(f"PQ {evaluator.result()['pq']:.4f}")
    assert evaluator.result()["pq"] >= 0.99


@pytest.mark.parametrize(
    "name", ["MotionDeepLab", pytest.param("ViPDeepLab", marks=pytest.mark.slow)]
)
def test_true_targets_give_back_the_true_tracks(name, tmp_path):
    write_clips(tmp_path, train=0, val=12, size=(128, 192))
    records = data.open_dataset(VideoData(dir=tmp_path), train=False).val
    depth = {"max_depth": None} if name == "ViPDeepLab" else {}
    model = panoptic.model(name, 6, things=[1, 2, 3, 4], sigma=5, **depth)
    evaluator = evaluation.VideoEvaluator(model)

    @tf.function(autograph=False, reduce_retracing=True)
    def track(sample, state):
        maps = as_predicted(model.with_targets(sample), model)
        if name == "ViPDeepLab":  # It learns from the pair in the other order.
            swapped = {
                k.removeprefix("other_") if "other" in k else f"other_{k}": v
                for k, v in sample.items()
            }
            maps["next_offset"] = model.with_targets(swapped)["next_offset"]
        model._frame_maps = lambda *_: (
            {k: v[None] for k, v in maps.items()},
            state["previous"][None],
        )
        return model.track(sample["image"], state)

    for index, record in enumerate(data.frame_pairs(records, -1)):
        state = state if record.frame else model.initial_state()  # noqa: F821
        sample = record.read()
        answer, state = track(sample | {"seed": np.array([0, index])}, state)
        evaluator.update(record, sample, {key: each.numpy() for key, each in answer.items()})
    scores = evaluator.result()
    print(f"STQ {scores['stq']:.4f} VPQ {scores['vpq']:.4f}")
    assert min(scores["stq"], scores["vpq"]) >= 0.95


def test_targets_of_a_small_instance_a_crowd_and_void():
    mask, numbers = np.zeros((2, 20, 40), np.int32)
    mask[2:5, 4:9], numbers[2:5, 4:9] = 1, 1
    mask[10:, 10:], numbers[10:, 10:] = 2, 1  # The same number in another class.
    mask[0, 20], mask[0, 30] = 1, 255
    sample = {"image": np.zeros((20, 40, 3)), "mask": mask, "instances": numbers}
    made = panoptic.model("PanopticDeepLab").with_targets(sample)
    made = {key: np.asarray(each) for key, each in made.items()}

    assert np.argwhere(made["center"][..., 0] == 1).tolist() == [[3, 6], [14, 24]]
    assert made["center"][3, 9, 0] == pytest.approx(np.exp(-0.5))
    assert made["offset"][2, 8].tolist() == [1, -2]
    points = ([2, 12, 0, 0, 0], [4, 12, 20, 30, 0])  # Small, large, crowd, void, stuff.
    assert made["mask_weights"][points].tolist() == [3, 1, 1, 1, 1]
    assert made["center_weights"][points].tolist() == [1, 1, 0, 0, 1]
    assert made["offset_weights"][points].tolist() == [1, 1, 0, 0, 0]


def test_assigning_finds_the_nearest_centre():
    generator = np.random.default_rng(0)
    points, centers = (generator.uniform(0, 50, s).astype("f4") for s in [(13, 17, 2), (7, 2)])
    takes_part = generator.random((13, 17)) < 0.7
    nearest = np.linalg.norm(points[:, :, None] - centers, axis=-1).argmin(-1) + 1
    np.testing.assert_array_equal(
        instances.assign(points, takes_part, centers), nearest * takes_part
    )


def test_grouping_keeps_the_highest_centres_and_voids_what_is_left_over():
    labels = np.array([[0, 0, 0, 3, 1, 1, 2, 2, 2, 2]])
    heights = np.array([[0, 0, 0, 0, 0.5, 0, 0.3, 0, 0, 0.9]], "f4")

    def group(heights, **options):
        maps = {"logits": tf.one_hot(labels, 4), "center": heights, "offset": tf.zeros((1, 10, 2))}
        layer = models.Grouping(center_window=3, stuff_area=2, **options)
        return layer(maps, tf.constant([False, True, True, False]), void=9)

    found = group(heights, max_instances=2)
    assert found.instance_map.numpy().tolist() == [[0, 0, 0, 0, 2, 2, 2, 1, 1, 1]]
    assert found.labels.numpy().tolist() == [[0, 0, 0, 9, 1, 1, 1, 2, 2, 2]]
    assert group(0 * heights).labels.numpy().tolist() == [[0, 0, 0, *[9] * 7]]


def test_a_lost_track_waits_six_frames_for_its_class():
    def ids_after(absence, label):
        square = tf.pad(tf.ones((4, 4), tf.int32), [(0, 4), (0, 4)])
        seen = Segments(square, square, tf.constant([1]), tf.ones(1), tf.constant([[1.5, 1.5]]))
        nothing = Segments(0 * square, 0 * square, *(each[:0] for each in seen[2:]))
        tracks, points = tracking.Tracks.none(), instances.pixel_grid((8, 8))
        for found in seen, *[nothing] * absence, seen._replace(classes=tf.constant([label])):
            ids, tracks = tracking.follow_motion(found, points, 0 * points, tracks)
        return ids.numpy().tolist()

    assert (ids_after(5, 1), ids_after(6, 1), ids_after(0, 2)) == ([1], [2], [2])


@pytest.mark.parametrize("name", panoptic.NAMES)
def test_void_and_empty_frames_give_finite_losses_and_gradients(name):
    model = liven(panoptic.model(name))
    model.compile("sgd")
    for index in 0, 1:
        batch = {key: each[[index, index]] for key, each in panoptic.batch().items()}
        with tf.GradientTape() as tape, random.step_scope(*tf.zeros(3, tf.int64)):
            terms = model.compute_losses(tf.nest.map_structure(tf.constant, batch), training=True)
            total = sum(term.total for term in terms.values())
        assert terms["offset"].count == 0
        gradients = tape.gradient(total, model.trainable_variables)
        assert all(np.isfinite(each).all() for each in [total, *gradients])


def test_fit_takes_plain_arrays_and_names_missing_labels():
    model, batch = panoptic.model("PanopticDeepLab"), panoptic.batch()
    model.compile("adam")
    labels = {"mask": batch["mask"][..., None], "instances": batch["instances"]}
    history = model.fit(batch["image"], labels, batch_size=4, epochs=3, verbose=0).history
    assert history["semantic_loss"][-1] < history["semantic_loss"][0]
    with pytest.raises(UserError, match="instances"):
        model.fit(batch["image"], {"mask": batch["mask"]}, batch_size=4, verbose=0)


@pytest.mark.parametrize(
    "name",
    [
        "ResNet18",
        "MobileNetV3Small",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("ResNet50V2", "CSPDarkNetTiny")),
    ],
)
def test_a_widened_backbone_starts_as_it_was_and_then_sees_the_new_channels(name):
    backbone = liven(models.create(name))
    widened = WidenedFirstConv(backbone, 4)
    images, further = tf.random.uniform((1, 64, 96, 3), 0, 255), tf.random.normal((1, 64, 96, 4))
    before = backbone.features(images, training=False)["P2"]
    np.testing.assert_allclose(widened(images, further, training=False)["P2"], before, atol=1e-4)
    liven(widened.conv)
    assert not np.allclose(widened(images, further, training=False)["P2"], before, atol=1e-4)
