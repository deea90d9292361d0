"""Makes one sample of several: mosaic (Bochkovskiy et al., 2020) and copy-paste (Ghiasi et al.)."""

from collections.abc import Callable

import tensorflow as tf

from zoo.data.fields.affine import Pad
from zoo.data.fields.kinds import PerObject, Sample
from zoo.data.fields.objects import cells_of_boxes, painted_masks, tightened
from zoo.data.fields.schema import FieldError, fields_of_kind, kind_of
from zoo.data.transforms.geometry import MIN_VISIBLE
from zoo.data.transforms.seeds import draw, draw_array
from zoo.data.transforms.warping import select_objects

Transform = Callable[[Sample], Sample]

_SMALLEST_PART = 0.25  # Of a side of the mosaic.
_MAX_PASTED = 16

_without_autograph = tf.autograph.experimental.do_not_convert


def composing(
    crop: Transform,
    partner: Transform,
    size: tuple[int, int],
    *,
    mosaic: float = 0.0,
    mosaic_until: float = 1.0,
    copy_paste: float = 0.0,
    ignore_label: int = 255,
) -> Transform:
    """Makes a transform that does `crop`, a mosaic of four crops, or either with objects pasted on.

    The partners are drawn from the sample's seed, so they are the same on any number of workers,
    and in a resumed run.

    Args:
        crop: Cuts a sample to `size`, or to its "canvas" if it has one, as `scale_and_crop` does.
        partner: From `data.partners`. It replaces a sample by another one, with the same seed.
        mosaic: The share of samples that are mosaics, until their "progress" is `mosaic_until`.
        copy_paste: The share of samples that get about half of a partner's objects.
    """

    @_without_autograph
    def transform(sample: Sample) -> Sample:
        sample = dict(sample)
        progress = sample.pop("progress", None)
        if not (mosaic or copy_paste):
            return crop(sample)
        if names := sorted(sample.keys() & {"label", "labels"}):
            raise FieldError(f"Mosaic and copy-paste cannot join two images' {names[0]}.")
        if mosaic and mosaic_until < 1 and progress is None:
            raise FieldError("For mosaic_until, give training_samples the run's `steps`.")
        canvas = {"canvas": sample["canvas"]} if "canvas" in sample else {}
        (for_mosaic, for_paste), sample = draw(sample, 2)
        is_mosaic = (for_mosaic < mosaic) & (progress is None or progress < mosaic_until)
        result = _either(
            is_mosaic if mosaic else None,
            lambda: _mosaic(sample, crop, partner, canvas.get("canvas", size)),
            lambda: crop(dict(sample)),
        )
        return _either(
            for_paste < copy_paste if copy_paste else None,
            lambda: paste_objects(result, crop(partner(result) | canvas), ignore_label),
            lambda: result,
        )

    return transform


@_without_autograph
def join(first: Sample, second: Sample, axis: int) -> Sample:
    """Puts `second` below `first` for `axis` 0, or to its right for 1. The other side must match.

    The result has the `PerSample` fields of `second`, and so its seed.
    """
    offset = tf.shape(first["image"])[:2] * [1 - axis, axis]
    shift = Pad(tf.shape(second["image"])[:2], offset)
    objects = fields_of_kind(second, PerObject)
    second = second | {name: kind_of(name).move(second[name], shift, second) for name in objects}
    return {name: kind_of(name).join(first[name], second[name], axis) for name in first}


