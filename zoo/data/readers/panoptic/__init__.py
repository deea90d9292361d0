"""Reads the layouts in which panoptic labels come."""

from zoo.data.readers.panoptic.cityscapes import Cityscapes
from zoo.data.readers.panoptic.coco import CocoPanoptic
from zoo.data.readers.panoptic.davis import Davis
from zoo.data.readers.panoptic.deeplab2 import DeepLab2Records
from zoo.data.readers.panoptic.dvps import Dvps
from zoo.data.readers.panoptic.layout import Layout
from zoo.data.readers.panoptic.rgbd import Rgbd
from zoo.data.readers.panoptic.step import Step
from zoo.data.readers.panoptic.voc import VocPanoptic

__all__ = ["LAYOUTS", "Layout"]

LAYOUTS: tuple[type[Layout], ...] = (
    *(CocoPanoptic, Cityscapes, VocPanoptic),
    *(Step, Dvps, Davis, Rgbd, DeepLab2Records),
)
