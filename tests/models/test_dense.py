"""The dense detector's assigner, decoding and optimizer."""

import keras
import numpy as np
import pytest

from tests.support import detectors
from tests.support.tensors import liven
from zoo import models
from zoo.engine.optimization.muon import ConvMuon
from zoo.errors import UserError
from zoo.ops.detection.nms import vote_on_boxes
from zoo.ops.detection.points import Points
from zoo.ops.detection.task_aligned import assign, points_in_boxes


def by_the_paper(scores, overlaps, count):
    """TOOD's targets for one image, `[N, P]`, in loops."""
    alignments = scores**0.5 * overlaps**6
    wanted = np.zeros_like(overlaps)
    for own, points in enumerate(np.argsort(-alignments)[:, :count]):
        wanted[own, points] = overlaps[own, points]
    targets = np.zeros_like(overlaps)
    for own in range(len(overlaps)):
        if (won := (wanted.argmax(axis=0) == own) & (wanted[own] > 0)).any():
            best = overlaps[own, won].max() / alignments[own, won].max()
            targets[own, won] = best * alignments[own, won]
    return targets


def as_table(assigned, points):
    table = np.zeros((*assigned.points.shape[:2], points))
    np.put_along_axis(table, np.array(assigned.points), np.array(assigned.targets), axis=2)
    return table


def test_the_assignment_is_toods():
    random = np.random.default_rng(0)
    scores, overlaps = random.uniform(size=(2, 3, 5, 12))
    overlaps *= random.uniform(size=overlaps.shape) < 0.5
    overlaps[:, -1] = 0  # Padding.
    expected = [by_the_paper(*image, 4) for image in zip(scores, overlaps, strict=True)]
    np.testing.assert_allclose(as_table(assign(scores, overlaps, 4), 12), expected, atol=1e-9)


def test_twin_objects_do_not_push_a_target_past_one():
    overlaps = np.tile([[[0.9, 0.5, 0.0]]], (1, 2, 1))
    table = as_table(assign(np.ones_like(overlaps), overlaps, 2), 3)
    assert table.sum(axis=1)[0, 0] == pytest.approx(0.9)


def test_points_and_their_boxes_by_hand():
    points = Points.on({8: np.zeros((1, 2, 3, 1)), 16: np.zeros((1, 1, 2, 1))}, "float32")
    centres = [[4, 4], [12, 4], [20, 4], [4, 12], [12, 12], [20, 12], [8, 8], [24, 8]]
    np.testing.assert_allclose(points.centres, centres, 1e-6)
    boxes = points.decode_boxes(np.log(np.tile(np.float32([0.25, 0.5, 1, 2]), (1, 8, 1))))
    np.testing.assert_allclose(boxes[0, -1], [16, -8, 56, 72], 1e-6)
    speck = np.float32([[[17, 13, 18, 14]]])
    assert np.flatnonzero(points_in_boxes(points.centres, speck, min_side=8)).tolist() == [5]


def test_only_overlapping_boxes_of_one_class_vote():
    boxes = np.float32([[[0, 0, 10, 10], [1, 0, 11, 10], [1, 0, 11, 10], [8, 0, 18, 10]]])
    scores, classes = np.float32([[0.8, 0.4, 0.7, 0.7]]), np.int32([[0, 0, 1, 0]])
    voted = vote_on_boxes(boxes, scores, classes, np.int32([[0]]), 0.6)
    np.testing.assert_allclose(voted, [[[0.2, 0, 10.2, 10]]], 1e-6)


@pytest.mark.parametrize("scale", [4e-20, 1e-30, 0])
def test_muon_leaves_a_kernel_alone_whose_momentum_has_faded(scale):
    """At 4e-20, some squares underflow in float32, and the others make too small a norm."""
    gradient = np.random.default_rng(0).normal(size=(1, 1, 96, 4)).astype("f4") * np.float32(scale)
    ConvMuon(0.5, beta_1=0.0).apply([gradient], [kernel := keras.Variable(0 * gradient)])
    assert np.abs(kernel.numpy()).max() < 1e-6


