"""Joins the detections of overlapping tiles, so that an object on a seam is found once and whole.

Two tiles both see the strip that they share. So two of their boxes are one object if the boxes'
parts within that strip agree. T is the number of tiles, and D that of a tile's detections.
"""

import itertools
from collections.abc import Callable, Mapping

from keras import ops

from zoo.ops.backend import Size, Tensor, Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.outputs import Output, Parts, where_rows
from zoo.ops.image.tiles import Axis, Tiling, tile_places
from zoo.ops.indexing import argmax, ensure_shape, gather
from zoo.ops.loops import map_batch, repeat

# In this order, the step at place k from the start undoes that at place k from the end.
_STEPS = [step for step in itertools.product((-1, 0, 1), repeat=2) if step != (0, 0)]
_SAME_OBJECT_IOU = 0.5
_AT_EDGE = 0.02  # Of a tile's side. A box that ends this near to a seam is taken to be cut.


def merge_tiles(
    detections: Tensors,
    kinds: Mapping[str, Output],
    tiling: Tiling,
    images: int | Tensor,
    size: Size,
) -> Tensors:
    """Merges the tiles' detections, each `[T, D, ...]`, to `[B, R x C x D, ...]`, unsorted.

    A row that is merged into another gets the score 0. An object keeps its best box that no seam
    cuts. If all are cut, it gets the box around them, and each kind joins its own output.

    Args:
        detections: "boxes" in each tile's own pixels, "scores", "classes" and those of `kinds`.
        images: B, the number of images, each of `size`.
    """
    down, across = tiling.axes(size)
    _, rows, columns = tile_places(images, down, across)
    tile = box_ops.per_corner(tiling.size, "float32")
    corners = ops.tile(_xy(down.starts, across.starts, rows, columns), (1, 2))
    windows = box_ops.clip(corners + tile * ops.array([0, 0, 1, 1], "float32"), size)
    boxes = box_ops.clip(detections["boxes"] + corners[:, None], size)
    shift = corners[:, None, :2]
    further = {k: e.moved(detections[k], ops.ones_like(shift), shift) for k, e in kinds.items()}

    # Near its edge, a tile sees little of what is around an object. The next tile decides there.
    margin = min(tiling.size) * tiling.overlap / 8  # Or both might pass on an object.
    first, last = (_xy(down.borders, across.borders, rows + n, columns + n) for n in (0, 1))
    centres = box_ops.centres(boxes)
    is_own = (centres >= first[:, None] - margin) & (centres <= last[:, None] + margin)
    is_kept = ops.all(is_own, axis=-1) & box_ops.has_area(boxes)
    scores = ops.where(is_kept, detections["scores"], 0)

    is_seam = (windows > 0) & (windows < box_ops.per_corner(size, "float32"))
    is_at_edge = ops.abs(boxes - windows[:, None]) < _AT_EDGE * tile
    is_cut = ops.any(is_at_edge & is_seam[:, None], axis=-1)
    neighbours = _neighbours(rows, columns, down, across)

    def overlaps_of(own: Tensor, others: Tensor) -> Tensor:
        shared = _within(gather(windows, others), gather(windows, own))[:, None]
        for name, values in further.items():
            pair = gather(values, own)[None], gather(values, others)
            if (overlaps := kinds[name].overlaps_in(*pair, shared)) is not None:
                return overlaps
        pair = gather(boxes, own)[None], gather(boxes, others)
        return box_ops.iou(*(_within(each, shared) for each in pair))

    links = _links(overlaps_of, scores, detections["classes"], neighbours)

    def over_object(values: Tensor) -> Tensor:
        return _linked_maxima(values, links, hops=down.count + across.count - 2)

    signs = ops.array([-1, -1, 1, 1], "float32")
    ranks = scores + ops.cast(~is_cut & (scores > 0), "float32")
    is_best = ranks >= over_object(ranks)
    numbers = ops.where(is_best, ops.cast(_row_numbers(scores), "float32"), -1)  # To break ties.
    is_first = is_best & (numbers >= over_object(numbers))
    hulls = signs * over_object(signs * boxes)
    merged = {
        "boxes": ops.where(is_cut[..., None], hulls, boxes),
        "scores": ops.where(is_first, over_object(scores), 0),
    }
    for name, values in further.items():
        whole = kinds[name].joined(values, Parts(boxes, hulls, over_object))
        merged[name] = ensure_shape(where_rows(is_cut, whole, values), values.shape)
    length = down.count * across.count * scores.shape[1]
    return {
        name: ops.reshape(values, (images, length, *values.shape[2:]))
        for name, values in (detections | merged).items()
    }


