"""Settings and the command line. Nothing here imports TensorFlow, so mistakes are told at once."""

from zoo.config.command_line import CommandLine
from zoo.config.tasks.base import InferenceConfig, RecipeConfig
from zoo.config.tasks.classification import ClassificationConfig
from zoo.config.tasks.detection import DetectionConfig
from zoo.config.tasks.gan import GanConfig
from zoo.config.tasks.keypoints import KeypointConfig
from zoo.config.tasks.oriented import OrientedConfig
from zoo.config.tasks.panoptic import PanopticConfig
from zoo.config.tasks.segmentation import SegmentationConfig
from zoo.config.tasks.video import VideoConfig

__all__ = [
    "ClassificationConfig",
    "CommandLine",
    "DetectionConfig",
    "GanConfig",
    "InferenceConfig",
    "KeypointConfig",
    "OrientedConfig",
    "PanopticConfig",
    "RecipeConfig",
    "SegmentationConfig",
    "VideoConfig",
]
