"""Draws segments with their names, and depth."""

from collections.abc import Sequence

import numpy as np
import scipy.ndimage
from PIL import Image

from zoo.reporting.drawing.labels import Label, draw_labels
from zoo.reporting.drawing.overlays import class_colors, overlay, paint_instance, vivid_color

_DEPTH_RAMP = np.array(
    [(252, 250, 190), (250, 140, 90), (180, 55, 120), (80, 18, 125), (10, 8, 40)]
)
_SEARCHED_SIDE = 200
_DEPTH_SPAN = 30  # The farthest depth that gets its own colour, over the nearest.


def overlay_classes(
    image: np.ndarray, labels: np.ndarray, class_names: Sequence[str]
) -> np.ndarray:
    """Tints uint8 `[H, W, 3]` by `[H, W]` labels, and names each class on its widest part."""
    picture = Image.fromarray(overlay(image, labels))
    present = np.flatnonzero(np.bincount(labels.ravel())).tolist()
    draw_labels(picture, [_class_label(labels == n, n, class_names) for n in present])
    return np.asarray(picture)


def overlay_segments(
    image: np.ndarray,
    labels: np.ndarray,
    instances: np.ndarray,
    class_names: Sequence[str],
    ignore_label: int,
) -> np.ndarray:
    """Tints uint8 `[H, W, 3]`: stuff faintly by class, and each instance in its own colour."""
    grey = image.mean(axis=-1, keepdims=True)
    pixels = (overlay(image, labels, ignore_label) + grey) / 2
    captions = []
    is_instance = (instances > 0) & (labels != ignore_label)
    for label, number in np.unique(
        [labels[is_instance], instances[is_instance]], axis=1
    ).T.tolist():
        inside = (labels == label) & (instances == number)
        pixels[inside] = image[inside]
        paint_instance(pixels, inside, np.array(vivid_color(number)))
        captions.append(Label(class_names[label], vivid_color(number), _middle(inside) * 2))
    for label in np.setdiff1d(labels[instances == 0], ignore_label):
        captions.append(_class_label((labels == label) & (instances == 0), label, class_names))

    picture = Image.fromarray(pixels.astype(np.uint8))
    draw_labels(picture, captions)
    return np.asarray(picture)


def _class_label(inside: np.ndarray, label: int, class_names: Sequence[str]) -> Label:
    color = class_colors(np.asarray(label)).tolist()
    return Label(class_names[label], color, _middle(inside) * 2)


def _middle(inside: np.ndarray) -> list[float]:
    """Returns the x and y deepest within a boolean `[H, W]`, which may be a ring or in pieces."""
    ((rows, columns),) = scipy.ndimage.find_objects(inside.view(np.uint8))
    step = -(-max(inside[rows, columns].shape) // _SEARCHED_SIDE)
    depth = scipy.ndimage.distance_transform_edt(np.pad(inside[rows, columns][::step, ::step], 1))
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    return [columns.start + (column - 1) * step, rows.start + (row - 1) * step]


def with_depth(picture: np.ndarray, metres: np.ndarray, max_depth: float) -> np.ndarray:
    """Puts a depth map `[H, W]` beside a picture `[H, W, 3]`, or below a wide one."""
    is_wide = picture.shape[1] > 2 * picture.shape[0]
    return np.concatenate([picture, depth_colors(metres, max_depth)], axis=0 if is_wide else 1)


def depth_colors(metres: np.ndarray, max_depth: float) -> np.ndarray:
    """Maps `[H, W]` to uint8 `[H, W, 3]`: near is bright, on a log scale, and unknown is grey."""
    farness = 1 + np.log(np.maximum(metres, 1e-6) / max_depth) / np.log(_DEPTH_SPAN)
    stops = np.linspace(0, 1, len(_DEPTH_RAMP))
    colors = np.stack([np.interp(farness, stops, channel) for channel in _DEPTH_RAMP.T], axis=-1)
    return np.where(metres[..., None] > 0, colors, 128).astype(np.uint8)
