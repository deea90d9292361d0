"""Flips, rotates, crops and resizes samples. Each draws an affine map, and calls `warp`."""

import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from zoo.data.fields.affine import Affine, Crop, Flip, Resize
from zoo.data.fields.kinds import PerObject, Sample
from zoo.data.fields.pixels import Image
from zoo.data.fields.schema import fields_of_kind, kind_of
from zoo.data.transforms.color import as_uint8
from zoo.data.transforms.seeds import draw, draw_array
from zoo.data.transforms.warping import select_objects, warp
from zoo.ops.image.resizing import (
    resize_antialiased,
    resize_bicubic,
    size_at_scale,
    size_within,
    zoomed_size,
)

MIN_VISIBLE = 1 / 3
"""In a tile, a mosaic or a small crop, an object with less of a side than this is dropped."""

# Nothing here branches on a tensor in Python, and AutoGraph would only slow the tracing down.
_without_autograph = tf.autograph.experimental.do_not_convert


@_without_autograph
def scale_jitter(
    sample: Sample,
    size: tuple[int, int],
    scales: tuple[float, float],
    *,
    within: bool = False,
    short_side: int | None = None,
    multiple: int = 1,
) -> Sample:
    """Resizes a sample to just cover `size`, times a random factor between `scales`.

    The aspect ratio is kept. What looks larger is nearer, so depth is divided by the factor.

    Args:
        within: Fits the image into `size` instead, with a shorter side of at most `short_side`.
        multiple: Rounds each side to a multiple of this.
    """
    zoom, scaled_size, sample = _draw_zoom(sample, size, scales, within, short_side)
    if multiple > 1:
        scaled_size = zoomed_size(scaled_size, 1, multiple)
    return warp(sample, Resize(_image_size(sample), scaled_size, zoom=zoom))


@_without_autograph
def scale_and_crop(
    sample: Sample,
    size: tuple[int, int],
    scales: tuple[float, float],
    ignore_label: int = 255,
    crop_size: tuple[int, int] | None = None,
    *,
    within: bool = False,
    short_side: int | None = None,
    min_visible: float = 0.0,
) -> Sample:
    """Does `scale_jitter` and then `random_crop`, and resizes only the pixels that are kept.

    Args:
        min_visible: Drops an object if the crop leaves less than this share of a side.
    """
    zoom, scaled_size, sample = _draw_zoom(sample, size, scales, within, short_side)
    return _random_crop(sample, crop_size or size, ignore_label, scaled_size, zoom, min_visible)


