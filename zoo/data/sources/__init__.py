"""Opens a task's data in any layout. Each task has a file here."""

from collections.abc import Mapping

from zoo.config.sections.data import DataConfig
from zoo.data.records import Dataset
from zoo.data.sources import (  # noqa: F401
    classification,
    detection,
    gan,
    keypoints,
    oriented,
    panoptic,
    segmentation,
)
from zoo.data.sources.base import Request, source_of


def open_dataset(
    config: DataConfig,
    *,
    train: bool = True,
    val: bool = True,
    instance_masks: bool = False,
    depth: bool = False,
    pictures: str = "images",
    categories: Mapping[str, int] | None = None,
) -> Dataset:
    """Lists the records of the splits that are asked for. No image is read.

    >>> config = segmentation_voc.command_line.parse([f"--data_dir={scenes}"])
    >>> data.open_dataset(config.data).class_names
    ['background', 'balloon', 'house', 'tree', 'car']

    Args:
        config: The `data` section of a recipe's config.
        instance_masks: Gives each object its mask as well as its box.
        depth: Reads depth too, where the data has it.
        pictures: What a GAN learns from: "images", "pairs" or "domains".
        categories: A trained model's class names with their ids, for the labels to take.
    """
    request = Request(train, val, instance_masks, depth, pictures, categories or {})
    return source_of(config).open(config, request)
