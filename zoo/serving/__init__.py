"""Prediction on files, and export."""

from zoo.ops.image.tiles import Tiling
from zoo.serving.counting import TrackCounter
from zoo.serving.export.exporter import export_model
from zoo.serving.jobs.clips import predict_clips
from zoo.serving.jobs.folders import predict_files
from zoo.serving.predictors.base import ImagePredictor, Predictor
from zoo.serving.predictors.classification import ClassificationPredictor
from zoo.serving.predictors.detection import DetectionPredictor
from zoo.serving.predictors.gan import SamplingPredictor, TranslationPredictor
from zoo.serving.predictors.panoptic import PanopticPredictor
from zoo.serving.predictors.prompts import PromptPredictor
from zoo.serving.predictors.segmentation import SegmentationPredictor
from zoo.serving.predictors.video import VideoPredictor

__all__ = [
    "ClassificationPredictor",
    "DetectionPredictor",
    "ImagePredictor",
    "PanopticPredictor",
    "Predictor",
    "PromptPredictor",
    "SamplingPredictor",
    "SegmentationPredictor",
    "Tiling",
    "TrackCounter",
    "TranslationPredictor",
    "VideoPredictor",
    "export_model",
    "predict_clips",
    "predict_files",
]
