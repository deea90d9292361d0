from zoo import models
from zoo.models.backbones.dinov2 import DINOv2


@models.register
class Seedling(DINOv2):
    """Two blocks of two heads."""

    width, depth = 128, 2
