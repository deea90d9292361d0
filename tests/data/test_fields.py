"""Every kind of field moves with the pixels, and a field without a kind is refused.

The red and green of the test image hold each pixel's own x and y. So a transformed image tells
where each of its pixels came from, and the other fields are held to that alone.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy import ndimage

from zoo import data
from zoo.data import transforms
from zoo.data.fields import schema
from zoo.data.fields.affine import Flip
from zoo.data.fields.pixels import InstanceMap
from zoo.data.fields.views import ViewWindow
from zoo.errors import UserError

HEIGHT, WIDTH, SIZE, IGNORE_LABEL = 60, 84, (56, 64), 9999
BOXES = np.float32([[22, 14, 58, 44], [1, 2, 9, 9], [60, 30, 83, 58], [30, 3, 50, 12]])
POINTS = np.float32([[[x0 + 2, y0 + 3, 2], [x1 - 1, y1 - 2, 1]] for x0, y0, x1, y1 in BOXES])
TURNED = np.float32(
    [[40, 29, 30, 12, 0.5], [6, 6, 8, 4, -1], [70, 44, 22, 9, 1.2], [40, 8, 18, 5, 0.1]]
)


def centres(height, width):
    return np.stack(np.mgrid[:height, :width][::-1], axis=-1) + 0.5


class Motion(NamedTuple):
    """What a transform did, as read from the image that it returned."""

    matrix: np.ndarray
    image: np.ndarray
    objects: np.ndarray
    pixel_numbers: np.ndarray

    @classmethod
    def of(cls, sample):
        image = sample["image"]
        inside = ndimage.binary_erosion(image[..., 2] < 0.01, iterations=4)
        old = np.c_[image[inside][:, :2] / 2, np.ones(inside.sum())]
        matrix = np.linalg.lstsq(old, centres(*inside.shape)[inside], rcond=None)[0].T
        return cls(matrix, image, sample["classes"] - 1, sample["instances"])

    @property
    def far_corner(self):
        return np.array(self.image.shape[1::-1])

    def forward(self, points):
        return points @ self.matrix[:, :2].T + self.matrix[:, 2]

    def backward(self, points):
        return (points - self.matrix[:, 2]) @ np.linalg.inv(self.matrix[:, :2]).T

    def boxes(self):
        corners = self.forward(BOXES[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])
        return np.c_[corners.min(1), corners.max(1)].clip(0, np.tile(self.far_corner, 2))


def coordinate_image():
    return np.dstack([2 * centres(HEIGHT, WIDTH), np.zeros((HEIGHT, WIDTH))]).astype(np.uint8)


def numbered_pixels():
    return np.arange(1, HEIGHT * WIDTH + 1).reshape(HEIGHT, WIDTH)


def sloping_masks():
    return np.tile(centres(56, 56) @ [0.7, 0.3] / 56, (len(BOXES), 1, 1))


def check_image(image, motion):
    np.testing.assert_array_equal(image, motion.image)


def check_map(labels, motion, fill=0):
    origins = motion.backward(centres(*motion.image.shape[:2]))
    margin = np.minimum(origins, (WIDTH, HEIGHT) - origins).min(-1)
    assert (labels[margin < -0.1] == fill).all()
    rows, columns = np.divmod(labels[margin > 0.1] - 1, WIDTH)
    np.testing.assert_allclose(np.c_[columns, rows] + 0.5, origins[margin > 0.1], atol=0.6)


def check_depth(depth, motion):
    """Only where depth lies: a test below has its scale."""
    np.testing.assert_array_equal(depth > 0, motion.pixel_numbers > 0)
    ratios = motion.pixel_numbers[depth > 0] / depth[depth > 0]
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-5)


def check_boxes(boxes, motion):
    expected = motion.boxes()
    np.testing.assert_allclose(boxes, expected[motion.objects], atol=0.15)
    sides = (expected[:, 2:] - expected[:, :2]).min(1)
    assert {*np.flatnonzero(sides > 2.2)} <= {*motion.objects} <= {*np.flatnonzero(sides > 1.8)}


def check_points(points, motion):
    expected = motion.forward(POINTS[motion.objects, :, :2])
    np.testing.assert_allclose(points[..., :2], expected, atol=0.15)
    margin = np.minimum(expected, motion.far_corner - expected).min(-1)
    visibility = POINTS[motion.objects, :, 2] * (margin > 0)
    np.testing.assert_array_equal(points[abs(margin) > 0.2, 2], visibility[abs(margin) > 0.2])


def check_keypoints(keypoints, motion):
    is_mirrored = np.linalg.det(motion.matrix[:, :2]) < 0
    check_points(keypoints[:, ::-1] if is_mirrored else keypoints, motion)


def check_oriented_boxes(boxes, motion):
    """One side runs along the object. A box that no edge cuts keeps its centre and its area."""
    for box, (x, y, length, width, angle) in zip(boxes, TURNED[motion.objects], strict=True):
        along = motion.matrix[:, :2] @ (np.cos(angle), np.sin(angle))
        assert abs(np.sin(2 * (box[4] - np.arctan2(*along[::-1])))) < 0.03
        around = motion.forward(
            (x, y) + length * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
        )
        if ((around > 0) & (around < motion.far_corner)).all():
            np.testing.assert_allclose(box[:2], around.mean(axis=0), atol=0.15)
            growth = abs(np.linalg.det(motion.matrix[:, :2]))
            assert box[2] * box[3] == pytest.approx(length * width * growth, rel=0.02)


def check_masks(masks, motion):
    boxes = zip(BOXES[motion.objects], motion.boxes()[motion.objects], strict=True)
    for mask, (old, new) in zip(masks, boxes, strict=True):
        origins = motion.backward(new[:2] + centres(56, 56) / 56 * (new[2:] - new[:2]))
        shares = (origins - old[:2]) / (old[2:] - old[:2])
        margin = np.minimum(shares, 1 - shares).min(-1)
        np.testing.assert_allclose(mask[margin > 0.04], shares[margin > 0.04] @ [0.7, 0.3], 0, 0.02)
        assert not mask[margin < -0.04].any()


def check_object_values(values, motion):
    np.testing.assert_array_equal(values, motion.objects + 1)


def check_unchanged(value, motion):
    assert (value == 7).all()


# For each kind: what a field of it holds before the transform, and how to judge it afterwards.
KINDS = {
    transforms.Image: (coordinate_image(), check_image),
    InstanceMap: (numbered_pixels(), check_map),
    transforms.ClassMap: (numbered_pixels(), lambda *both: check_map(*both, IGNORE_LABEL)),
    transforms.Depth: (numbered_pixels(), check_depth),
    transforms.Boxes: (BOXES, check_boxes),
    transforms.Points: (POINTS, check_points),
    transforms.Keypoints: (POINTS, check_keypoints),
    transforms.OrientedBoxes: (TURNED, check_oriented_boxes),
    transforms.ObjectMasks: (sloping_masks(), check_masks),
    transforms.PerObject: (np.arange(len(BOXES)) + 1, check_object_values),
    transforms.PerSample: (np.array(7), check_unchanged),
}


def full_sample(seed, without=("oriented_boxes",)):
    """Has every other registered field. A kind that `KINDS` lacks is a KeyError."""
    names = {*schema.FIELDS, "other_image", "other_mask"} - {"canvas", "view_window", *without}
    kinds = {name: schema.kind_of(name) for name in names}
    sample = {name: tf.cast(KINDS[type(kind)][0], kind.dtype) for name, kind in kinds.items()}
    return sample | {"seed": tf.constant([seed, 0], tf.int64), "flip_indices": tf.constant([1, 0])}


def random_affine(sample):
    """Rotates, shears, stretches, flips and shifts, about the middle of the image."""
    random = np.random.default_rng(sample["seed"].numpy())
    angle, shear = random.uniform(-np.pi, np.pi), random.uniform(-0.4, 0.4)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = rotation @ [[1, shear], [0, 1]] * random.uniform(0.7, 1.5, 2)
    linear *= random.choice([-1, 1], 2)
    shift = np.divide(SIZE[::-1], 2) + random.uniform(-8, 8, 2) - linear @ (WIDTH / 2, HEIGHT / 2)
    return transforms.warp(sample, transforms.Affine(np.c_[linear, shift], SIZE, IGNORE_LABEL))


OWN_SIZE = (HEIGHT, WIDTH)
GEOMETRIC = {
    "warp": random_affine,
    "vertical flip": lambda s: transforms.warp(s, Flip(OWN_SIZE, axis=0)),
    "random_flip": transforms.random_flip,
    "reorienting": transforms.reorienting(True, True),
    "random_rotation": lambda s: transforms.random_rotation(s, 25, IGNORE_LABEL),
    "fit_to": lambda s: transforms.fit_to(s, SIZE),
    "random_crop": lambda s: transforms.random_crop(s, (70, 40), IGNORE_LABEL),
    "scale_jitter": lambda s: transforms.scale_jitter(s, SIZE, (0.7, 2)),
    "scale_and_crop": lambda s: transforms.scale_and_crop(s, SIZE, (0.6, 3), IGNORE_LABEL),
    "random_resized_crop": lambda s: transforms.random_resized_crop(s, SIZE, (0.3, 1)),
}


def test_every_registered_kind_and_every_geometric_transform_is_covered():
    assert {type(kind) for kind in schema.FIELDS.values()} == {*KINDS, ViewWindow}
    public = {name for name in transforms.__all__ if name in vars(transforms.geometry)}
    tested_apart = {"as_uint8", "crop_view", "pad_objects"}
    assert {name for name in public if name.islower()} - tested_apart <= set(GEOMETRIC)


@pytest.mark.parametrize("transform", GEOMETRIC)
def test_every_field_moves_with_the_pixels(transform):
    for seed in range(20 if transform == "warp" else 6):
        # Oriented boxes replace the upright ones. `fit_to` has another path without a source.
        shapes = ["oriented_boxes"] if seed % 3 else ["boxes", "instance_masks"]
        before = full_sample(seed, without=shapes + ["source"] * (seed % 2))
        after = {name: value.numpy() for name, value in GEOMETRIC[transform](before).items()}
        assert after.keys() == before.keys()
        motion = Motion.of(after)
        for name in after.keys() - {"seed", "flip_indices"}:
            KINDS[type(schema.kind_of(name))][1](after[name], motion)


def test_a_crop_of_a_view_can_be_mirrored_but_not_resampled():
    sample = full_sample(0) | {"crop_seed": tf.constant([1, 0], tf.int64)}
    sample = transforms.crop_view(sample, (24, 36), 12, OWN_SIZE)
    mirrored = transforms.warp(sample, Flip((24, 36), axis=1))
    _, (top, left), is_flipped = mirrored["view_window"].numpy()
    part = mirrored["view"][top : top + 24, left : left + 36, :]
    assert is_flipped.tolist() == [0, 1]
    np.testing.assert_array_equal(mirrored["image"], part[:, ::-1])
    with pytest.raises(schema.FieldError, match="can only be flipped"):
        transforms.fit_to(sample, SIZE)


def test_the_pixels_follow_the_matrix_and_depth_its_scale():
    matrix = np.array([[1.2, -1.6, 30], [1.6, 1.2, -70]])  # A rotation that also doubles the size.
    warp = tf.function(lambda s: transforms.warp(s, transforms.Affine(matrix, SIZE)))
    after = {name: value.numpy() for name, value in warp(full_sample(0)).items()}
    np.testing.assert_allclose(Motion.of(after).matrix, matrix, atol=0.01)
    np.testing.assert_allclose(2 * after["depth"], after["instances"], rtol=1e-5)
    shapes = warp.get_concrete_function(full_sample(0)).output_shapes
    assert shapes["image"] == (*SIZE, 3) and shapes["mask"] == SIZE


@pytest.mark.parametrize("without", [["oriented_boxes"], []])
def test_a_sample_can_lose_all_its_objects_and_still_be_moved_and_padded(without):
    sample = full_sample(0, without)
    emptied = transforms.warp(sample, transforms.Affine([[1, 0, 500], [0, 1, 0]], SIZE))
    padded = transforms.pad_objects(random_affine(emptied), 3)
    assert padded["classes"].numpy().tolist() == [-1] * 3
    for name, shape in {"boxes": (4,), "points": (2, 3), "instance_masks": (56, 56)}.items():
        np.testing.assert_array_equal(padded[name], np.zeros((3, *shape), np.float32), strict=True)


@pytest.mark.parametrize("name", ["normals", "other_boxes"])
def test_a_field_without_a_kind_is_refused(name):
    sample = full_sample(0) | {name: tf.zeros(OWN_SIZE)}
    others = [transforms.as_uint8, transforms.recoloring(0.1, 0)]
    for transform in *GEOMETRIC.values(), *others, lambda s: transforms.pad_objects(s, 3):
        with pytest.raises(UserError, match=rf"register_field\('{name}', kind\)"):
            transform(sample)
    with pytest.raises(UserError, match=f"^A sample has the field '{name}'"):
        tf.data.Dataset.from_tensors(sample).map(lambda s: transforms.random_flip(s))


def test_transforms_that_move_only_the_image_refuse_other_positions():
    sample = {name: full_sample(0)[name] for name in ("image", "mask", "label", "seed")}
    with pytest.raises(UserError, match="would leave behind the sample's mask"):
        transforms.rand_augment(0.3, geometric=True)(sample)
    with pytest.raises(UserError, match="would leave behind the sample's mask"):
        tf.data.Dataset.from_tensors(sample).apply(transforms.mixing(0.2, 0))


def test_a_name_cannot_be_given_a_second_kind():
    transforms.register_field("boxes", transforms.Boxes())
    with pytest.raises(UserError, match="'mask' is already a ClassMap"):
        transforms.register_field("mask", transforms.Depth())


def test_a_users_kind_goes_from_a_record_to_a_batch(monkeypatch, tmp_path):
    class Directions(transforms.PerObject):
        def move(self, value, affine, sample):
            return tf.linalg.matvec(affine.matrix[:, :2], value)

    Image.fromarray(coordinate_image()).save(tmp_path / "a.png")
    entries = [data.Entry("crowd", BOXES[1], 0, is_crowd=True), data.Entry("car", BOXES[0], 0)]
    objects = data.Objects.of("labels", entries)
    objects = dataclasses.replace(objects, fields={"heading": np.array([[9, 9], [3, 4]])})
    records = [data.Record("a", tmp_path / "a.png", objects=objects)]
    with pytest.raises(UserError, match="'heading', which is not registered"):
        data.training_samples(records, 8)

    monkeypatch.setattr(schema, "FIELDS", dict(schema.FIELDS))
    transforms.register_field("heading", Directions(tf.float32, shape=(2,)))
    samples = data.training_samples(records, 8).map(transforms.random_flip)
    batches = samples.map(lambda s: transforms.pad_objects(s, 2)).batch(8, drop_remainder=True)
    assert batches.element_spec["heading"] == tf.TensorSpec([8, 2, 2], tf.float32)
    batch = next(batches.as_numpy_iterator())
    is_flipped = batch["image"][:, 0, 0, 0] > 1
    assert 0 < is_flipped.sum() < 8
    assert batch["heading"].tolist() == [[[-3 if f else 3, 4], [0, 0]] for f in is_flipped]
