"""Instance maps: their measures, and the heatmaps of their centres.

An instance map is int32 `[H, W]`: 0 where there is no instance, else 1 to N. Points are (y, x) in
pixels, with (0, 0) in the middle of the first.
"""

import numpy as np
from keras import ops

from zoo.ops.backend import Size, Tensor
from zoo.ops.indexing import gather, segment_max, segment_sum, top_k
from zoo.ops.loops import repeat
from zoo.ops.precision import WIDEST_FLOAT, dtype_of


def pixel_grid(
    size: Size, measured_in: Size | None = None, columns: Tensor | None = None
) -> Tensor:
    """Returns each pixel's (y, x), `[H, W, 2]`, optionally in a copy resized to `measured_in`.

    With `columns`, int32 `[n]`, it returns only those, `[H, n, 2]`.
    """
    columns = ops.arange(size[1], dtype="int32") if columns is None else columns
    axes = ops.meshgrid(ops.arange(size[0], dtype="int32"), columns, indexing="ij")
    points = ops.cast(ops.stack(axes, axis=-1), "float32")
    if measured_in is None:
        return points
    old_size, new_size = (ops.cast(ops.array(sides), "float32") for sides in (size, measured_in))
    return (points + 0.5) * new_size / old_size - 0.5


def areas(instance_map: Tensor, count: int | Tensor) -> Tensor:
    """Counts the pixels of each of N = `count` instances of `[H, W]`, as int32 `[N]`."""
    return segment_sum(ops.ones_like(instance_map), instance_map - 1, count)


def areas_by_image(ids: Tensor, count: int) -> Tensor:
    """Counts each id's pixels in `[B, H, W]`, as int32 `[B, count]`. The id `count` is void."""
    batch = ops.shape(ids)[0]
    bins = ops.reshape(ids + ops.arange(batch, dtype="int32")[:, None, None] * (count + 1), [-1])
    pixels = segment_sum(ops.ones_like(bins), bins, batch * (count + 1))
    return ops.reshape(pixels, (batch, count + 1))[:, :count]


def means(values: Tensor, instance_map: Tensor, count: int | Tensor) -> Tensor:
    """Averages `[H, W, D]` over each instance, to `[N, D]`. One without pixels gets zeros."""
    sums = segment_sum(ops.cast(values, WIDEST_FLOAT), instance_map - 1, count)
    sizes = ops.cast(ops.maximum(areas(instance_map, count), 1), WIDEST_FLOAT)
    return ops.cast(sums / sizes[:, None], dtype_of(values))


def extents(points: Tensor, instance_map: Tensor, count: int | Tensor) -> Tensor:
    """Returns the height and width, `[N, 2]`, that each instance spans of `points`, `[H, W, 2]`."""
    lowest = -segment_max(-points, instance_map - 1, count)
    highest = segment_max(points, instance_map - 1, count)
    return ops.where(highest >= lowest, highest - lowest + 1, 0)


def paint(values: Tensor, instance_map: Tensor) -> Tensor:
    """Looks up each pixel's instance in `[N, ...]`, to `[H, W, ...]`. Instance 0 gets zeros."""
    nothing = ops.zeros((1, *values.shape[1:]), dtype_of(values))
    return gather(ops.concatenate([nothing, values]), instance_map)


def pair_sums(values: Tensor, rows: Tensor, columns: Tensor, shape: Size) -> Tensor:
    """Scatter-adds `values` at `rows` and `columns`, all `[...]`, into a 2D table of `shape`."""
    return ops.reshape(segment_sum(values, rows * shape[1] + columns, shape[0] * shape[1]), shape)


def heatmap(centers: Tensor, size: Size, sigma: float) -> Tensor:
    """Draws the `[H, W]` maximum of Gaussians on the pixels nearest to `centers`, `[N, 2]`."""
    reach, height, width = int(3 * sigma) + 1, size[0], size[1]
    steps = ops.reshape(pixel_grid((2 * reach + 1,) * 2) - reach, (-1, 2))
    bump = ops.exp(-ops.sum(steps**2, axis=-1) / (2 * sigma**2))
    y, x = ops.unstack(ops.cast(ops.round(centers)[:, None] + steps, "int32"), 2, axis=-1)
    cells = ops.where((y >= 0) & (y < height) & (x >= 0) & (x < width), y * width + x, -1)
    highest = segment_max(ops.broadcast_to(bump, ops.shape(cells)), cells, height * width)
    return ops.reshape(ops.maximum(highest, 0), (height, width))


def peaks(heights: Tensor, threshold: float, window: int, limit: int) -> tuple[Tensor, Tensor]:
    """Finds up to `limit` local maxima of `[H, W]`, each within a `window` of odd side.

    Returns their points, `[N, 2]`, and their heights, `[N]`, highest first.
    """
    highest = ops.pad(heights, [(window // 2,) * 2] * 2, constant_values=threshold)[None, ..., None]
    for shape in (window, 1), (1, window):
        highest = ops.max_pool(highest, shape, 1)
    is_peak = (heights > threshold) & (heights >= highest[0, ..., 0])
    # Resizing leaves plateaus at the edges. Each would split its object, so it counts once.
    before = ops.pad(heights, [(1, 0), (1, 1)], constant_values=threshold)
    for neighbor in before[:-1, :-2], before[:-1, 1:-1], before[:-1, 2:], before[1:, :-2]:
        is_peak &= heights != neighbor
    scores, order = top_k(heights[is_peak], limit)
    return ops.cast(gather(ops.stack(ops.nonzero(is_peak), axis=1), order), "float32"), scores


def assign(points: Tensor, takes_part: Tensor, centers: Tensor) -> Tensor:
    """Assigns each pixel's point, `[H, W, 2]`, to the nearest of `centers`, `[N, 2]`.

    Returns an instance map, `[H, W]`, which is 0 where the boolean `takes_part`, `[H, W]`, is
    false. It takes one centre at a time, so that memory does not grow as pixels times centres.
    """
    y, x = ops.unstack(points[takes_part], 2, axis=-1)

    def compare(index: int | Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        min_distance, nearest = state
        distances = ops.square(y - centers[index, 0]) + ops.square(x - centers[index, 1])
        closest = ops.minimum(distances, min_distance)
        return closest, ops.where(distances < min_distance, index + 1, nearest)

    start = ops.zeros_like(y) + np.inf, ops.zeros_like(y, "int32")
    _, nearest = repeat(ops.shape(centers)[0], compare, start)
    taking = ops.cast(takes_part, "int32")
    return paint(nearest, ops.reshape(ops.cumsum(taking), ops.shape(taking)) * taking)
