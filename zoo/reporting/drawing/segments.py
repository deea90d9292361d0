"""Draws segments with their names, and depth."""

from collections.abc import Collection, Sequence

import numpy as np
import scipy.ndimage

from zoo.reporting.drawing.colors import class_colors
from zoo.reporting.drawing.labels import Label, draw_labels
from zoo.reporting.drawing.masks import bands, tint

_DEPTH_RAMP = np.array(
    [(252, 250, 190), (250, 140, 90), (180, 55, 120), (80, 18, 125), (10, 8, 40)]
)
_DEPTH_SPAN = 30  # The farthest depth that gets its own colour, over the nearest.
_SEARCHED_SIDE = 200
_MAX_NAMED = 300


def overlay_classes(
    image: np.ndarray, labels: np.ndarray, class_names: Sequence[str]
) -> np.ndarray:
    """Tints uint8 `[H, W, 3]` by `[H, W]` labels, and names each class on its widest part."""
    colors = class_colors(len(class_names), has_background=True)
    tint(pixels := image.copy(), labels, colors)
    draw_labels(pixels, _labels_of(labels, None, class_names, colors))
    return pixels


def overlay_segments(
    image: np.ndarray,
    labels: np.ndarray,
    instances: np.ndarray,
    class_names: Sequence[str],
    things: Collection[int],
    ignore_label: int,
    are_tracks: bool = False,
) -> np.ndarray:
    """Tints uint8 `[H, W, 3]` by class, outlines each instance, and names each segment.

    Args:
        labels, instances: `[H, W]`.
        are_tracks: Whether the instances' numbers last from frame to frame, and so are shown.
    """
    colors = class_colors(len(class_names), has_background=0 not in things)
    colors[np.arange(len(colors)) == ignore_label] = 255
    tint(pixels := image.copy(), labels, colors, instances)
    named = _labels_of(labels, instances, class_names, colors, ignore_label)
    draw_labels(pixels, named if are_tracks else [each._replace(track_id=None) for each in named])
    return pixels


def _labels_of(
    labels: np.ndarray,
    instances: np.ndarray | None,
    class_names: Sequence[str],
    colors: np.ndarray,
    ignore_label: int | None = None,
) -> list[Label]:
    """Returns a label for each segment of the `[H, W]` maps: objects first, then by falling area.

    It looks at a subsampled map, since a segment too small to show there has no room for a name.
    """
    step = -(-max(labels.shape) // _SEARCHED_SIDE)
    grid = np.s_[::step, ::step]
    keys = labels[grid].astype(np.int64) << 32 | (0 if instances is None else instances[grid])
    unique = np.unique(keys)
    segments = np.searchsorted(unique, keys)
    areas, centers = np.bincount(segments.ravel()), step * _deepest_points(segments)
    windows = scipy.ndimage.find_objects(segments + 1)
    named = []
    for index in np.lexsort([-areas, unique % 2**32 == 0])[:_MAX_NAMED].tolist():
        (label, number), (rows, columns) = divmod(int(unique[index]), 2**32), windows[index]
        if label != ignore_label and 0 <= label < len(class_names):
            box = [step * side for side in (columns.start, rows.start, columns.stop, rows.stop)]
            color, center = colors[label].tolist(), centers[index].tolist()
            named.append(Label(class_names[label], color, box, None, number or None, center))
    return named


def _deepest_points(segments: np.ndarray) -> np.ndarray:
    """Returns the x and y `[N, 2]` farthest from the edge of each segment, which may be a ring.

    Args:
        segments: `[H, W]`, with every number from 0 to N - 1.
    """
    padded = np.pad(segments, 1, constant_values=-1)
    neighbours = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    is_inner = np.all([segments == each for each in neighbours], axis=0)
    depth = scipy.ndimage.distance_transform_cdt(is_inner).ravel()
    rows, columns = np.indices(segments.shape).reshape(2, -1)
    numbers = segments.ravel()
    areas, merit = np.bincount(numbers), depth.astype(float)
    for place in rows, columns:  # Of equally deep points, the one nearest to the centroid wins.
        merit -= np.abs(place - (np.bincount(numbers, place) / areas)[numbers]) / _SEARCHED_SIDE
    best, points = np.full(len(areas), -np.inf), np.zeros((len(areas), 2))
    np.maximum.at(best, numbers, merit)
    is_best = merit == best[numbers]
    points[numbers[is_best]] = np.column_stack([columns[is_best], rows[is_best]])
    return points


def with_depth(picture: np.ndarray, metres: np.ndarray, max_depth: float) -> np.ndarray:
    """Puts a depth map `[H, W]` beside a picture `[H, W, 3]`, or below a wide one."""
    is_wide = picture.shape[1] > 2 * picture.shape[0]
    return np.concatenate([picture, depth_colors(metres, max_depth)], axis=0 if is_wide else 1)


def depth_colors(metres: np.ndarray, max_depth: float) -> np.ndarray:
    """Maps `[H, W]` to uint8 `[H, W, 3]`: near is bright, on a log scale, and unknown is grey."""
    levels, stops = np.linspace(0, 1, 255), np.linspace(0, 1, len(_DEPTH_RAMP))
    ramp = np.stack([np.interp(levels, stops, channel) for channel in _DEPTH_RAMP.T], axis=-1)
    table = np.vstack([ramp, [128] * 3]).astype(np.uint8)
    pixels = np.empty((*metres.shape, 3), np.uint8)
    for rows in bands(metres):
        farness = 1 + np.log(np.maximum(metres[rows], 1e-6) / max_depth) / np.log(_DEPTH_SPAN)
        level = np.where(metres[rows] > 0, farness.clip(0, 1) * (len(ramp) - 1), len(ramp))
        pixels[rows] = table.take(level.astype(np.intp), axis=0)
    return pixels
