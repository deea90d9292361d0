"""Reads CreateML's JSON: a list of images, with boxes given by their centres."""

from pathlib import Path

import pydantic

from zoo.data.readers import json_files
from zoo.data.readers.exports.base import AnnotatedImage, ExportedFile, ExportFormat
from zoo.data.readers.objects.shapes import Shape


class _Box(json_files.Document):
    x: float
    y: float
    width: float
    height: float


class _Object(json_files.Document):
    label: str
    coordinates: _Box


class _Image(json_files.Document):
    image: str = pydantic.Field(validation_alias=pydantic.AliasChoices("image", "imagefilename"))
    annotations: list[_Object] = pydantic.Field(
        validation_alias=pydantic.AliasChoices("annotations", "annotation")
    )


def _read(path: Path) -> ExportedFile:
    def shape(image: str, number: int, item: _Object) -> Shape:
        x, y, width, height = dict(item.coordinates).values()
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        return Shape(f"{image}, box {number}", item.label.strip(), box)

    images = []
    for entry in json_files.read_as(path, list[_Image]):
        boxes = [shape(entry.image, *numbered) for numbered in enumerate(entry.annotations, 1)]
        images.append(AnnotatedImage(entry.image, boxes))
    return ExportedFile(images)


def _fits(path: Path) -> bool:
    return json_files.begins_with(path, r"\A\s*\[", '"annotations?"', '"coordinates"')


FORMAT = ExportFormat("CreateML", ".json", _fits, _read, has_masks=False)
