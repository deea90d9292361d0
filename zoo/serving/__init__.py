"""Prediction on files, and export."""

from zoo.serving.detection import DetectionPredictor
from zoo.serving.export import export_saved_model
from zoo.serving.predict import predict_files
from zoo.serving.segmentation import SegmentationPredictor

__all__ = ["DetectionPredictor", "SegmentationPredictor", "export_saved_model", "predict_files"]