@_without_autograph
def paste_objects(sample: Sample, source: Sample, ignore_label: int = 255) -> Sample:
    """Pastes about half of the objects of `source` onto a sample of the same size, where they are.

    An object is one of the "instance_masks", or of the "instances" map, or else all pixels of a
    class of the "mask" other than 0. An object underneath loses what is covered, and is dropped if
    little is left. The result has the seed that follows that of `source`.
    """
    if "instance_masks" in source:
        ranks, source = draw_array(source, tf.size(source["classes"]))
        source = select_objects(source, tf.where(ranks < 0.5)[:_MAX_PASTED, 0])
        size = tf.shape(source["image"])[:2]
        is_pasted = painted_masks(source["instance_masks"], source["boxes"], size)
        sample = _covered(sample, is_pasted)
    elif "mask" in source and "other_mask" not in source:
        is_pasted, source = _half_of_the_regions(source, ignore_label)
    else:
        raise FieldError("Copy-paste needs single images with masks. Set augment.copy_paste to 0.")
    return {name: kind_of(name).paste(sample[name], source[name], is_pasted) for name in sample}


def _mosaic(
    sample: Sample, crop: Transform, partner: Transform, size: tuple[int, int] | tf.Tensor
) -> Sample:
    """Splits the canvas at a random point, and fills each part with a crop of its own image."""
    fractions, sample = draw_array(sample, 2)
    shares = _SMALLEST_PART + (1 - 2 * _SMALLEST_PART) * fractions
    before = tf.cast(shares * tf.cast(size, tf.float32), tf.int32)
    heights, widths = zip(tf.unstack(before), tf.unstack(size - before), strict=True)

    # One trace serves all four parts. Tracing is most of a short run's start.
    spec = {name: tf.TensorSpec.from_tensor(each) for name, each in sample.items()}
    spec["canvas"] = kind_of("canvas").spec
    traced = tf.function(lambda each: crop(dict(each)), [spec], autograph=False)
    parts: list[Sample] = []
    for canvas in (tf.stack([height, width]) for height in heights for width in widths):
        parts.append(traced((partner(parts[-1]) if parts else sample) | {"canvas": canvas}))
    top_left, top_right, bottom_left, bottom_right = parts
    return join(join(top_left, top_right, 1), join(bottom_left, bottom_right, 1), 0)


def _either(
    condition: tf.Tensor | None, change: Callable[[], Sample], plain: Callable[[], Sample]
) -> Sample:
    """Runs `change` under a condition, if there is one, and keeps the static shapes of `plain`."""
    if condition is None:
        return plain()
    shapes = {}

    def noting_shapes() -> Sample:
        sample = plain()
        shapes.update({name: each.shape for name, each in sample.items()})
        return sample

    either = tf.cond(condition, change, noting_shapes)
    return {name: tf.ensure_shape(each, shapes.get(name)) for name, each in either.items()}


def _half_of_the_regions(source: Sample, ignore_label: int) -> tuple[tf.Tensor, Sample]:
    """Returns boolean `[H, W]`, and the sample with its next seed."""
    classes = tf.cast(source["mask"], tf.int64)
    ids = tf.cast(source.get("instances", classes), tf.int64)
    regions, region_of = tf.unique(tf.reshape(classes * 2**32 + ids, [-1]))
    ranks, source = draw_array(source, tf.size(regions))
    is_chosen = tf.reshape(tf.gather(ranks < 0.5, region_of), tf.shape(classes))
    return is_chosen & (ids > 0) & (classes != ignore_label), source


def _covered(sample: Sample, is_covered: tf.Tensor) -> Sample:
    """Takes the pixels of boolean `[H, W]` out of the objects' masks, and shrinks their boxes."""
    masks, boxes = sample["instance_masks"], sample["boxes"]
    visible = masks * (1 - cells_of_boxes(is_covered, boxes, masks.shape[-1]))
    area, visible_area = (tf.reduce_sum(each, axis=(1, 2)) for each in (masks, visible))
    tight_masks, tight_boxes = tightened(visible, boxes)
    is_touched = visible_area < area  # The others keep the boxes that they were given.
    sample = sample | {
        "instance_masks": tf.where(is_touched[:, None, None], tight_masks, masks),
        "boxes": tf.where(is_touched[:, None], tight_boxes, boxes),
    }
    return select_objects(sample, tf.where(visible_area >= MIN_VISIBLE * area)[:, 0])
