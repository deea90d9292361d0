"""Applies an affine map to all fields of a sample, and keeps its objects' fields in step."""

import functools

import tensorflow as tf

from zoo.data.fields.affine import Affine
from zoo.data.fields.kinds import PerObject, PerSample, Sample
from zoo.data.fields.schema import FieldError, fields_of_kind, kind_of


@tf.autograph.experimental.do_not_convert
def warp(sample: Sample, affine: Affine) -> Sample:
    """Moves each field of a sample as its kind says, and drops the objects that are cropped away.

    >>> sample = {"image": np.zeros((4, 6, 3), np.uint8), "boxes": np.float32([[1, 0, 3, 1]])}
    >>> quarter_turn = data.transforms.Affine([[0, -1, 4], [1, 0, 0]], size=(6, 4))
    >>> data.transforms.warp(sample, quarter_turn)["boxes"].numpy().tolist()
    [[3.0, 1.0, 4.0, 3.0]]
    """
    kinds = {name: kind_of(name) for name in sample}
    sample = {name: tf.convert_to_tensor(value) for name, value in sample.items()}
    moved = {name: kind.move(sample[name], affine, sample) for name, kind in kinds.items()}
    of_objects = {name: kind for name, kind in kinds.items() if isinstance(kind, PerObject)}
    for name, kind in list(of_objects.items()):
        if "boxes" in of_objects and (boxes := kind.upright_boxes(moved[name])) is not None:
            moved["boxes"] = affine.clip_boxes(boxes)
            del of_objects["boxes"]
    survivors = [
        is_kept
        for name, kind in of_objects.items()
        if affine.crops and (is_kept := kind.survivors(sample[name], affine)) is not None
    ]
    if not survivors:
        return moved
    return select_objects(moved, tf.where(functools.reduce(tf.logical_and, survivors))[:, 0])


def select_objects(sample: Sample, indices: tf.Tensor) -> Sample:
    """Keeps the objects at `indices`, int `[M]`, in each field that has a value per object."""
    names = fields_of_kind(sample, PerObject)
    return sample | {name: tf.gather(sample[name], indices) for name in names}


@tf.autograph.experimental.do_not_convert
def require_no_positions(sample: Sample, transform: str) -> None:
    """Refuses labels that would be left behind by a `transform` that moves only the "image"."""
    if names := sorted(sample.keys() - {"image", *fields_of_kind(sample, PerSample)}):
        raise FieldError(
            f"{transform} moves only the image, and would leave behind the sample's "
            f"{', '.join(names)}. Use it only for images that are labelled as a whole."
        )
