"""Object detection and instance segmentation."""

from typing import Any

from zoo import models, serving
from zoo.config import DetectionConfig
from zoo.config.tasks.detection import DetectionInferenceConfig
from zoo.data import Dataset
from zoo.data.sources.detection import SOURCE
from zoo.errors import UserError
from zoo.evaluation.auditors.detection import DetectionAuditor
from zoo.models.adapters import DetectorWithSAM
from zoo.serving.labellers.detection import DetectionLabeller
from zoo.tasks.objects import ObjectTask
from zoo.tasks.task import model_class, register


@register
class Detection(ObjectTask[DetectionInferenceConfig]):
    config = DetectionConfig
    inference_config = DetectionInferenceConfig
    model = models.Detector
    source = SOURCE
    script = "zoo_recipes.detection_coco"

    def open_dataset(self, config: DetectionInferenceConfig, **options: Any) -> Dataset:
        try:
            return super().open_dataset(config, **options)
        except UserError as error:
            if not (config.inference.masks and options.get("model")):
                raise
            advice = "inference.masks needs labelled masks. For boxes, --set inference.masks=null."
            raise UserError(f"{error}\n{advice}") from error

    def data_needs(
        self, config: DetectionInferenceConfig, model: models.Detector | None
    ) -> dict[str, Any]:
        has_own = getattr(model_class(config, model), "predicts_instance_masks", False)
        return {"instance_masks": has_own or bool(model is not None and config.inference.masks)}

    def predictor(
        self, config: DetectionInferenceConfig, model: models.Detector
    ) -> serving.DetectionPredictor:
        return super().predictor(config, _with_masks(model, config))

    def labeller(
        self, config: DetectionInferenceConfig, model: models.Detector
    ) -> DetectionLabeller:
        return DetectionLabeller(self.predictor(config, model).at_threshold(config.threshold))

    def auditor(self, dataset: Dataset) -> DetectionAuditor:
        return DetectionAuditor(dataset)

    def _scored(self, config: DetectionInferenceConfig, model: models.Detector) -> Any:
        is_training = config.mode not in ("eval", "continuous_eval")  # It scores what it trains.
        return super()._scored(config, model if is_training else _with_masks(model, config))


def _with_masks(model: models.Detector, config: DetectionInferenceConfig) -> Any:
    name = config.inference.masks
    return DetectorWithSAM(model, models.from_pretrained(name)) if name else model
