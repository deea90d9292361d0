"""Reads the JSON of the VGG Image Annotator 1 and 2: an export, or a whole project."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from zoo.data.readers import json_files
from zoo.data.readers.exports.base import AnnotatedImage, ExportedFile, ExportFormat
from zoo.data.readers.objects import shapes
from zoo.data.readers.objects.shapes import Shape
from zoo.errors import UserError, first_few

_CLASS_KEYS = ("class", "label", "category", "type", "name", "object")
_WITH_AREA = ("rect", "polygon", "circle", "ellipse")


def _listed(regions: Any) -> Any:
    return list(regions.values()) if isinstance(regions, dict) else regions  # As in version 1.


class _Region(json_files.Document):
    shape_attributes: dict[str, Any]
    region_attributes: dict[str, Any] = {}


class _Image(json_files.Document):
    filename: str
    regions: Annotated[list[_Region], pydantic.BeforeValidator(_listed)]


_Images = Annotated[
    dict[str, _Image],
    pydantic.BeforeValidator(lambda d: d.get("_via_img_metadata", d) if isinstance(d, dict) else d),
]


def _read(path: Path) -> ExportedFile:
    images = list(json_files.read_as(path, _Images).values())
    attributes = (region.region_attributes for image in images for region in image.regions)
    keys = sorted({key for values in attributes for key, value in values.items() if value})
    key = _class_key(path, keys)
    annotated = []
    for image in (entry for entry in images if entry.regions):  # The others are not labelled yet.
        own, others = [], []
        for number, region in enumerate(image.regions, 1):
            entry, kind = f"{image.filename}, region {number}", region.shape_attributes.get("name")
            label = _label(region.region_attributes.get(key) or "") if key else "object"
            if kind not in _WITH_AREA:
                others.append(f"a {kind}")
                continue
            try:
                own.append(_shape(entry, label, region.shape_attributes))
            except (KeyError, TypeError, ValueError, OverflowError):
                raise UserError(
                    f"{path}, {entry} is not a complete {kind}. Draw it again."
                ) from None
        annotated.append(AnnotatedImage(image.filename, own, left_out=others))
    note = f"Of the attributes {first_few(keys)} in {path}, {key} is taken for the class."
    return ExportedFile(annotated, notes=[note] * (len(keys) > 1))


def _class_key(path: Path, keys: list[str]) -> str | None:
    """Returns the attribute that holds the class, or None if the regions have none."""
    likely = [key for wanted in _CLASS_KEYS for key in keys if key.lower() == wanted]
    if len(keys) > 1 and not likely:
        raise UserError(
            f"The regions in {path} have the attributes {first_few(keys)}. Rename the one that is "
            "the class to `class`."
        )
    return [*likely, *keys, None][0]


def _label(value: Any) -> str:
    """Returns an attribute's value as a class name. A checkbox is a dict of what is ticked."""
    ticked = [k for k, is_on in value.items() if is_on] if isinstance(value, dict) else [str(value)]
    return ", ".join(ticked).strip()


def _shape(entry: str, label: str, fields: dict[str, Any]) -> Shape:
    def numbers(*keys: str) -> list[float]:
        return [float(fields[key]) for key in keys]

    if fields["name"] == "rect":
        x, y, width, height = numbers("x", "y", "width", "height")
        return Shape(entry, label, (x, y, x + width, y + height), layer=0)
    if fields["name"] == "polygon":
        outline = np.array([fields["all_points_x"], fields["all_points_y"]], float).T
        if len(outline) < 3:
            raise ValueError
    else:
        radii = numbers("r", "r") if fields["name"] == "circle" else numbers("rx", "ry")
        outline = shapes.ellipse(numbers("cx", "cy"), radii, np.degrees(fields.get("theta", 0)))
    return Shape(entry, label, outlines=[outline], layer=0)


def _fits(path: Path) -> bool:
    return json_files.begins_with(path, r"\A\s*\{", '"filename"', '"shape_attributes"')


FORMAT = ExportFormat("VIA", ".json", _fits, _read)
