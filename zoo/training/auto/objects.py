"""Rules for any detector: whether it learns masks, and how many objects it must have room for."""

import dataclasses

import numpy as np

from zoo import tasks
from zoo.data import Dataset
from zoo.data.sources.registered import is_registered
from zoo.errors import UserError
from zoo.training.auto.choice import Choice, Problem
from zoo.training.auto.class_recall import covering_sample


def object_counts(dataset: Dataset) -> list[int]:
    """Counts the objects of each training image."""
    return [len(record.objects.names) for record in dataset.train if record.objects]


def with_room_for_objects(choice: Choice, problem: Problem, with_masks: Dataset | None) -> Choice:
    """Raises `data.max_objects` to the fullest image, and adds the data as the choice reads it."""
    settings, dataset = dict(choice.settings), with_masks or problem.dataset
    most = max(object_counts(problem.dataset), default=0)
    is_detr = "initial.pretrained" in settings  # Its queries are its limit.
    is_fixed = is_detr or "data.max_objects" in problem.given or is_registered(problem.config.data)
    if not is_fixed and most > dataset.max_objects:
        settings["data.max_objects"] = most
        dataset = dataclasses.replace(dataset, max_objects=most)
    return dataclasses.replace(choice, settings=settings, dataset=dataset)


def with_masks_if_any(problem: Problem) -> tuple[Dataset | None, list[str]]:
    """Returns the data with its masks if those are worth learning, and the reason."""
    config, images = problem.config, sum(not each.labelled_by for each in problem.dataset.train)
    needing_masks = config.with_settings({"model.name": "DenseMaskDetector"})
    # People's labels decide, if there are any. A teacher must then have masks too.
    open_first = tasks.of(config).open_dataset if config.data.has_source else problem.open_dataset
    try:
        dataset = open_first(needing_masks, val=False)
        sample = covering_sample(dataset.train, dataset.num_classes)
        masks = (mask for record in sample for mask in record.read().get("instance_masks", ()))
        filled = [mask.mean() for mask in masks]
    except UserError:  # These labels are boxes alone.
        return None, []
    if not filled:
        return None, []
    if np.median(filled) > 0.93:  # Tools write such masks for boxes.
        return None, ["The masks are nearly rectangles, so it learns boxes alone."]
    if 2 * len(dataset.train) < images:
        return None, ["Most images have no masks, so it learns boxes alone."]
    try:
        dataset = problem.open_dataset(needing_masks, val=config.mode != "train")
        faults = [error for record in (*dataset.train, *dataset.val) for error in record.errors]
    except UserError as error:
        faults = [str(error)]
    if faults:
        return None, [f"It learns boxes alone, since it cannot use all the masks: {faults[0]}"]
    return dataset, ["The objects have masks, so the model gets a mask head."]
