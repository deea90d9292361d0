"""Merges queries whose masks overlap into one segment for each pixel, as MaskFormer does."""

from collections.abc import Callable

from keras import ops

from zoo.models.panoptic.grouping import Grouping
from zoo.ops.backend import Size, Tensor, Tensors
from zoo.ops.image.instances import areas_by_image
from zoo.ops.image.strips import map_strips
from zoo.ops.indexing import argmax, ensure_shape, gather, top_k
from zoo.ops.loops import repeat

_VALUES_TO_COMPARE = 8  # For each pixel: a query's mask, the best so far, and their copies.


def merge_queries(
    probabilities: Tensor,
    logits: Tensor,
    crop: Callable[[Tensor], Tensor],
    size: Size,
    grouping: Grouping,
    is_thing: Tensor,
    void: int,
    pixel_area: Tensor,
) -> Tensors:
    """Merges the queries into the outputs of `PanopticSegmenter.segment`.

    Args:
        probabilities: Float32 `[B, Q, classes + 1]`, with "no object" last.
        logits: Float32 `[B, h, w, Q]`.
        crop: Takes the part that shows the image out of one mask's `[B, h, w, 1]`.
        size: The (H, W) of the output.
        is_thing: Boolean `[classes]`.
        pixel_area: The area of one output pixel at the training scale.
    """
    num_classes, length = is_thing.shape[0], probabilities.shape[1]
    scores, classes = ops.max(probabilities, axis=-1), argmax(probabilities, -1)
    is_confident = (scores > grouping.score_threshold) & (classes < num_classes)
    scores, order = top_k(ops.where(is_confident, scores, 0), length)
    classes = ops.minimum(gather(classes, order, batch_dims=1), num_classes - 1)
    planes = gather(ops.moveaxis(logits, -1, 1), order, batch_dims=1)
    best = map_strips(
        lambda strip: _best_queries(scores, planes, lambda mask: strip.resize(crop(mask))),
        size,
        ops.shape(scores)[0] * _VALUES_TO_COMPARE,
        {"winners": "int32", "mask_areas": "int32"},
    )
    winners = best["winners"]
    mask_areas = ops.cast(ensure_shape(ops.sum(best["mask_areas"], -1), scores.shape), "float32")

    pixels = areas_by_image(winners, 2 * length)
    inside, outside = pixels[:, :length], pixels[:, length:]
    won, areas = ops.cast(inside + outside, "float32"), ops.cast(inside, "float32")
    is_kept = (areas > 0) & (won > grouping.overlap_threshold * mask_areas) & (scores > 0)
    of_things = gather(is_thing, classes)
    by_class = ops.one_hot(classes, num_classes, dtype="float32")
    class_areas = ops.sum(by_class * ops.where(is_kept, areas, 0)[..., None], axis=1)
    is_large = gather(class_areas, classes, batch_dims=1) * pixel_area >= grouping.stuff_area
    numbers = ops.cumsum(ops.cast(is_kept & of_things, "int32"), axis=1)
    is_kept &= (of_things & (numbers <= grouping.max_instances)) | (~of_things & is_large)
    numbers = ops.where(is_kept & of_things, numbers, 0)

    def painted(values: Tensor, elsewhere: int) -> Tensor:
        by_query = ops.where(is_kept, values, elsewhere)
        by_winner = ops.pad(by_query, [(0, 0), (0, length)], constant_values=elsewhere)
        return gather(by_winner, winners, batch_dims=1)

    places = ops.arange(1, grouping.max_instances + 1, dtype="int32")
    is_listed = places[:, None] == numbers[:, None]
    listed = {"ids": numbers, "classes": classes, "scores": scores}
    return {
        "labels": painted(classes, void),
        "instances": painted(numbers, 0),
        **{k: ops.sum(ops.where(is_listed, v[:, None], 0), axis=-1) for k, v in listed.items()},
        "count": ops.max(numbers, axis=1),
    }


def _best_queries(scores: Tensor, planes: Tensor, to_size: Callable[[Tensor], Tensor]) -> Tensors:
    """Finds each pixel's best query in a strip of n columns.

    It takes one query at a time, so that memory does not grow as pixels times queries.

    Returns:
        "winners", `[B, H, n]`: the query, plus Q if the pixel lies outside that query's mask; and
        "mask_areas", `[B, Q, n]`: the pixels of each mask in each column.
    """
    length = scores.shape[1]
    queries = ops.arange(length, dtype="int32")

    def mask_of(query: int | Tensor) -> Tensor:
        return ops.sigmoid(to_size(ops.take(planes, query, axis=1)[..., None])[..., 0])

    def compare(query: int | Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        highest, winners, areas = state
        mask = mask_of(query)
        weighted = mask * ops.take(scores, query, axis=1)[:, None, None]
        area = ops.sum(ops.cast(mask >= 0.5, "int32"), axis=1, keepdims=True)
        return (
            ops.maximum(weighted, highest),
            ops.where(weighted > highest, query, winners),
            ops.where(queries[:, None] == query, area, areas),
        )

    zeros = ops.zeros_like(mask_of(0))
    batch, _, columns = ops.shape(zeros)
    start = zeros, ops.cast(zeros, "int32"), ops.zeros((batch, length, columns), "int32")
    confident = ops.max(ops.sum(ops.cast(scores > 0, "int32"), axis=1))
    highest, winners, areas = repeat(confident, compare, start)
    is_inside = (highest > 0) & (highest >= 0.5 * gather(scores, winners, batch_dims=1))
    return {"winners": ops.where(is_inside, winners, winners + length), "mask_areas": areas}
