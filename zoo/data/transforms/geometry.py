"""Transforms that move pixels, and the maps and boxes with them."""

import math
from collections.abc import Sequence

import tensorflow as tf

from zoo.data.pipelines import Sample
from zoo.data.transforms.seeds import draw, draw_array
from zoo.data.transforms.windows import Window, on_mean_color
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.box_masks import reframe
from zoo.ops.image.resizing import resize_antialiased, resize_bicubic, size_at_scale, size_within

IMAGE_KEYS = ("image", "other_image", "source")
_MAPS = ("mask", "instances", "depth", "other_mask", "other_instances")
_PER_OBJECT = ("boxes", "classes", "instance_masks")
_MIN_BOX_SIDE = 2.0


def scale_jitter(
    sample: Sample,
    size: tuple[int, int],
    scales: tuple[float, float],
    *,
    within: bool = False,
    short_side: int | None = None,
) -> Sample:
    """Resizes to just cover `size`, times a factor between `scales`. The aspect ratio is kept.

    What looks larger is nearer, so depth is divided by the factor.

    Args:
        within: Fits the image into `size` instead, with a shorter side of at most `short_side`.
    """
    new, sample = _zoom(sample, size, scales, within, short_side)
    for key in sample.keys() & IMAGE_KEYS:
        sample[key] = tf.image.resize(sample[key], new)
    for key in sample.keys() & _MAPS:
        sample[key] = tf.image.resize(sample[key][..., None], new, "nearest")[..., 0]
    return sample


def scale_and_crop(
    sample: Sample,
    size: tuple[int, int],
    scales: tuple[float, float],
    ignore_label: int = 255,
    crop_size: tuple[int, int] | None = None,
    *,
    within: bool = False,
    short_side: int | None = None,
) -> Sample:
    """Equals `scale_jitter` and then `random_crop`, and is faster where little is kept."""
    new, sample = _zoom(sample, size, scales, within, short_side)
    return _crop(sample, crop_size or size, ignore_label, new)


