"""Instances as maps of their owners: their measures, and the heatmaps of their centres.

`owners` is int32 `[H, W]`: 0 where there is no instance, else 1 to N. Points are (y, x) in pixels,
with (0, 0) in the middle of the first.
"""

from typing import Any

import tensorflow as tf

_DISTANCES_AT_ONCE = 2**21


def pixel_grid(size: Any, measured_in: Any = None) -> tf.Tensor:
    """The point of each pixel, `[H, W, 2]`; in the pixels of a resized copy, given its size."""
    points = tf.stack(tf.meshgrid(tf.range(size[0]), tf.range(size[1]), indexing="ij"), axis=-1)
    points = tf.cast(points, tf.float32)
    if measured_in is None:
        return points
    return (points + 0.5) * tf.cast(measured_in, tf.float32) / tf.cast(size, tf.float32) - 0.5


def areas(owners: tf.Tensor, count: Any) -> tf.Tensor:
    """The pixels of each of `count` instances, int32 `[N]`."""
    return tf.math.unsorted_segment_sum(tf.ones_like(owners), owners - 1, count)


def means(values: tf.Tensor, owners: tf.Tensor, count: Any) -> tf.Tensor:
    """Averages `[H, W, D]` over each instance, to `[N, D]`. One without pixels gets zeros."""
    # In float32, a sum over a large instance would stop growing.
    sums = tf.math.unsorted_segment_sum(tf.cast(values, tf.float64), owners - 1, count)
    sizes = tf.cast(tf.maximum(areas(owners, count), 1), tf.float64)
    return tf.cast(sums / sizes[:, None], values.dtype)


def extents(points: tf.Tensor, owners: tf.Tensor, count: Any) -> tf.Tensor:
    """The height and width, `[N, 2]`, that each instance spans of `points`, `[H, W, 2]`."""
    lowest = tf.math.unsorted_segment_min(points, owners - 1, count)
    highest = tf.math.unsorted_segment_max(points, owners - 1, count)
    return tf.where(highest >= lowest, highest - lowest + 1, 0)


def paint(values: tf.Tensor, owners: tf.Tensor) -> tf.Tensor:
    """Gives each pixel its instance's row of `[N, ...]`, and zeros to those without one."""
    return tf.gather(tf.pad(values, [(1, 0), *[(0, 0)] * (values.shape.rank - 1)]), owners)


def pair_sums(values: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor, shape: Any) -> tf.Tensor:
    """Adds `values` up in a table of `shape`, each at its row and column."""
    cells = rows * shape[1] + columns
    return tf.reshape(tf.math.unsorted_segment_sum(values, cells, shape[0] * shape[1]), shape)


def heatmap(centers: tf.Tensor, size: Any, sigma: float) -> tf.Tensor:
    """The highest of Gaussian bumps on the pixels nearest to `centers`, `[N, 2]`: `[H, W]`."""
    reach = int(3 * sigma) + 1
    steps = tf.reshape(pixel_grid((2 * reach + 1,) * 2) - reach, (-1, 2))
    bump = tf.exp(-tf.reduce_sum(steps**2, axis=-1) / (2 * sigma**2))
    pixels = tf.cast(tf.round(centers)[:, None] + steps, tf.int32)
    is_inside = tf.reduce_all((pixels >= 0) & (pixels < size), axis=-1)
    cells = tf.where(is_inside, pixels[..., 0] * size[1] + pixels[..., 1], -1)
    heights = tf.broadcast_to(bump, tf.shape(cells))
    highest = tf.math.unsorted_segment_max(heights, cells, size[0] * size[1])
    return tf.reshape(tf.maximum(highest, 0), size)


def peaks(
    heights: tf.Tensor, threshold: float, window: int, limit: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """The up to `limit` highest pixels of `[H, W]` that top their `window`, an odd length.

    Returns their points, `[N, 2]`, and their heights, `[N]`, which fall.
    """
    highest = heights[None, ..., None]
    for shape in (window, 1), (1, window):
        highest = tf.nn.max_pool2d(highest, shape, 1, "SAME")
    is_peak = (heights > threshold) & (heights >= highest[0, ..., 0])
    # Resizing leaves plateaus at the edges. Each would split its object, so it counts once.
    before = tf.pad(heights, [(1, 0), (1, 1)], constant_values=threshold)
    for neighbor in before[:-1, :-2], before[:-1, 1:-1], before[:-1, 2:], before[1:, :-2]:
        is_peak &= heights != neighbor
    pixels = tf.where(is_peak)
    scores, order = tf.math.top_k(
        tf.gather_nd(heights, pixels), tf.minimum(limit, tf.shape(pixels)[0])
    )
    return tf.cast(tf.gather(pixels, order), tf.float32), scores


def assign(points: tf.Tensor, takes_part: tf.Tensor, centers: tf.Tensor) -> tf.Tensor:
    """The `owners` that join each pixel's point, `[H, W, 2]`, to the nearest of `centers`.

    It works through the pixels in chunks, so that memory does not grow as pixels times centres.
    """
    count = tf.shape(centers)[0]
    pixels = tf.where(takes_part & (count > 0))
    points, total = tf.gather_nd(points, pixels), tf.shape(pixels)[0]
    chunk = _DISTANCES_AT_ONCE // tf.maximum(count, 1)

    def advance(index: tf.Tensor, found: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        y, x = tf.unstack(points[index * chunk : (index + 1) * chunk, None], 2, axis=-1)
        distances = tf.math.squared_difference(y, centers[:, 0])
        distances += tf.math.squared_difference(x, centers[:, 1])
        return index + 1, found.write(index, tf.argmin(distances, 1, output_type=tf.int32) + 1)

    found = tf.TensorArray(tf.int32, 1, dynamic_size=True, infer_shape=False, element_shape=[None])
    _, found = tf.while_loop(
        lambda index, _: index * chunk < total,
        advance,
        (0, found.write(0, tf.zeros([0], tf.int32))),
        parallel_iterations=1,
    )
    return tf.scatter_nd(pixels, found.concat(), tf.shape(takes_part, tf.int64))
