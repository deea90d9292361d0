"""Prediction on files, and export."""

from zoo.serving.classification import ClassificationPredictor
from zoo.serving.detection import DetectionPredictor
from zoo.serving.export import export_model
from zoo.serving.gan import SamplingPredictor, TranslationPredictor
from zoo.serving.panoptic import PanopticPredictor
from zoo.serving.predict import predict_files
from zoo.serving.predict_clips import predict_clips
from zoo.serving.segmentation import SegmentationPredictor
from zoo.serving.tiles import Tiling
from zoo.serving.video import VideoPredictor

__all__ = [
    "ClassificationPredictor",
    "DetectionPredictor",
    "PanopticPredictor",
    "SamplingPredictor",
    "SegmentationPredictor",
    "Tiling",
    "TranslationPredictor",
    "VideoPredictor",
    "export_model",
    "predict_clips",
    "predict_files",
]
