"""Merges queries whose masks overlap into one segment for each pixel, as MaskFormer does."""

from collections.abc import Callable

from keras import ops

from zoo.models.panoptic.grouping import Grouping
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.image.instances import areas_by_image
from zoo.ops.indexing import argmax, ensure_shape, gather, top_k
from zoo.ops.loops import repeat


def merge_queries(
    probabilities: Tensor,
    logits: Tensor,
    to_size: Callable[[Tensor], Tensor],
    grouping: Grouping,
    is_thing: Tensor,
    void: int,
    pixel_area: Tensor,
) -> Tensors:
    """Merges the queries into the outputs of `PanopticSegmenter.segment`.

    Args:
        probabilities: Float32 `[B, Q, classes + 1]`, with "no object" last.
        logits: Float32 `[B, h, w, Q]`.
        to_size: Resizes one mask's `[B, h, w, 1]` to the output size.
        is_thing: Boolean `[classes]`.
        pixel_area: The area of one output pixel at the training scale.
    """
    num_classes, length = is_thing.shape[0], probabilities.shape[1]
    scores, classes = ops.max(probabilities, axis=-1), argmax(probabilities, -1)
    is_confident = (scores > grouping.score_threshold) & (classes < num_classes)
    scores, order = top_k(ops.where(is_confident, scores, 0), length)
    classes = ops.minimum(gather(classes, order, batch_dims=1), num_classes - 1)
    planes = gather(ops.moveaxis(logits, -1, 1), order, batch_dims=1)
    winners, is_inside, mask_areas = _best_queries(scores, planes, to_size)

    won, areas = (
        ops.cast(areas_by_image(ids, length), "float32")
        for ids in (winners, ops.where(is_inside, winners, length))
    )
    is_kept = (areas > 0) & (won > grouping.overlap_threshold * mask_areas) & (scores > 0)
    of_things = gather(is_thing, classes)
    by_class = ops.one_hot(classes, num_classes, dtype="float32")
    class_areas = ops.sum(by_class * ops.where(is_kept, areas, 0)[..., None], axis=1)
    is_large = gather(class_areas, classes, batch_dims=1) * pixel_area >= grouping.stuff_area
    numbers = ops.cumsum(ops.cast(is_kept & of_things, "int32"), axis=1)
    is_kept &= (of_things & (numbers <= grouping.max_instances)) | (~of_things & is_large)
    numbers = ops.where(is_kept & of_things, numbers, 0)

    def painted(values: Tensor, elsewhere: int) -> Tensor:
        per_pixel = gather(ops.where(is_kept, values, elsewhere), winners, batch_dims=1)
        return ops.where(is_inside, per_pixel, elsewhere)

    places = ops.arange(1, grouping.max_instances + 1, dtype="int32")
    is_listed = places[:, None] == numbers[:, None]
    listed = {"ids": numbers, "classes": classes, "scores": scores}
    return {
        "labels": painted(classes, void),
        "instances": painted(numbers, 0),
        **{k: ops.sum(ops.where(is_listed, v[:, None], 0), axis=-1) for k, v in listed.items()},
        "count": ops.max(numbers, axis=1),
    }


def _best_queries(
    scores: Tensor, planes: Tensor, to_size: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns each pixel's best query, whether it lies in that query's mask, and the mask areas.

    It takes one query at a time, so that memory does not grow as pixels times queries.
    """
    queries = ops.arange(scores.shape[1], dtype="int32")

    def mask_of(query: int | Tensor) -> Tensor:
        return ops.sigmoid(to_size(ops.take(planes, query, axis=1)[..., None])[..., 0])

    def compare(query: int | Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        highest, winners, areas = state
        mask = mask_of(query)
        weighted = mask * ops.take(scores, query, axis=1)[:, None, None]
        area = ops.cast(ops.sum(ops.cast(mask >= 0.5, "int32"), axis=(1, 2)), "float32")
        return (
            ops.maximum(weighted, highest),
            ops.where(weighted > highest, query, winners),
            ops.where(queries == query, area[:, None], areas),
        )

    zeros = ops.zeros_like(mask_of(0))
    start = zeros, ops.cast(zeros, "int32"), ops.zeros_like(scores)
    confident = ops.max(ops.sum(ops.cast(scores > 0, "int32"), axis=1))
    highest, winners, areas = repeat(confident, compare, start)
    is_inside = (highest > 0) & (highest >= 0.5 * gather(scores, winners, batch_dims=1))
    return winners, is_inside, ensure_shape(areas, scores.shape)
