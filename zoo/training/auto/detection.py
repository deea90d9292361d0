"""For detection, `auto` starts from DETR if that finds the objects already, or else an R-CNN."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo import models, tasks
from zoo.config import DetectionConfig
from zoo.config.dotted import Settings
from zoo.config.presets import STARTS
from zoo.data import Dataset, Record
from zoo.data.readers.images.decoder import upright_size
from zoo.data.sources.registered import is_registered
from zoo.errors import UserError, first_few
from zoo.hub.catalogue import PRETRAINED
from zoo.models.pretrained import takes_whole_checkpoint
from zoo.models.registry import find
from zoo.serving import DetectionPredictor
from zoo.serving.results.base import trimmed
from zoo.training.auto.choice import FINETUNE, Choice, Problem, choose
from zoo.training.auto.class_recall import ClassRecall, covering_sample, measure
from zoo.training.auto.queries import has_queries, query_model
from zoo.training.auto.schedule import schedule

_log = logging.getLogger(__name__)

_CHECKPOINT = PRETRAINED["detr_resnet50_coco"]
_RECALL_TO_START, _RECALL_TO_FREEZE = 0.3, 0.75
_DETR_QUERIES = 100
_DETR_OBJECT_SIDE, _RCNN_OBJECT_SIDE = 32, 20  # Pixels, below which each begins to miss objects.
_CPU_PIXELS = 30e6  # In one image of each batch together: a quarter of an hour on two cores.
_BATCH_SIZE = 4


class _Proportions(NamedTuple):
    """The median sides of an image, and of a small class's objects, over its short side."""

    height: float
    width: float
    small_object: float


@choose.register
def _for_detection(config: DetectionConfig, problem: Problem) -> Choice:
    dataset = problem.dataset
    sample = covering_sample(dataset.train, dataset.num_classes)
    if not any(record.objects and len(record.objects.names) for record in sample):
        return Choice("finetune", {}, ["The training images have no usable objects to go by."])
    counts = [len(record.objects.names) for record in dataset.train if record.objects]
    with_masks, reasons = None, list[str]()
    if has_queries(problem, config.model.name):  # The user has named it, or its checkpoint.
        is_tuned_whole = problem.accelerated or problem.has_own_start
        choice = (
            FINETUNE if is_tuned_whole else query_model(problem, config.model.name, max(counts))
        )
    else:
        if "model.name" not in problem.given:
            with_masks, reasons = _open_masks(config, len(dataset.train))
        is_crowded = bool(np.quantile(counts, 0.9) > _DETR_QUERIES)
        choice = _detr_or_rcnn(problem, sample, is_crowded, masks=with_masks is not None)

    settings, dataset = dict(choice.settings), with_masks or dataset
    is_detr = "initial.pretrained" in settings  # Its queries are its limit.
    is_limit_fixed = is_detr or "data.max_objects" in problem.given or is_registered(config.data)
    if not is_limit_fixed and max(counts) > config.data.max_objects:
        settings["data.max_objects"] = max(counts)
        dataset = dataclasses.replace(dataset, max_objects=max(counts))
    return Choice(choice.preset, settings, choice.reasons + reasons, dataset)


def _detr_or_rcnn(
    problem: Problem, sample: Sequence[Record], is_crowded: bool, masks: bool
) -> Choice:
    given, proportions, reasons = problem.given, _proportions(sample), []
    wants_detr = _wants_detr(given)
    if wants_detr is None and is_crowded:
        wants_detr = False
        reasons = [f"Many images have more than the {_DETR_QUERIES} objects that DETR can find."]
    if wants_detr is not False and not _has_other_start(given):
        side = _rounded(_DETR_OBJECT_SIDE / proportions.small_object, 480, 800)
        size = (800, 800) if problem.accelerated else (side, side)
        size = problem.config.data.image_size if "data.image_size" in given else size
        recall = _try_detr(sample, problem.dataset.num_classes, size)
        reasons = [_describe(recall, problem.dataset.class_names, len(sample))]
        if wants_detr or recall.mean >= _RECALL_TO_START:
            settings, why = _from_detr(recall, problem, masks)
            return Choice("finetune", settings | {"data.image_size": size}, reasons + why)
    settings, why = _from_backbone(proportions, problem)
    settings["model.name"] = "CascadeMaskRCNN" if masks else "CascadeRCNN"
    return Choice("finetune", settings, reasons + why)


def _wants_detr(given: Mapping[str, Any]) -> bool | None:
    """Returns None where the user's settings leave that open."""
    if name := given.get("model.name"):
        return takes_whole_checkpoint(find(name, models.Detector), _CHECKPOINT)
    return "initial.pretrained" in given or any("class_map" in key for key in given) or None


def _has_other_start(given: Mapping[str, Any]) -> bool:
    """Returns whether the user has named any start but the checkpoint that `auto` would take."""
    ours = "initial.pretrained", _CHECKPOINT.name
    return any(key in STARTS and (key, value) != ours for key, value in given.items())


