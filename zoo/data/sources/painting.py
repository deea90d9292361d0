"""Paints the masks of objects into maps, for the tasks that label every pixel."""

import dataclasses
import functools

import numpy as np

from zoo.config.sections.data import DataConfig, DetectionData, PanopticData, SegmentationData
from zoo.data import rle
from zoo.data.objects import BACKGROUND_NAMES
from zoo.data.readers.images.decoder import upright_size
from zoo.data.records import Dataset, Maps, Record
from zoo.data.sources import detection as object_sources
from zoo.data.sources.base import Request
from zoo.data.sources.descriptions import named_classes
from zoo.errors import UserError


def open_painted(
    config: SegmentationData | PanopticData,
    source: object_sources.Source,
    keys: tuple[str, ...],
    request: Request,
) -> Dataset:
    """Opens objects as maps on class 0. `keys` are "mask", and perhaps "instances"."""
    names = config.class_names or []
    background = [name for name in names[:1] if name.lower() in (*BACKGROUND_NAMES, "bg")]
    shared = {key: getattr(config, key) for key in DataConfig.model_fields}
    shared |= {"dir": source.root, "dataset": None, "class_names": names[len(background) :] or None}
    shared["crowds_as_objects"] = getattr(config, "crowds_as_objects", False)
    objects = object_sources.open_objects(
        DetectionData(**shared), source, Request(request.train, request.val, instance_masks=True)
    )
    ours = "unlabelled" if "background" in objects.class_names else "background"
    ours = "class_0" if list(objects.class_names[:1]) == ["class_1"] else ours
    names = named_classes([*(background or [ours]), *objects.class_names], config.num_classes)
    ignore_label = max(255, len(names)) if config.ignore_label is None else config.ignore_label
    if ignore_label == 255 < len(names):
        raise UserError(
            f"The ignored label, 255, is that of the class {names[255]}. "
            f"Set data.ignore_label={len(names)}."
        )
    return dataclasses.replace(
        objects,
        description=f"{objects.description}, with its objects painted on a background",
        class_names=names,
        train=[_painted(record, keys, ignore_label) for record in objects.train],
        val=[_painted(record, keys, ignore_label) for record in objects.val],
        ignore_label=ignore_label,
        category_ids=None,
    )


def _painted(record: Record, keys: tuple[str, ...], ignore_label: int) -> Record:
    assert record.objects is not None
    maps = Maps(
        record.objects.source, keys, functools.partial(_paint, record, len(keys), ignore_label)
    )
    return dataclasses.replace(record, objects=None, maps=(maps,))


def _paint(record: Record, count: int, ignore_label: int) -> list[np.ndarray]:
    """Paints a record's objects into `[H, W]` maps. Within a layer, the smaller is on top."""
    objects, size = record.objects, upright_size(record.image)
    assert objects is not None
    masks = objects.masks_at(size)
    visible = objects.visible() if objects.visible else masks
    labels, instances = np.zeros((2, *size), np.int32)
    for index in sorted(range(len(masks)), key=lambda index: -rle.area(masks[index])):
        inside = rle.decode(visible[index])
        labels[inside] = objects.classes[index] + 1
        instances[inside] = 0 if objects.is_crowd[index] else index + 1
    if objects.void is not None:
        inside = rle.decode(objects.void())
        labels[inside], instances[inside] = ignore_label, 0
    return [labels, instances][:count]
