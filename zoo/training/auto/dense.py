"""Rules for the dense detector on DINOv2: its image size or tiles, its crops and its steps."""

import math
from collections.abc import Sequence

import numpy as np

from zoo.config.dotted import Settings
from zoo.models.backbones.vision_transformer import PATCH
from zoo.ops.image.tiles import Tiling
from zoo.training.auto.choice import Choice, Problem
from zoo.training.auto.scale import Sizes, box_sizes, rounded, tiles_at
from zoo.training.auto.schedule import schedule

_GOOD_SIDE, _MIN_SIDE = 2.5 * PATCH, 1.25 * PATCH  # Of the small objects, as the network sees them.
_SMALLEST_IMAGE, _GOOD_IMAGE, _LARGEST_TILE, _MAX_ZOOM = 280, 392, 560, 2
_LARGEST_IMAGE = {False: 672, True: 896}  # Past this, attention costs more than tiles' overlap.
_GFLOP_PER_MINUTE, _USUAL_MINUTES = 3000, 22  # What DINOv2 may take of a run, on two cores.
_SCORED_SHARE = 0.25  # Validation images, for each training image.
_MIN_VIEWS = 3  # Fewer random scales might all miss the true one.
_ALL_VIEWS, _MAX_VIEWS = 360, (4, 8)  # Few images get more views each, or they are memorised.
_SMALLEST_CROP, _LARGEST_CROP = 280, 448
_BATCH_SIZE = 8
_STEPS = 2500  # Of the smallest crops. A new head needs them, however few the images are.
REGULARIZATION: Settings = {
    "augment.scales": (0.5, 1.6),
    "augment.color": 0.3,
    "optimizer.weight_decay": 1.0,
}
"""The settings that go with several views, which only a small data set gets."""


def dense_detector(
    problem: Problem, name: str, sizes: Sizes | None = None, detail: float = 1
) -> Choice:
    """Chooses the settings of `name`, which is `DenseDetector` or a subclass.

    Args:
        sizes: Of the objects. By default those of their upright boxes.
        detail: How much larger than for a mere box an object had best be shown.
    """
    sizes = sizes or box_sizes(problem.dataset.train)
    budget = _GFLOP_PER_MINUTE * (problem.config.train.minutes or _USUAL_MINUTES)
    budget = math.inf if problem.accelerated else budget
    settings: Settings = {"model.name": name, **_scale(problem, sizes, budget, detail)}

    tile = settings.get("data.tile_size")
    problem, seen = problem.with_tiles(tile), np.array(tile or sizes.image)
    zoom = min(np.array(settings["data.image_size"]) / seen)
    scale = "At {}x{}".format(*(rounded(side * zoom, PATCH) for side in seen))
    scale = "It cuts the images into tiles of {}x{}. ".format(*tile) + scale if tile else scale
    sized = f"{scale}, the smaller objects are about {zoom * sizes.small:.0f} pixels wide."

    if problem.accelerated or problem.has_own_start:
        if not problem.has_own_start:
            settings |= {"model.backbone": "DINOv2Small", "optimizer.backbone_rate_scale": 0.02}
        min_steps, passes = (3000, 30) if problem.accelerated else (400, 6)
        steps, why = schedule(problem, batch_size=_BATCH_SIZE, min_steps=min_steps, passes=passes)
        reason = f"It trains {name}, and fine-tunes the whole backbone."
        return Choice("finetune", settings | steps, [reason, sized, *why])

    # A crop must hold the large objects whole, or their extent would never be learnt.
    crop = np.clip(1.25 * zoom * sizes.large, _SMALLEST_CROP, _LARGEST_CROP)
    crop = rounded(min(crop, zoom * max(seen)), PATCH)
    settings["augment.crop_size"] = crop, crop
    for_flipped_features = "augment.flip", "augment.crop_size", "cache.views"
    if all(problem.given.get(key, True) for key in for_flipped_features):
        settings["model.kwargs.flip"] = True
    one_view = _gflop(zoom * seen, problem.samples)
    most_views = int(np.clip(_ALL_VIEWS // problem.samples, *_MAX_VIEWS))
    if (views := min(int(budget / one_view - _SCORED_SHARE), most_views)) >= _MIN_VIEWS:
        settings |= REGULARIZATION | {"cache.views": views}
    min_steps = int(_STEPS * min(_SMALLEST_CROP / crop, 1) ** 2)
    steps, why = schedule(problem, batch_size=_BATCH_SIZE, min_steps=min_steps, passes=10)
    views = (settings | problem.given).get("cache.views", 1)
    each = "each image" if views == 1 else f"{views} augmented views of each image"
    cached = f", which runs only once on {each}" if views else ""
    reason = f"It trains {name} on a frozen DINOv2-small{cached}."
    return Choice("few_labels", settings | steps, [reason, sized, *why])


def _scale(problem: Problem, sizes: Sizes, budget: float, detail: float) -> Settings:
    """Chooses "data.image_size" and any "data.tile_size". The user's own stay.

    The budget may make the small objects less than good, but never too small to find.
    """
    data, given = problem.config.data, problem.given
    tile, longest = getattr(data, "tile_size", None), max(sizes.image)
    if "data.image_size" in given:
        return {"data.image_size": data.image_size, "data.tile_size": tile}
    largest = _LARGEST_IMAGE[problem.accelerated]
    least, zoom = (min(side / sizes.small, _MAX_ZOOM) for side in (_MIN_SIDE, detail * _GOOD_SIDE))
    zoom = max(zoom, min(_GOOD_IMAGE / longest, 1))  # A large object's class may lie in a detail.
    needs_tiles = least * longest > largest and "data.tile_size" not in given
    if not (needs_tiles or tile):
        least, zoom = (min(each, largest / longest) for each in (least, zoom))

    def at(zoom: float) -> Settings:
        if needs_tiles:
            return tiles_at(zoom, sizes.image, _LARGEST_TILE, PATCH)
        side = rounded(np.clip(zoom * max(tile or sizes.image), _SMALLEST_IMAGE, largest), PATCH)
        return {"data.image_size": (side, side), "data.tile_size": tile}

    overlap_factor = 1 / (1 - Tiling.overlap) if needs_tiles or tile else 1
    with_overlap = overlap_factor * np.array(sizes.image)
    images = (1 + _SCORED_SHARE) * len(problem.dataset.train)
    while zoom > least and _gflop(zoom * with_overlap, images) > budget:
        zoom = max(0.98 * zoom, least)
    return at(zoom)


def _gflop(size: Sequence[float] | np.ndarray, images: float) -> float:
    """Returns what DINOv2-small spends on so many images."""
    patches = math.prod(size) / PATCH**2
    return images * patches * (0.0425 + 1.84e-5 * patches)
