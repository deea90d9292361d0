"""For panoptic labels, `auto` trains EoMT. For depth and for video, it trains a DeepLab."""

import numpy as np

from zoo.config import PanopticConfig, VideoConfig
from zoo.config.dotted import Settings
from zoo.data import Record
from zoo.training.auto.choice import FINETUNE, Choice, Problem, choose
from zoo.training.auto.queries import has_queries, query_model
from zoo.training.auto.schedule import schedule

_MEASURED_IMAGES = 200


@choose.register
def _for_panoptic(config: PanopticConfig, problem: Problem) -> Choice:
    model, records = problem.given.get("model.name", "EoMT"), problem.dataset.train
    if not has_queries(problem, model):
        return _deeplab(problem)
    if problem.has_own_start or "model.kwargs.max_depth" in problem.given:
        return FINETUNE if "model.name" in problem.given else _deeplab(problem)
    measured = records[:: max(len(records) // _MEASURED_IMAGES, 1)]
    return query_model(problem, model, max(map(_count_segments, measured)))


@choose.register
def _for_video(config: VideoConfig, problem: Problem) -> Choice:
    return _deeplab(problem)


def _deeplab(problem: Problem) -> Choice:
    settings: Settings
    if problem.has_own_start:
        settings, reason = {}, FINETUNE.reasons[0]
    elif problem.accelerated:
        settings = {"model.backbone_weights": "detr_resnet50_coco", "data.image_size": 512}
        reason = "It starts from a ResNet-50 that was trained on COCO, as there is an accelerator."
    else:
        settings = {"model.backbone": "ResNet18", "data.image_size": 256}
        reason = "It starts from an ImageNet ResNet-18 on small images, to suit a CPU."
    min_steps = 4000 if problem.accelerated else 400
    steps, why = schedule(problem, batch_size=8, min_steps=min_steps, passes=10)
    return Choice("finetune", settings | steps, [reason, *why])


def _count_segments(record: Record) -> int:
    sample = record.read()
    return len(np.unique(sample["mask"].astype(np.int64) << 32 | sample["instances"]))
