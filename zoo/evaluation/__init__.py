"""Scores that count each validation image once, at its original size."""

from zoo.evaluation.classification import ClassificationEvaluator
from zoo.evaluation.detection import DetectionEvaluator
from zoo.evaluation.features import FeatureNetwork
from zoo.evaluation.gan import GanEvaluator
from zoo.evaluation.panoptic import PanopticEvaluator
from zoo.evaluation.protocol import Evaluator
from zoo.evaluation.scoring import Scorer
from zoo.evaluation.segmentation import SegmentationEvaluator
from zoo.evaluation.video import VideoEvaluator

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
