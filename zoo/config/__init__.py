"""Settings and the command line. Nothing here imports TensorFlow, so mistakes are told at once."""

from zoo.config.classification import ClassificationConfig
from zoo.config.command_line import CommandLine
from zoo.config.gan import GanConfig
from zoo.config.recipes import (
    DetectionConfig,
    PanopticConfig,
    RecipeConfig,
    SegmentationConfig,
    VideoConfig,
)

__all__ = [
    "ClassificationConfig",
    "CommandLine",
    "DetectionConfig",
    "GanConfig",
    "PanopticConfig",
    "RecipeConfig",
    "SegmentationConfig",
    "VideoConfig",
]
