"""For detection, `auto` tunes DETR if that finds the objects already, or else a dense detector."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo import models
from zoo.config import DetectionConfig
from zoo.config.dotted import Settings
from zoo.config.presets import STARTS
from zoo.data import Record
from zoo.errors import first_few
from zoo.hub.catalogue import PRETRAINED
from zoo.models.pretrained import takes_whole_checkpoint
from zoo.models.registry import find
from zoo.serving import DetectionPredictor
from zoo.serving.results.base import trimmed
from zoo.training.auto.choice import FINETUNE, Choice, Problem, choose
from zoo.training.auto.class_recall import ClassRecall, covering_sample, measure
from zoo.training.auto.dense import dense_detector
from zoo.training.auto.objects import object_counts, with_masks_if_any, with_room_for_objects
from zoo.training.auto.queries import has_queries, query_model
from zoo.training.auto.scale import box_sizes, rounded
from zoo.training.auto.schedule import schedule

_log = logging.getLogger(__name__)

_CHECKPOINT = PRETRAINED["detr_resnet50_coco"]
_RECALL_TO_KEEP, _RECALL_TO_FREEZE = 0.6, 0.75
_DETR_QUERIES = 100
_DETR_OBJECT_SIDE = 32  # Pixels, below which it begins to miss objects.
_BATCH_SIZE = 4
_MASK_VIEWS, _MAX_VIEWS = 1000, 6  # In all, and of one image. With fewer, the masks are memorised.


@choose.register
def _for_detection(config: DetectionConfig, problem: Problem) -> Choice:
    dataset = problem.dataset
    sample = covering_sample(dataset.train, dataset.num_classes)
    if not any(record.objects and len(record.objects.names) for record in sample):
        return Choice("finetune", {}, ["The training images have no usable objects to go by."])
    counts = object_counts(dataset)
    with_masks, reasons = None, list[str]()
    if has_queries(problem, config.model.name):  # The user has named it, or its checkpoint.
        is_tuned_whole = problem.accelerated or problem.has_own_start
        choice = (
            FINETUNE if is_tuned_whole else query_model(problem, config.model.name, max(counts))
        )
    else:
        if name := problem.given.get("model.name"):
            masks = find(name, models.Detector).predicts_instance_masks
        else:
            with_masks, reasons = with_masks_if_any(problem)
            masks = with_masks is not None
        is_crowded = bool(np.quantile(counts, 0.9) > _DETR_QUERIES)
        choice = _detr_or_dense(problem, sample, is_crowded, masks)
    choice = dataclasses.replace(choice, reasons=choice.reasons + reasons)
    return with_room_for_objects(choice, problem, with_masks)


def _detr_or_dense(
    problem: Problem, sample: Sequence[Record], is_crowded: bool, masks: bool
) -> Choice:
    given, reasons = problem.given, []
    wants_detr = _wants_detr(given)
    if wants_detr is None and is_crowded:
        wants_detr = False
        reasons = [f"Many images have more than the {_DETR_QUERIES} objects that DETR can find."]
    if wants_detr is not False and not _has_other_start(given):
        size = _detr_size(problem)
        recall = _try_detr(sample, problem.dataset.num_classes, size)
        reasons = [_describe(recall, problem.dataset.class_names, len(sample))]
        if wants_detr or recall.told_apart >= _RECALL_TO_KEEP:
            settings, why = _from_detr(recall, problem, masks)
            return Choice("finetune", settings | {"data.image_size": size}, reasons + why)
        if recall.mean >= _RECALL_TO_KEEP:
            reasons.append("But it takes several of your classes for one of its own.")
    name = given.get("model.name", "DenseMaskDetector" if masks else "DenseDetector")
    is_dense = issubclass(find(name, models.Detector), models.DenseDetector)
    choice = dense_detector(problem, name) if is_dense else _named_model(problem)
    return dataclasses.replace(choice, reasons=reasons + choice.reasons)


def _wants_detr(given: Mapping[str, Any]) -> bool | None:
    """Returns None where the user's settings leave that open."""
    if name := given.get("model.name"):
        return takes_whole_checkpoint(find(name, models.Detector), _CHECKPOINT)
    return "initial.pretrained" in given or any("class_map" in key for key in given) or None