@_without_autograph
def fit_to(sample: Sample, size: Sequence[int]) -> Sample:
    """Crops the middle of a sample to the aspect ratio of `size`, and resizes it to `size`.

    A sample with a "source" is stretched instead, as a translator's input is in inference.
    """
    whole = _image_size(sample)
    if "source" in sample:
        return warp(sample, Resize(whole, size, resize=resize_antialiased))
    kept = tf.minimum(size_within(size, whole), whole)
    return warp(sample, Resize(kept, size, start=(whole - kept) // 2, resize=resize_antialiased))


@_without_autograph
def random_crop(sample: Sample, size: tuple[int, int], ignore_label: int = 255) -> Sample:
    """Cuts `size` out of a sample at a random place.

    A smaller image is padded on random sides, and its mask gets `ignore_label` there. Boxes are
    clipped, and an object is dropped if less than 2 pixels of a side remain. If the sample has a
    "canvas" from its aspect bucket, that replaces `size`.
    """
    return _random_crop(sample, size, ignore_label)


@_without_autograph
def crop_view(
    sample: Sample, size: tuple[int, int], stride: int, largest: tuple[int, int]
) -> Sample:
    """Cuts `size` out of a cached view at a new place each time, along the cells of its features.

    The sample keeps the whole "view", so that the feature cache can look it up and cut the same
    part out of its maps. One pass of the backbone then serves any number of crops. Of the geometric
    transforms, only `random_flip` may follow.

    Args:
        sample: From `training_samples` with `views`. Its sides are multiples of `stride`.
        largest: The size of the largest view, to which each is padded so that it can be batched.
    """
    sample, old_size = as_uint8(sample), _image_size(sample)
    sample["seed"] = sample.pop("crop_seed")
    fractions, sample = draw_array(sample, 2)
    last = tf.maximum(old_size - size, 0) // stride
    cells = tf.minimum(tf.cast(fractions * tf.cast(last + 1, tf.float32), tf.int32), last)
    margins = [(0, largest[0] - old_size[0]), (0, largest[1] - old_size[1]), (0, 0)]
    return warp(sample, Crop(old_size, size, stride * cells, min_visible=MIN_VISIBLE)) | {
        "view": tf.ensure_shape(tf.pad(sample["image"], margins), (*largest, 3)),
        "view_window": tf.ensure_shape(tf.stack([old_size, stride * cells, [0, 0]]), (3, 2)),
    }


@_without_autograph
def random_resized_crop(
    sample: Sample,
    size: tuple[int, int],
    area: tuple[float, float] = (0.08, 1.0),
    aspect_ratio: tuple[float, float] = (3 / 4, 4 / 3),
) -> Sample:
    """Resizes a random part of a sample to `size`.

    Args:
        area: The range of the part's share of the image. A part that does not fit is shrunk.
        aspect_ratio: The range of its width over its height, relative to that of `size`.
    """
    (share, shape, *corner), sample = draw(sample, 4)
    whole = tf.cast(_image_size(sample), tf.float32)
    pixels = (area[0] + share * (area[1] - area[0])) * tf.reduce_prod(whole)
    min_log, max_log = (math.log(ratio * size[1] / size[0]) for ratio in aspect_ratio)
    log_ratio = min_log + shape * (max_log - min_log)
    sides = tf.sqrt(pixels) * tf.exp(log_ratio * tf.constant([-0.5, 0.5]))
    sides = tf.maximum(tf.round(sides * tf.minimum(tf.reduce_min(whole / sides), 1)), 1)
    start = tf.minimum(tf.floor(tf.stack(corner) * (whole - sides + 1)), whole - sides)
    zoom = tf.sqrt(tf.reduce_prod(whole / sides))
    start, sides = tf.cast(start, tf.int32), tf.cast(sides, tf.int32)
    return warp(sample, Resize(sides, size, start=start, resize=resize_bicubic, zoom=zoom))


@_without_autograph
def random_flip(sample: Sample, *, vertical: bool = False) -> Sample:
    """Mirrors a sample left to right, or top to bottom if `vertical`, half of the time."""
    (fraction,), sample = draw(sample, 1)
    # Both branches must return the same dtypes.
    sample |= {name: tf.cast(sample[name], tf.float32) for name in fields_of_kind(sample, Image)}
    flip = Flip(_image_size(sample), axis=0 if vertical else 1)
    return tf.cond(fraction < 0.5, lambda: warp(sample, flip), lambda: sample)


@_without_autograph
def random_rotation(
    sample: Sample, degrees: float, ignore_label: int = 255, min_visible: float = 0.0
) -> Sample:
    """Turns a sample about its centre by up to `degrees` either way, and keeps its size.

    An upright box must grow to hold its turned corners, so large angles make boxes loose.
    `min_visible` is as in `scale_and_crop`.
    """
    (fraction,), sample = draw(sample, 1)
    angle = math.radians(degrees) * (2 * fraction - 1)
    turn = tf.stack([[tf.cos(angle), -tf.sin(angle)], [tf.sin(angle), tf.cos(angle)]])
    centre = tf.cast(_image_size(sample)[::-1, None], tf.float32) / 2
    known = sample["image"].shape[:2]
    size = _image_size(sample) if None in tuple(known) else tuple(known)
    rotation = Affine(tf.concat([turn, centre - turn @ centre], axis=1), size, ignore_label)
    rotation.zoom, rotation.min_visible = None, min_visible
    return warp(sample, rotation)


def reorienting(
    flip: bool, vertical_flip: bool, degrees: float = 0.0, ignore_label: int = 255
) -> Callable[[Sample], Sample]:
    """Makes a transform of those of the two `random_flip`s and `random_rotation` that are on."""

    def transform(sample: Sample) -> Sample:
        sample = random_flip(sample) if flip else sample
        sample = random_flip(sample, vertical=True) if vertical_flip else sample
        return random_rotation(sample, degrees, ignore_label, MIN_VISIBLE) if degrees else sample

    return transform


@_without_autograph
def pad_objects(sample: Sample, count: int) -> Sample:
    """Pads a sample to `count` objects, so that it can be batched. Padding has the class -1.

    If it has more, a random `count` of them are kept. The data check reports such images.
    """
    ranks, sample = draw_array(sample, tf.size(sample["classes"]))
    sample = select_objects(sample, tf.sort(tf.argsort(ranks)[:count]))
    return {
        name: kind.pad(value, count) if isinstance(kind := kind_of(name), PerObject) else value
        for name, value in sample.items()
    }


def _image_size(sample: Sample) -> tf.Tensor:
    return tf.shape(sample["image"])[:2]


def _draw_zoom(
    sample: Sample,
    size: tuple[int, int],
    scales: tuple[float, float],
    within: bool,
    short_side: int | None,
) -> tuple[tf.Tensor, tf.Tensor, Sample]:
    """Returns a random zoom, the image's size at that zoom, and the sample with its next seed."""
    (fraction,), sample = draw(sample, 1)
    zoom = scales[0] + fraction * (scales[1] - scales[0])
    old = _image_size(sample)
    new = size_within(old, size, zoom, short_side) if within else size_at_scale(old, size, zoom)
    return zoom, new, sample


def _random_crop(
    sample: Sample,
    size: tuple[int, int],
    ignore_label: int,
    scaled_size: tf.Tensor | None = None,
    zoom: tf.Tensor | None = None,
    min_visible: float = 0.0,
) -> Sample:
    fractions, sample = draw_array(sample, 2)
    old_size, size = _image_size(sample), sample.pop("canvas", size)
    slack = (old_size if scaled_size is None else scaled_size) - size
    shift = tf.cast(fractions * tf.cast(tf.abs(slack) + 1, tf.float32), tf.int32)
    shift = tf.minimum(shift, tf.abs(slack))  # Rounding can reach the open end of the range.
    start = tf.sign(slack) * shift
    crop = Crop(
        old_size,
        size,
        start,
        ignore_label,
        scaled_size=scaled_size,
        zoom=zoom,
        min_visible=min_visible,
    )
    return warp(sample, crop)
