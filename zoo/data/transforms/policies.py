"""The augmentation that the semantic, panoptic and video recipes share."""

import functools

from zoo.config.sections.training import AugmentConfig
from zoo.data.transforms.color import as_uint8, recoloring
from zoo.data.transforms.composition import Transform, composing
from zoo.data.transforms.geometry import reorienting, scale_and_crop


def segmentation_policy(
    settings: AugmentConfig, size: tuple[int, int], partner: Transform, ignore_label: int
) -> Transform:
    """Makes a transform that zooms, crops, mixes, turns and recolours an image with label maps.

    The image comes out as uint8 `[H, W, 3]`, of `settings.crop_size` or else of `size`.

    Args:
        partner: From `data.partners`, for mosaics and copy-paste.
    """
    canvas = settings.crop_size or size
    crop = functools.partial(
        scale_and_crop,
        size=size,
        scales=settings.scales,
        ignore_label=ignore_label,
        crop_size=canvas,
    )
    compose = composing(crop, partner, canvas, ignore_label=ignore_label, **settings.composition)
    reorient = reorienting(settings.flip, settings.vertical_flip, settings.rotation, ignore_label)
    recolor = recoloring(settings.color, settings.rand_augment)
    return lambda sample: as_uint8(recolor(reorient(compose(sample))))
