from zoo import models
from zoo.models.backbones.dinov2 import DINOv2


@models.register
class Seedling(DINOv2):
    """Two blocks of one head."""

    width, depth = 64, 2
