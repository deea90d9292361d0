"""Chooses a light head on a frozen DINOv2, for the folds of a cross-validation.

Where a model allows it, an image has one view that is the same in every fold. The folds then share
its cached features.
"""

import dataclasses
import functools

from zoo.config import ClassificationConfig, DetectionConfig, RecipeConfig, SegmentationConfig
from zoo.errors import UserError
from zoo.training.auto.choice import Choice, Problem
from zoo.training.auto.dense import REGULARIZATION, dense_detector
from zoo.training.auto.schedule import schedule


@functools.singledispatch
def choose_head(config: RecipeConfig, problem: Problem) -> Choice:
    """Applies the rules for the class of `config`."""
    raise UserError(f"The {config.recipe} recipe has no head to cross-validate with.")


@choose_head.register
def _for_classification(config: ClassificationConfig, problem: Problem) -> Choice:
    steps, _ = schedule(problem, batch_size=32, min_steps=300, passes=10)
    view = {
        "cache.views": 1,
        "augment.area": (1, 1),
        "augment.flip": False,
        "inference.flip": False,
    }
    return Choice("few_labels", steps | view, [])


@choose_head.register
def _for_segmentation(config: SegmentationConfig, problem: Problem) -> Choice:
    steps, _ = schedule(problem, batch_size=8, min_steps=400, passes=10)
    return Choice("few_labels", steps | {"cache.views": 2}, [])


@choose_head.register
def _for_detection(config: DetectionConfig, problem: Problem) -> Choice:
    has_masks = any(record.objects and record.objects.masks for record in problem.dataset.train)
    choice = dense_detector(problem, "DenseMaskDetector" if has_masks else "DenseDetector")
    settings = {key: each for key, each in choice.settings.items() if key not in REGULARIZATION}
    if "train.steps_per_epoch" not in problem.given:  # Finding errors needs no tight boxes.
        settings["train.steps_per_epoch"] //= 2
    return dataclasses.replace(choice, settings=settings | {"cache.views": 1})
