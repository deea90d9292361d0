"""Outlining objects from boxes and points, which SAM does without training."""

from collections.abc import Mapping
from typing import Any

from zoo import models, serving
from zoo.config import InferenceConfig
from zoo.config.dotted import Settings
from zoo.errors import UserError
from zoo.tasks.task import Task, register


@register
class Prompts(Task[InferenceConfig, models.SAM]):
    model = models.SAM

    def check_mode(self, mode: str) -> None:
        raise UserError(
            f"SAM needs a box or points for each object, which {mode} cannot give it. To outline "
            "boxes, use `zoo label`, or a detector with --set inference.masks=sam_vit_base. In "
            "Python, give `predict` boxes or points."
        )

    def settings_of(self, model_config: Mapping[str, Any]) -> Settings:
        """Returns none, since SAM's image size is fixed by its weights."""
        return {}

    def predictor(self, config: InferenceConfig, model: models.SAM) -> serving.PromptPredictor:
        return serving.PromptPredictor(model)
