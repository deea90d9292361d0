"""Reads CVAT's own XML, "CVAT for images 1.1"."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from zoo import limits
from zoo.data import rle
from zoo.data.readers.exports.base import AnnotatedImage, ExportedFile, ExportFormat
from zoo.data.readers.json_files import begins_with
from zoo.data.readers.objects import shapes
from zoo.data.readers.objects.shapes import Shape, Size
from zoo.data.readers.objects.voc_objects import parse_xml
from zoo.errors import UserError

_SHAPES = ("box", "polygon", "ellipse", "mask")


def _read(path: Path) -> ExportedFile:
    root, images = parse(path), []
    for image in root.findall("image"):
        with explaining(path, image):
            images.append(annotated(image))
    return ExportedFile(images, class_names(root, images))


def parse(path: Path) -> Element:
    """Parses an export, and refuses one of a video."""
    root = parse_xml(path, limits.TEXT_BYTES)
    if root.find("track") is not None:
        raise UserError(f"{path} is CVAT for video. Export it as CVAT for images, or as COCO.")
    return root


@contextlib.contextmanager
def explaining(path: Path, image: Element) -> Iterator[None]:
    """Words an error in the block as a fault of that image's entry."""
    try:
        yield
    except UserError:
        raise
    except (KeyError, ValueError, OverflowError) as error:
        raise UserError(
            f"{path} has a missing or malformed value for the image {image.get('name', '')!r} "
            f"({error}). Export it again."
        ) from None


def annotated(image: Element, also_read: Sequence[str] = ()) -> AnnotatedImage:
    """Reads an image's shapes. Other tags count as left out, apart from those in `also_read`."""
    name, size = image.get("name", ""), (int(image.attrib["height"]), int(image.attrib["width"]))
    drawn = [
        _stacked(_shape(child, f"{name}, {child.tag} {number}"), child)
        for number, child in enumerate(image, 1)
        if child.tag in _SHAPES
    ]
    others = [f"a {child.tag}" for child in image if child.tag not in (*_SHAPES, *also_read)]
    return AnnotatedImage(name, drawn, size, image.get("subset"), others)


def class_names(root: Element, images: Sequence[AnnotatedImage]) -> list[str]:
    """Returns the classes that occur, in the order in which the project lists them."""
    used = {shape.label for image in images for shape in image.shapes if shape.is_object}
    listed = ((tag.text or "").strip() for tag in root.findall("meta//labels/label/name"))
    return sorted(used, key=[*listed, *sorted(used)].index)


def _stacked(shape: Shape, element: Element) -> Shape:
    """Adds a shape's group and layer. The group 0 is none."""
    group, layer = (int(element.get(key) or 0) for key in ("group_id", "z_order"))
    return dataclasses.replace(shape, group=group or None, layer=layer)


def _shape(element: Element, entry: str) -> Shape:
    def numbers(*keys: str) -> list[float]:
        return [float(element.attrib[key]) for key in keys]

    label, degrees = element.get("label", "").strip(), float(element.get("rotation", 0))
    if element.tag == "box":
        return Shape.of_box(entry, label, numbers("xtl", "ytl", "xbr", "ybr"), degrees)
    if element.tag == "mask":
        runs = [int(run) for run in element.attrib["rle"].split(",")]
        window = [int(value) for value in numbers("top", "left", "height", "width")]
        return Shape(entry, label, mask=functools.partial(_mask, runs, window))
    if element.tag == "ellipse":
        outline = shapes.ellipse(numbers("cx", "cy"), numbers("rx", "ry"), degrees)
    else:
        outline = np.array(re.split("[,;]", element.attrib["points"]), float).reshape(-1, 2)
        if len(outline) < 3:
            raise ValueError("a polygon has fewer than 3 points")
    return Shape(entry, label, outlines=[outline])


def _mask(runs: list[int], box: list[int], size: Size) -> rle.Rle:
    """Decodes runs that go along the rows of the mask's `box`, background first."""
    top, left, height, width = box
    is_inside = min(box) >= 0 and top + height <= size[0] + 1 and left + width <= size[1] + 1
    if not (is_inside and min(runs) >= 0 and sum(runs) == height * width):
        raise ValueError("its runs do not fill a box within the image")
    window = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
    return rle.place(window[: size[0] - top, : size[1] - left], top, left, size)


FORMAT = ExportFormat("CVAT XML", ".xml", lambda path: begins_with(path, r"<annotations\b"), _read)
