"""Scores that count each validation image once, at its original size."""

from zoo.evaluation.evaluators.classification import ClassificationEvaluator
from zoo.evaluation.evaluators.detection import DetectionEvaluator
from zoo.evaluation.evaluators.gan import GanEvaluator
from zoo.evaluation.evaluators.panoptic import PanopticEvaluator
from zoo.evaluation.evaluators.segmentation import SegmentationEvaluator
from zoo.evaluation.evaluators.video import VideoEvaluator
from zoo.evaluation.metrics.features import FeatureNetwork
from zoo.evaluation.protocol import Evaluator
from zoo.evaluation.scoring import Scorer

__all__ = [
    "ClassificationEvaluator",
    "DetectionEvaluator",
    "Evaluator",
    "FeatureNetwork",
    "GanEvaluator",
    "PanopticEvaluator",
    "Scorer",
    "SegmentationEvaluator",
    "VideoEvaluator",
]
