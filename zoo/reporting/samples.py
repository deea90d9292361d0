"""Draws training samples of any task with their labels."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from zoo.reporting.detections import draw_objects, found_objects
from zoo.reporting.grids import grid
from zoo.reporting.overlays import overlay, with_legend
from zoo.reporting.segments import overlay_segments

_COLUMNS = 4
_LONGEST_SIDE = 512


def sample_sheet(
    samples: Sequence[Mapping[str, np.ndarray]], class_names: Sequence[str], ignore_label: int
) -> Image.Image:
    pictures = [picture for each in samples for picture in _drawn(each, class_names, ignore_label)]
    sheet = np.asarray(grid(pictures, _COLUMNS))
    in_masks = {label for each in samples for label in np.unique(each.get("mask", [])).tolist()}
    return with_legend({"training samples": sheet}, sorted(in_masks - {ignore_label}), class_names)


def _drawn(sample: Mapping[str, np.ndarray], names: Sequence[str], void: int) -> list[np.ndarray]:
    """A GAN's sample has an axis of steps first, of which one is shown."""
    images = [
        sample[key].reshape(-1, *sample[key].shape[-3:])[0].clip(0, 255).astype(np.uint8)
        for key in ("source", "image")
        if key in sample
    ]
    image, every = images[-1], -(-max(images[-1].shape) // _LONGEST_SIDE)
    thinned = np.s_[::every, ::every]
    if "boxes" in sample:
        count = np.array(np.sum(sample["classes"] >= 0))
        objects = found_objects({**sample, "count": count}, image.shape[:2])
        return [draw_objects(image, objects, names, every)]
    if "instances" in sample:
        maps = sample["mask"][thinned], sample["instances"][thinned]
        return [image[thinned], overlay_segments(image[thinned], *maps, names, void)]
    if "mask" in sample:
        return [image[thinned], overlay(image[thinned], sample["mask"][thinned], void)]
    return [each[thinned] for each in images]
