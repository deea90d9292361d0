"""The settings of object detection, and those that other tasks of objects share with it."""

import contextlib
import math
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, model_validator

from zoo.config.sections.data import DetectionData, Tiles
from zoo.config.sections.model import BackboneModelConfig
from zoo.config.sections.runtime import ExportConfig
from zoo.config.sections.training import AugmentConfig
from zoo.config.sections.types import Fraction, LossWeights, Positive, PositiveCount, Section
from zoo.config.tasks.base import BackboneRecipeConfig, InferenceConfig, StudentConfig
from zoo.errors import UserError


class DetectionLoss(Section):
    weights: LossWeights = {}


class ObjectInference(Section):
    score_threshold: Fraction = 0.05
    iou_threshold: Fraction = 0.5
    soft_nms_sigma: Positive | None = None

    @model_validator(mode="after")
    def _one_kind_of_nms(self) -> Self:
        if self.soft_nms_sigma and self.iou_threshold != 0.5:
            raise ValueError("soft-NMS has no iou_threshold; leave one of the two out")
        return self


class DetectionInference(ObjectInference):
    masks: Literal["sam_vit_base"] | None = None


class DetectionExport(ExportConfig):
    input_type: Literal["image_tensor", "image_bytes", "tf_example"] = "image_tensor"
    batch_size: PositiveCount | None = None
    apply_thresholds: bool = True


def checked_line(line: Any) -> tuple[float, ...] | None:
    """Returns a line's x1, y1, x2, y2 as numbers, or refuses it."""
    if line is None:
        return None
    with contextlib.suppress(TypeError, ValueError):
        ends = () if isinstance(line, str) else tuple(map(float, line))
        if len(ends) == 4 and all(map(math.isfinite, ends)) and ends[:2] != ends[2:]:
            return ends
    raise UserError("A line is x1,y1,x2,y2 of two different points in pixels, as in 320,0,320,480.")


class DetectionPrediction(Tiles):
    line: Annotated[tuple[float, ...] | None, BeforeValidator(checked_line)] = None


class ObjectInferenceConfig(InferenceConfig):
    """What the tasks that find objects share: detection, oriented boxes and keypoints."""

    threshold_setting: ClassVar = "inference.score_threshold"

    data: DetectionData = DetectionData()
    inference: ObjectInference = ObjectInference()
    export: DetectionExport = DetectionExport()
    prediction: DetectionPrediction = DetectionPrediction()

    @model_validator(mode="after")
    def _has_one_threshold(self) -> Self:
        if self.mode == "export" and self.threshold and not self.export.apply_thresholds:
            raise ValueError("Give a threshold or export.apply_thresholds=false, and not both")
        return self


class ObjectConfig(ObjectInferenceConfig, BackboneRecipeConfig):
    """The training settings of those tasks."""

    model: BackboneModelConfig
    augment: AugmentConfig = AugmentConfig()
    loss: DetectionLoss = DetectionLoss()

    @property
    def cached_crop_size(self) -> tuple[int, int] | None:
        """`augment.crop_size` if there is a cache, whose views are then whole images."""
        return self.augment.crop_size if self.cache.views else None

    @model_validator(mode="after")
    def _can_crop(self) -> Self:
        if self.data.buckets > 1 and self.augment.crop_size:
            raise ValueError("crops have one shape, so leave data.buckets or augment.crop_size out")
        for key in ("mosaic", "copy_paste") if self.cached_crop_size else ():
            if getattr(self.augment, key):
                raise ValueError(
                    f"cached features can only be cropped and flipped. For augment.{key}, add "
                    "--set cache.views=null, which is much slower"
                )
        return self


class DetectionInferenceConfig(ObjectInferenceConfig):
    inference: DetectionInference = DetectionInference()

    @model_validator(mode="after")
    def _can_export(self) -> Self:
        if self.inference.masks and self.mode in ("export", "benchmark"):
            raise ValueError("SAM is not exported with a detector. Add --set inference.masks=null")
        return self


class DetectionConfig(DetectionInferenceConfig, ObjectConfig, StudentConfig):
    """Object detection and instance segmentation."""

    recipe: ClassVar[str] = "detection"
    own_models: ClassVar = {"EoMT": "InstanceEoMT"}

    model: BackboneModelConfig
