"""Predicted and true masks of query-based models, and their losses at sampled points.

As in Mask2Former (Cheng et al., 2022), a mask is compared at P points, a few thousand, most of them
where it is uncertain. Points are those of `ops.image.sampling`. There are Q queries and N objects.
"""

from typing import NamedTuple

from keras import ops

from zoo.ops import random
from zoo.ops.backend import Tensor
from zoo.ops.detection.boxes import sides
from zoo.ops.image.sampling import cell_centres, sample_bilinear
from zoo.ops.indexing import gather, top_k
from zoo.ops.precision import at_least_float32, dtype_of

_OVERSAMPLING = 3
_UNCERTAIN_FRACTION = 0.75


class QueryMasks(NamedTuple):
    """A query's logit at a pixel is its embedding times the pixel's, plus its own bias.

    Attributes:
        embeddings: `[B, Q, C]`.
        pixels: `[B, h, w, C]`.
        biases: `[B, Q]`, if there are any.
    """

    embeddings: Tensor
    pixels: Tensor
    biases: Tensor | None = None

    def of(self, queries: Tensor) -> "QueryMasks":
        """Gathers the masks of the queries with the indices `[B, N]`."""
        biases = None if self.biases is None else gather(self.biases, queries, 1)
        return QueryMasks(gather(self.embeddings, queries, 1), self.pixels, biases)

    def logits(self) -> Tensor:
        """Returns the mask logits, `[B, h, w, Q]`, in at least float32."""
        batch, rows, columns, channels = ops.shape(self.pixels)
        pixels = ops.reshape(self.pixels, (batch, rows * columns, channels))
        logits = at_least_float32(pixels @ ops.swapaxes(self.embeddings, 1, 2))
        if self.biases is not None:
            logits += at_least_float32(self.biases[:, None])
        return ops.reshape(logits, (batch, rows, columns, ops.shape(self.embeddings)[1]))


class SegmentMasks(NamedTuple):
    """Segments that do not overlap: `ids`, int32 `[B, H, W]`, below `length`, or -1 for void."""

    ids: Tensor
    length: int

    def at(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Samples points `[B, P, 2]`, to targets `[B, P, N]` and their weights `[B, P]`."""

        def one_hot(ids: Tensor) -> Tensor:
            return ops.cast(ids == ops.arange(-1, self.length, dtype="int32"), dtype_of(points))

        shares = sample_bilinear(self.ids[..., None], points, one_hot)
        weights = 1 - shares[..., 0]
        return ops.divide_no_nan(shares[..., 1:], weights[..., None]), weights


class BoxMasks(NamedTuple):
    """`masks`, `[B, N, M, M]`, that span `boxes`, `[B, N, 4]`, as corners in 0..1 of the image."""

    masks: Tensor
    boxes: Tensor

    def at(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Samples points `[B, P, 2]` by nearest cell, to targets `[B, P, N]` and ones `[B, P]`."""
        batch, count, rows, columns = ops.shape(self.masks)
        boxes = self.boxes[:, :, None]
        shares = (points[:, None] - boxes[..., :2]) / ops.maximum(sides(boxes), 1e-9)
        is_inside = ops.all((shares >= 0) & (shares < 1), axis=-1)
        row, column = (
            ops.minimum(ops.cast(ops.clip(axis, 0, 1) * ops.cast(n, axis.dtype), "int32"), n - 1)
            for axis, n in ((shares[..., 1], rows), (shares[..., 0], columns))
        )
        table = ops.reshape(self.masks, (batch, count, rows * columns))
        targets = ops.where(is_inside, gather(table, row * columns + column, batch_dims=2), 0)
        return ops.swapaxes(targets, 1, 2), ops.ones_like(points[..., 0])


TrueMasks = SegmentMasks | BoxMasks


def mask_costs(masks: QueryMasks, truth: TrueMasks, points: int | None) -> tuple[Tensor, Tensor]:
    """Returns the cross-entropy and Dice costs of each object with each query, `[B, N, Q]`.

    Args:
        points: How many to draw. None takes the centre of each of the masks' cells.
    """
    logits, targets, weights = _at_points(ops.stop_gradient(masks.logits()), truth, points)
    targets, weights = ops.swapaxes(targets * weights[..., None], 1, 2), weights[:, None]
    probabilities = ops.sigmoid(logits)
    cross_entropy = weights @ ops.softplus(logits) - targets @ logits
    areas = weights @ probabilities + ops.sum(targets, axis=2, keepdims=True)
    return (
        ops.divide_no_nan(cross_entropy, ops.sum(weights, axis=2, keepdims=True)),
        _dice(targets @ probabilities, areas),
    )


def mask_errors(masks: QueryMasks, truth: TrueMasks, points: int | None) -> tuple[Tensor, Tensor]:
    """Returns the cross-entropy and Dice losses of the matched masks, each `[B, G x N]`.

    `masks` holds the query that matches each of the N objects, for G groups in turn.
    """
    uncertain = int(_UNCERTAIN_FRACTION * (points or 0))
    drawn = points and _OVERSAMPLING * points + points - uncertain
    logits, targets, weights = _at_points(masks.logits(), truth, drawn)
    targets = ops.tile(targets, (1, 1, ops.shape(logits)[2] // ops.shape(targets)[2]))
    weights, axis = weights[..., None], 1
    if points:  # An image's masks share the candidates, and each chooses its own among them.
        candidates, axis = _OVERSAMPLING * points, 2
        weights = ops.broadcast_to(weights, ops.shape(logits))
        by_mask = [ops.swapaxes(x, 1, 2) for x in (logits, targets, weights)]
        _, chosen = top_k(-ops.abs(ops.stop_gradient(by_mask[0][..., :candidates])), uncertain)
        logits, targets, weights = (
            ops.concatenate([gather(x, chosen, batch_dims=2), x[..., candidates:]], axis=2)
            for x in by_mask
        )

    def total(values: Tensor) -> Tensor:
        return ops.sum(values * weights, axis)

    probabilities = ops.sigmoid(logits)
    return (
        ops.divide_no_nan(total(ops.softplus(logits) - targets * logits), ops.sum(weights, axis)),
        _dice(total(probabilities * targets), total(probabilities + targets)),
    )


def _at_points(
    logits: Tensor, truth: TrueMasks, count: int | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Samples logits `[B, P, Q]`, targets `[B, P, N]` and weights `[B, P]`."""
    (batch, rows, columns, queries), dtype = ops.shape(logits), dtype_of(logits)
    if count is None:
        points = ops.tile(cell_centres(rows, columns, dtype)[None], (batch, 1, 1))
        return ops.reshape(logits, (batch, rows * columns, queries)), *truth.at(points)
    points = ops.cast(random.uniform([batch, count, 2]), dtype)
    return sample_bilinear(logits, points), *truth.at(points)


def _dice(overlap: Tensor, areas: Tensor) -> Tensor:
    return 1 - (2 * overlap + 1) / (areas + 1)