def _has_other_start(given: Mapping[str, Any]) -> bool:
    """Returns whether the user has named any start but the checkpoint that `auto` would take."""
    ours = "initial.pretrained", _CHECKPOINT.name
    return any(key in STARTS and (key, value) != ours for key, value in given.items())


def _detr_size(problem: Problem) -> tuple[int, int]:
    if "data.image_size" in problem.given:
        return problem.config.data.image_size
    sizes = box_sizes(problem.dataset.train)
    side = rounded(_DETR_OBJECT_SIDE * min(sizes.image) / sizes.small, 16)
    side = 800 if problem.accelerated else int(np.clip(side, 480, 800))
    return side, side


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
        frozen = ["^backbone/", "^transformer/"]
        min_steps, reason = 100, "So it starts from DETR, and tunes the heads alone."
        if masks:  # In the many steps that masks need, the other heads would memorise the images.
            frozen += ["^classifier/", "^box_head/"]
            settings["model.kwargs.auxiliary_losses"] = False
            reason = "So it keeps DETR's boxes as they are."
        settings |= {"model.freeze": frozen, "model.kwargs.dropout": 0}
    else:
        min_steps = 2000 if accelerated else 200
        reason = "So it starts from DETR, and tunes its transformer and heads."
    views = 2
    if masks:
        views = int(np.clip(_MASK_VIEWS // len(dataset.train), 1, _MAX_VIEWS))
        min_steps = max(min_steps, 800)
        settings |= {
            "model.kwargs.mask_head": "unet",
            "optimizer.name": "convmuon",
            "optimizer.kwargs.epsilon": 1e-12,
            "augment.scales": (0.75, 1.25),
        }
    if not accelerated:  # The cache also makes all evaluations but the first cheap.
        settings["cache.views"] = views
    passes = 10 if accelerated else 1
    steps, why = schedule(problem, batch_size=_BATCH_SIZE, min_steps=min_steps, passes=passes)
    return settings | steps, [reason, *why]


def _named_model(problem: Problem) -> Choice:
    """Chooses the backbone and the steps for a model with anchors, which `auto` would not pick."""
    if problem.accelerated or problem.has_own_start:
        preset, reason = "finetune", FINETUNE.reasons[0]
    else:
        preset, reason = "few_labels", "It trains your model on a frozen DINOv2-small."
    min_steps, passes = (3000, 12) if problem.accelerated else (400, 3)
    steps, why = schedule(problem, batch_size=_BATCH_SIZE, min_steps=min_steps, passes=passes)
    return Choice(preset, steps, [reason, *why])


def _try_detr(sample: Sequence[Record], num_classes: int, size: Sequence[int]) -> ClassRecall:
    _log.info("Trying %s on %d training images", _CHECKPOINT.name, len(sample))
    model = models.from_pretrained(_CHECKPOINT.name, image_size=size)
    predict = DetectionPredictor(model).predict_image
    return measure(lambda image: trimmed(predict(image)), sample, (num_classes, model.num_classes))


def _describe(recall: ClassRecall, names: Sequence[str], images: int) -> str:
    unknown = [name for name, row in zip(names, recall.matches, strict=True) if not row.any()]
    rest = f" (not {first_few(unknown)})" if 0 < len(unknown) < len(names) else ""
    return (
        f"On {images} training images, {_CHECKPOINT.name} knows {len(names) - len(unknown)} of "
        f"your {len(names)} classes{rest}, and finds {recall.mean:.0%} of the objects, averaged "
        "over the classes."
    )