def _xy(down: Tensor, across: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Looks up each tile's x by its column and its y by its row, as float32 `[T, 2]`."""
    both = [gather(ops.array(across), columns), gather(ops.array(down), rows)]
    return ops.cast(ops.stack(both, axis=-1), "float32")


def _neighbours(rows: Tensor, columns: Tensor, down: Axis, across: Axis) -> Tensor:
    """Returns the 8 tiles around each, `[T, 8]`. Past the image's edge, it is the tile itself."""
    row_steps, column_steps = (ops.array(steps, "int32") for steps in zip(*_STEPS, strict=True))
    rows, columns = rows[:, None] + row_steps, columns[:, None] + column_steps
    exists = (rows >= 0) & (rows < down.count) & (columns >= 0) & (columns < across.count)
    own = ops.arange(ops.shape(rows)[0], dtype="int32")[:, None]
    return own + ops.cast(exists, "int32") * (row_steps * across.count + column_steps)


def _links(
    overlaps_of: Callable[[Tensor, Tensor], Tensor],
    scores: Tensor,
    classes: Tensor,
    neighbours: Tensor,
) -> list[Tensor]:
    """Returns, for each step, the row of the same object in that tile, or its own: `[T, D]`.

    Args:
        overlaps_of: Compares a tile with its 8 neighbours where they overlap, to `[8, D, D]`.
    """
    own_rows = _row_numbers(scores)

    def best_partners(tile: Tensors) -> Tensors:
        own, others = tile["number"], tile["neighbours"]
        overlaps = overlaps_of(own, others)
        is_match = (overlaps > _SAME_OBJECT_IOU) & ops.not_equal(others, own)[:, None, None]
        is_match &= ops.equal(gather(classes, own)[:, None], gather(classes, others)[:, None])
        fits = ops.cast(is_match, "float32") * overlaps * gather(scores, others)[:, None]
        partners = others[:, None] * scores.shape[1] + argmax(fits, -1)
        return {"rows": ops.where(ops.max(fits, axis=-1) > 0, partners, gather(own_rows, own))}

    tiles = {"number": ops.arange(ops.shape(scores)[0], dtype="int32"), "neighbours": neighbours}
    partners = map_batch(best_partners, tiles, {"rows": "int32"})["rows"]
    by_step = [partners[:, step] for step in range(len(_STEPS))]
    # Both must choose each other, or a stray box could tie two objects together.
    return [
        ops.where(ops.equal(gather(ops.reshape(back, [-1]), there), own_rows), there, own_rows)
        for there, back in zip(by_step, by_step[::-1], strict=True)
    ]


def _linked_maxima(values: Tensor, links: list[Tensor], hops: int | Tensor) -> Tensor:
    """Gives each row of `[T, D, ...]` the maximum over the rows that `hops` links lead to."""
    shape = ops.shape(values)

    def spread(_: Tensor, rows: Tensor) -> Tensor:
        for link in links:
            rows = ops.maximum(rows, gather(rows, ops.reshape(link, [-1])))
        return rows

    return ops.reshape(repeat(hops, spread, ops.reshape(values, (shape[0] * shape[1], -1))), shape)


def _row_numbers(scores: Tensor) -> Tensor:
    tiles, count = ops.shape(scores)
    return ops.reshape(ops.arange(tiles * count, dtype="int32"), (tiles, count))


def _within(boxes: Tensor, windows: Tensor) -> Tensor:
    first, last = (
        ops.concatenate([corner] * 2, axis=-1) for corner in ops.split(windows, 2, axis=-1)
    )
    return ops.minimum(ops.maximum(boxes, first), last)
