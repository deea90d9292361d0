"""Scores that count each validation image once, at its original size."""

from zoo.evaluation.detection import DetectionEvaluator
from zoo.evaluation.protocol import Evaluator
from zoo.evaluation.scoring import Scorer
from zoo.evaluation.segmentation import SegmentationEvaluator

__all__ = ["DetectionEvaluator", "Evaluator", "Scorer", "SegmentationEvaluator"]