def test_muon_moves_a_kernel_along_its_gradients_singular_vectors_and_the_rest_as_adam():
    random = np.random.default_rng(0)
    gradients = [random.normal(size=shape).astype("f4") for shape in [(3, 3, 4, 6), (5, 6)]]
    gradients[0] *= np.geomspace(1, 20, 6, dtype="f4")
    moved = {}
    for kind in ConvMuon, keras.optimizers.AdamW:
        moved[kind] = [keras.Variable(np.zeros_like(each)) for each in gradients]
        kind(0.5).apply(gradients, moved[kind])
    np.testing.assert_allclose(moved[ConvMuon][1], moved[keras.optimizers.AdamW][1], 1e-4)
    left, _, right = np.linalg.svd(gradients[0].reshape(36, 6), full_matrices=False)
    update = left.T @ moved[ConvMuon][0].numpy().reshape(36, 6) @ right.T / (-0.5 * 0.2 * 6)
    np.testing.assert_allclose(update, np.diag(np.diag(update)), atol=1e-3)
    assert (np.abs(np.diag(update) - 1) < 0.35).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", detectors.DENSE)
def test_it_learns_a_batch_by_heart(name):
    keras.utils.set_random_seed(0)
    model = detectors.detector(name, filters=32, dropout=0, flip=False)  # It sees no mirror image.
    batch = detectors.images_with_objects()
    batch["instance_masks"] = np.tril(np.ones_like(batch["instance_masks"]))
    model.compile(ConvMuon(keras.optimizers.schedules.CosineDecay(0.01, 200)))
    model.fit(batch, epochs=200, verbose=0)
    found = model.detect(batch["image"], models.Selection(score_threshold=0.5))
    assert found["count"].numpy().tolist() == [0, 1, 4, 3]
    np.testing.assert_allclose(found["boxes"][1, 0], batch["boxes"][1, 0], atol=1.5)
    if model.predicts_instance_masks:
        assert np.mean((found["instance_masks"][1, 0] > 0.5) == np.tri(28, dtype=bool)) > 0.9


def test_an_odd_number_of_cells_shifts_nothing():
    """It trains on crops and predicts on whole images, so both must see the same at one place."""
    neck, random = detectors.detector("DenseMaskDetector").pyramid, np.random.default_rng(0)
    cells, pixels = random.normal(size=(1, 2, 64, 64)), random.uniform(0, 255, (1, 16, 512, 3))
    even, odd = (
        neck({"P4": cells[:, :, :count], "image": pixels[:, :, : 8 * count]})["P3"][:, :, :60]
        for count in (64, 61)
    )
    np.testing.assert_allclose(odd, even, rtol=1e-5, atol=1e-9)


def test_a_backbone_without_the_strides_is_refused():
    with pytest.raises(UserError, match="output_stride of 32"):
        models.DenseDetector(2, models.ResNetMini(output_stride=16))


@pytest.mark.parametrize("flip", [False, True])
def test_with_flip_a_mirrored_image_has_the_mirrored_boxes(flip):
    images = keras.Input((None, None, 3))  # This backbone's features mirror with the image.
    pyramid = {f"P{n}": keras.layers.AveragePooling2D(2**n)(images / 128) for n in (3, 4, 5)}
    keras.utils.set_random_seed(0)
    model = models.DenseDetector(2, models.Backbone(images, pyramid, {}), filters=8, flip=flip)
    image, selection = (
        detectors.images_with_objects()["image"][2:3],
        models.Selection(score_threshold=0),
    )
    boxes = np.array(liven(model).detect(image, selection)["boxes"][0, :5])
    mirrored = np.array(model.detect(image[:, :, ::-1], selection)["boxes"][0, :5])
    back = mirrored[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [96, 0, 96, 0]
    assert np.allclose(boxes, back, atol=1e-3) == flip
