"""Rules for the models that add queries to DINOv2's transformer, such as EoMT and RF-DETR."""

import math

from zoo.config.dotted import Settings
from zoo.training.auto.choice import Choice, Problem
from zoo.training.auto.schedule import schedule

LARGER_DINOV2 = {"model.backbone": "DINOv2Base", "cache.views": None}
_QUERIES = "model.kwargs.queries"
_SPARE_QUERIES = 1.25
_PASSES = 10  # Over whole images. Tiles add no steps, unless each could not be seen once.


def has_queries(problem: Problem, model: str) -> bool:
    """Returns whether `few_labels` trains that model with queries."""
    return _QUERIES in problem.preset("few_labels", model)


def query_model(problem: Problem, model: str, max_objects: int = 0) -> Choice:
    """Chooses `few_labels`, with enough queries for an image with `max_objects`."""
    preset = problem.preset("few_labels", model)
    settings: Settings = {"model.name": model}
    if problem.accelerated:
        settings |= {**LARGER_DINOV2, "data.image_size": 518, _QUERIES: 100}
        batch_size, min_steps = 8, 2000
        reason = f"It trains {model} on DINOv2-base, since there is an accelerator."
    else:
        batch_size = preset["train.batch_size"]
        min_steps = preset["train.epochs"] * preset["train.steps_per_epoch"]
        reason = f"It trains {model} on DINOv2-small, most of which stays frozen to suit a CPU."
    passes = max(_PASSES * len(problem.dataset.train) / problem.samples, 1)
    steps, why = schedule(problem, batch_size=batch_size, min_steps=min_steps, passes=passes)
    reasons = [reason, *why]
    if (queries := math.ceil(_SPARE_QUERIES * max_objects)) > (preset | settings)[_QUERIES]:
        settings[_QUERIES] = queries
        reasons.append(f"It gets {queries} queries, as an image has {max_objects} things to find.")
    return Choice("few_labels", settings | steps, reasons)
