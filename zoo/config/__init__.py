"""Settings and the command line. Nothing here imports TensorFlow, so mistakes are told at once."""

from zoo.config.command_line import CommandLine
from zoo.config.recipes import RecipeConfig, SegmentationConfig

__all__ = ["CommandLine", "RecipeConfig", "SegmentationConfig"]
