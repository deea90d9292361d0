"""`--config=realtime`: fits a light model's image size, crops and steps to the data."""

import numpy as np

from zoo.config import ClassificationConfig, DetectionConfig, SegmentationConfig
from zoo.config.dotted import Settings
from zoo.training.auto.choice import Choice, Problem, fit_realtime
from zoo.training.auto.objects import with_masks_if_any, with_room_for_objects
from zoo.training.auto.scale import Sizes, box_sizes, region_sizes, rounded, tiles_at
from zoo.training.auto.schedule import schedule

_STRIDE = 32
_GOOD_SIDE, _MIN_SIDE = 28, 8  # Of the small objects, as the network sees them. A cell has 8.
_SMALLEST_IMAGE, _LARGEST_IMAGE = 256, 640
_SMALLEST_CROP, _LARGEST_CROP = 256, 320
_MAX_STEPS = 5000  # Of the smallest crops, which take about 20 minutes on two cores.
_ACCELERATED_STEPS = 4  # Times as many.


@fit_realtime.register
def _for_classification(config: ClassificationConfig, problem: Problem) -> Choice:
    return _choice(problem, {}, [], passes=15, min_steps=400)


@fit_realtime.register
def _for_detection(config: DetectionConfig, problem: Problem) -> Choice:
    choice = light_detector(problem, box_sizes(problem.dataset.train))
    dataset, why = (None, []) if "model.name" in problem.given else with_masks_if_any(problem)
    masks = {"model.name": "DenseMaskDetector", "augment.copy_paste": 0.5} if dataset else {}
    choice = Choice(choice.preset, {**choice.settings, **masks}, choice.reasons + why)
    return with_room_for_objects(choice, problem, dataset)


@fit_realtime.register
def _for_segmentation(config: SegmentationConfig, problem: Problem) -> Choice:
    sizes = region_sizes(problem.dataset)
    settings, reasons = _scale(problem, sizes, min(sizes.image))
    return _choice(problem, settings, reasons, passes=45, min_steps=1500)


def light_detector(problem: Problem, sizes: Sizes, detail: float = 1) -> Choice:
    """Fits a dense detector's preset to the data. The arguments are as in `dense_detector`."""
    settings, reasons = _scale(problem, sizes, max(sizes.image), detail)
    return _choice(problem, settings, reasons, passes=45, min_steps=2500)


def _scale(
    problem: Problem, sizes: Sizes, side: int, detail: float = 1
) -> tuple[Settings, list[str]]:
    """Chooses the smallest image size at which the objects show, since that is the fastest.

    Args:
        side: The side of a typical image that `data.image_size` stands for in this task.
    """
    given, data = problem.given, problem.config.data
    most = _LARGEST_IMAGE / max(sizes.image)
    good = min(detail * _GOOD_SIDE / sizes.small, 1)
    zoom = min(good, most)
    settings: Settings = {}
    reasons = []
    if tile := getattr(data, "tile_size", None):
        side, zoom = max(tile), min(good, _LARGEST_IMAGE / max(tile))
    if "data.image_size" in given:
        zoom = max(data.image_size) / side
    elif zoom < min(_MIN_SIDE / sizes.small, 1) and "data.tile_size" not in given:
        zoom = min(1.5 * _MIN_SIDE / sizes.small, 1)
        settings = tiles_at(zoom, sizes.image, _LARGEST_IMAGE, _STRIDE)
        reasons = [
            "The objects are too small to find in a shrunk image, so it cuts the images into tiles "
            "of {}x{}. Each tile costs as much as a frame.".format(*settings["data.tile_size"])
        ]
    else:
        size = rounded(max(zoom * side, _SMALLEST_IMAGE), _STRIDE)
        settings, zoom = {"data.image_size": (size, size)}, size / side
    size = max(settings.get("data.image_size", data.image_size))
    # Crops make steps cheap. They must still hold the large objects whole.
    crop = rounded(min(np.clip(zoom * sizes.large, _SMALLEST_CROP, _LARGEST_CROP), size), _STRIDE)
    is_cropped = given.get("data.buckets", 1) == 1
    settings["augment.crop_size"] = (crop, crop) if is_cropped else None
    sized = f"At size {size}, the smaller objects are about {zoom * sizes.small:.0f} pixels wide."
    return settings, [*reasons, sized]


def _choice(
    problem: Problem, settings: Settings, reasons: list[str], *, passes: int, min_steps: int
) -> Choice:
    """Adds the steps. A small data set gets many `passes`, and a large one at least a few."""
    if "data.tile_size" in settings:
        problem = problem.with_tiles(settings["data.tile_size"])
    batch_size = problem.preset(problem.request.name, problem.config.model.name)["train.batch_size"]
    crop = max(settings.get("augment.crop_size") or (0,))
    most = _MAX_STEPS * (_SMALLEST_CROP / max(crop, _SMALLEST_CROP)) ** 2
    steps = int(np.clip(passes * problem.samples / batch_size, min_steps, most))
    steps *= _ACCELERATED_STEPS if problem.accelerated else 1
    length, why = schedule(problem, batch_size=batch_size, min_steps=steps, passes=3)
    if problem.has_own_start and "initial.checkpoint" not in problem.given:
        # What the preset freezes, it freezes for its own pretrained backbone.
        settings |= {"model.freeze": [], "model.norm": None}
    return Choice(problem.request.name, settings | length, reasons + why)