def _from_detr(recall: ClassRecall, problem: Problem, masks: bool) -> tuple[Settings, list[str]]:
    dataset, accelerated = problem.dataset, problem.accelerated
    detr_names = np.array([each.name for each in _CHECKPOINT.classes()])
    rows = zip(dataset.class_names, recall.matches, strict=True)
    class_map = {name: detr_names[row].tolist() for name, row in rows if row.any()}
    shared = int(np.maximum(recall.matches.sum(axis=0) - 1, 0).sum())
    settings: Settings = {
        "model.name": "MaskDETR" if masks else "DETR",
        "initial.pretrained": _CHECKPOINT.name,
        "initial.class_map": class_map,
        "model.kwargs.spare_logits": _CHECKPOINT.tuning["spare_logits"] + shared,
    }
    is_all_known = len(class_map) == dataset.num_classes and not shared
    if is_all_known and recall.mean >= _RECALL_TO_FREEZE and not accelerated:
        settings |= {"model.freeze": ["^backbone/", "^transformer/"], "model.kwargs.dropout": 0}
        min_steps = 200 if masks else 100
        reason = "So it starts from DETR, and tunes the heads alone."
    else:
        min_steps = 2000 if accelerated else 200
        reason = "So it starts from DETR, and tunes its transformer and heads."
    passes = 10 if accelerated else 1
    steps, why = schedule(problem, batch_size=_BATCH_SIZE, min_steps=min_steps, passes=passes)
    return settings | steps, [reason, why]


def _from_backbone(proportions: _Proportions, problem: Problem) -> tuple[Settings, list[str]]:
    given, accelerated = problem.given, problem.accelerated
    min_side, max_side = (480, 800) if accelerated else (240, 512)
    side = _rounded(_RCNN_OBJECT_SIDE / proportions.small_object, min_side, max_side)
    size = tuple(_rounded(side * each, min_side, 2 * side) for each in proportions[:2])
    size = problem.config.data.image_size if "data.image_size" in given else size
    object_side = proportions.small_object * min(size)
    settings: Settings = {"data.image_size": size}
    start = f"So it trains {given.get('model.name', 'a Cascade R-CNN')}"
    if not _has_other_start(given):
        start += ", on the ResNet-50 that DETR trained on COCO"
        settings |= {
            "model.backbone_weights": _CHECKPOINT.name,
            "model.freeze": ["^backbone/(stem|stage1)_"],
        }
    if "model.name" not in given:  # Another model may not have these arguments.
        settings |= {
            "model.kwargs.filters": 256 if accelerated else 96,
            "model.kwargs.anchor_scale": int(np.clip(object_side / 4, 2, 8)),
            "optimizer.learning_rate": 1e-3,
            "optimizer.backbone_rate_scale": 0.1,
        }
    min_steps = 3000 if accelerated else int(max(round(_CPU_PIXELS / np.prod(size), -1), 200))
    passes = 12 if accelerated else 3
    steps, why = schedule(problem, batch_size=_BATCH_SIZE, min_steps=min_steps, passes=passes)
    sized = f"At {size[0]}x{size[1]}, the smaller objects are about {object_side:.0f} pixels wide."
    return settings | steps, [f"{start}.", sized, why]


def _try_detr(sample: Sequence[Record], num_classes: int, size: Sequence[int]) -> ClassRecall:
    _log.info("Trying %s on %d training images", _CHECKPOINT.name, len(sample))
    model = models.from_pretrained(_CHECKPOINT.name, image_size=size)
    predict = DetectionPredictor(model).predict_untiled
    return measure(lambda image: trimmed(predict(image)), sample, (num_classes, model.num_classes))


def _describe(recall: ClassRecall, names: Sequence[str], images: int) -> str:
    unknown = [name for name, row in zip(names, recall.matches, strict=True) if not row.any()]
    rest = f" (not {first_few(unknown)})" if 0 < len(unknown) < len(names) else ""
    return (
        f"On {images} training images, {_CHECKPOINT.name} knows {len(names) - len(unknown)} of "
        f"your {len(names)} classes{rest}, and finds {recall.mean:.0%} of the objects, averaged "
        "over the classes."
    )


def _open_masks(config: DetectionConfig, images: int) -> tuple[Dataset | None, list[str]]:
    """Returns the data with its masks if those are worth learning, and the reason."""
    model = config.model.model_copy(update={"name": "CascadeMaskRCNN"})
    needing_masks = config.model_copy(update={"model": model})
    try:
        dataset = tasks.of(config).open_dataset(needing_masks, val=config.mode != "train")
        sample = covering_sample(dataset.train, dataset.num_classes)
        masks = (mask for record in sample for mask in record.read().get("instance_masks", ()))
        filled = [mask.mean() for mask in masks]
    except UserError:
        return None, []
    if not filled:
        return None, []
    if np.median(filled) > 0.93:  # Tools write such masks for boxes.
        return None, ["The masks are nearly rectangles, so it learns boxes alone."]
    if faults := [error for record in dataset.train for error in record.errors]:
        return None, [f"It learns boxes alone, since not every mask is usable: {faults[0]}"]
    if 2 * len(dataset.train) < images:
        return None, ["Most images have no masks, so it learns boxes alone."]
    return dataset, ["The objects have masks, so the model gets a mask head."]


def _proportions(sample: Sequence[Record]) -> _Proportions:
    shapes, sides, classes = [], [], []
    for record in sample:
        size, objects = np.array(upright_size(record.image)), record.objects
        assert objects is not None
        is_valid_box = objects.is_valid_box(size.tolist())
        boxes = objects.boxes[is_valid_box]
        shapes.append(size / size.min())
        sides += (np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1)) / size.min()).tolist()
        classes += objects.classes[is_valid_box].tolist()
    medians = [np.median(np.compress(np.equal(classes, each), sides)) for each in set(classes)]
    height, width = np.median(shapes, axis=0).tolist()
    # Among many classes, the smallest is often one image's crowd of specks.
    return _Proportions(height, width, float(np.quantile(medians or [1], 0.25, method="lower")))


def _rounded(side: float, min_side: int, max_side: int) -> int:
    return int(np.clip(16 * round(side / 16), min_side, max_side))