def fit_to(sample: Sample, size: Sequence[int]) -> Sample:
    """Brings images without labels to `size`.

    A single image loses what lies beyond its middle. One with a "source" is stretched, as a
    translator's input is in inference.
    """
    if "source" in sample:
        return sample | {key: resize_antialiased(sample[key], size) for key in ("image", "source")}
    whole = tf.shape(sample["image"])[:2]
    kept = tf.minimum(size_within(size, whole), whole)
    top, left = tf.unstack((whole - kept) // 2)
    return sample | {
        "image": resize_antialiased(
            sample["image"][top : top + kept[0], left : left + kept[1]], size
        )
    }


def random_crop(sample: Sample, size: tuple[int, int], ignore_label: int = 255) -> Sample:
    """Cuts out `size`. A smaller image lands at a random place on a ground that is ignored.

    Boxes are cut with the image, and one of which under two pixels remain is dropped. A sample's
    own "canvas", from its bucket, takes the place of `size`.
    """
    return _crop(sample, size, ignore_label)


def random_resized_crop(
    sample: Sample,
    size: tuple[int, int],
    area: tuple[float, float] = (0.08, 1.0),
    aspect_ratio: tuple[float, float] = (3 / 4, 4 / 3),
) -> Sample:
    """Resizes a random part of an image without maps or boxes to `size`.

    Args:
        area: The range of the part's share of the image. One that does not fit is shrunk.
        aspect_ratio: The range of its width over its height, relative to that of `size`.
    """
    (share, shape, *corner), sample = draw(sample, 4)
    whole = tf.cast(tf.shape(sample["image"])[:2], tf.float32)
    pixels = (area[0] + share * (area[1] - area[0])) * tf.reduce_prod(whole)
    least, most = (math.log(each * size[1] / size[0]) for each in aspect_ratio)
    sides = tf.sqrt(pixels) * tf.exp((least + shape * (most - least)) * tf.constant([-0.5, 0.5]))
    sides = tf.maximum(tf.round(sides * tf.minimum(tf.reduce_min(whole / sides), 1)), 1)
    start = tf.minimum(tf.floor(tf.stack(corner) * (whole - sides + 1)), whole - sides)
    part = Window(tf.cast(start, tf.int32), tf.cast(sides, tf.int32)).of_image(sample["image"])
    return sample | {"image": resize_bicubic(part, size)}


def random_flip(sample: Sample) -> Sample:
    """Mirrors left and right, half of the time."""
    (fraction,), sample = draw(sample, 1)
    sample |= {key: tf.cast(sample[key], tf.float32) for key in IMAGE_KEYS if key in sample}

    def mirrored() -> Sample:
        axes = dict.fromkeys(IMAGE_KEYS + _MAPS, 1) | {"instance_masks": 2}
        flipped = {key: tf.reverse(sample[key], [axes[key]]) for key in axes if key in sample}
        if "boxes" in sample:
            left, top, right, bottom = tf.unstack(sample["boxes"], axis=-1)
            width = tf.cast(tf.shape(sample["image"])[1], tf.float32)
            flipped["boxes"] = tf.stack([width - right, top, width - left, bottom], axis=-1)
        return sample | flipped

    return tf.cond(fraction < 0.5, mirrored, lambda: sample)


def pad_objects(sample: Sample, count: int) -> Sample:
    """Gives the sample `count` objects, so that it can be batched. Padding has the class -1.

    Of more than `count`, a random choice is kept. The data check reports such images.
    """
    ranks, sample = draw_array(sample, tf.size(sample["classes"]))
    sample = _with_objects(sample, tf.sort(tf.argsort(ranks)[:count]))
    missing = count - tf.size(sample["classes"])
    for key in sample.keys() & _PER_OBJECT:
        rest = sample[key].shape[1:]
        margins = [(0, missing), *[(0, 0)] * rest.rank]
        padded = tf.pad(sample[key], margins, constant_values=-1 if key == "classes" else 0)
        sample[key] = tf.ensure_shape(padded, [count, *rest])
    return sample


def _zoom(
    sample: Sample,
    size: tuple[int, int],
    scales: tuple[float, float],
    within: bool = False,
    short_side: int | None = None,
) -> tuple[tf.Tensor, Sample]:
    """Draws the new size. Boxes and depth follow it, and the pixels are left to the caller."""
    (fraction,), sample = draw(sample, 1)
    zoom = scales[0] + fraction * (scales[1] - scales[0])
    old = tf.shape(sample["image"])[:2]
    new = size_within(old, size, zoom, short_side) if within else size_at_scale(old, size, zoom)
    if "depth" in sample:
        sample["depth"] /= zoom
    if "boxes" in sample:
        sample["boxes"] *= box_ops.per_corner(new / old, tf.float32)
    return new, sample


@tf.autograph.experimental.do_not_convert
def _crop(
    sample: Sample, size: tuple[int, int], ignore_label: int, scaled: tf.Tensor | None = None
) -> Sample:
    """With `scaled`, it cuts out of the pixels as they would be at that size."""
    fractions, sample = draw(sample, 2)
    known = [None, None] if "canvas" in sample else size
    size = sample.pop("canvas", size)
    slack = (tf.shape(sample["image"])[:2] if scaled is None else scaled) - size
    shift = tf.cast(tf.stack(fractions) * tf.cast(tf.abs(slack) + 1, tf.float32), tf.int32)
    shift = tf.minimum(shift, tf.abs(slack))  # Rounding can reach the open end of the range.
    window = Window(tf.where(slack > 0, shift, 0), size + tf.minimum(slack, 0), scaled)
    margins = tf.where(slack[:, None] < 0, tf.stack([shift, -slack - shift], axis=1), 0)

    for key in sample.keys() & IMAGE_KEYS:
        image = on_mean_color(window.of_image(sample[key]), margins)
        sample[key] = tf.ensure_shape(image, [*known, 3])
    for key in sample.keys() & _MAPS:
        nothing = ignore_label if key.endswith("mask") else 0
        padded = tf.pad(window.of_map(sample[key]), margins, constant_values=nothing)
        sample[key] = tf.ensure_shape(padded, known)
    if "boxes" not in sample:
        return sample

    whole = sample["boxes"] + box_ops.per_corner(tf.where(slack > 0, -shift, shift), tf.float32)
    sample["boxes"] = visible = box_ops.clip(whole, size)
    if (masks := sample.get("instance_masks")) is not None:
        sample["instance_masks"] = reframe(masks, whole, visible, masks.shape[-1])
    remains = box_ops.sides(visible) >= tf.minimum(box_ops.sides(whole), _MIN_BOX_SIDE)
    return _with_objects(sample, tf.where(tf.reduce_all(remains, axis=-1))[:, 0])


def _with_objects(sample: Sample, indices: tf.Tensor) -> Sample:
    return sample | {key: tf.gather(sample[key], indices) for key in _PER_OBJECT if key in sample}
