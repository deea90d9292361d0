"""Reads Label Studio's JSON: a list of tasks, with coordinates in per cent."""

import base64
import collections
import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import rle
from zoo.data.readers import json_files
from zoo.data.readers.exports.base import AnnotatedImage, ExportedFile, ExportFormat
from zoo.data.readers.images.decoder import HeldPicture, open_picture
from zoo.data.readers.objects import shapes
from zoo.data.readers.objects.shapes import Shape, Size
from zoo.errors import UserError, counted, first_few

_SHAPES = ("rectangle", "polygon", "ellipse", "brush", "magicwand", "bitmask")


class _Result(json_files.Document):
    id: str | None = None
    type: str
    value: dict[str, Any] = {}
    original_width: int | None = None
    original_height: int | None = None

    @property
    def kind(self) -> str:
        return self.type.removesuffix("labels")

    @property
    def labels(self) -> list[str]:
        lists = (value for key, value in self.value.items() if key.endswith("labels"))
        return [str(name).strip() for names in lists for name in names or ()]

    @property
    def geometry(self) -> dict[str, Any]:
        return {key: value for key, value in self.value.items() if not key.endswith("labels")}


class _Annotation(json_files.Document):
    result: list[_Result] = []
    was_cancelled: bool = False


class _Task(json_files.Document):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def _read(path: Path) -> ExportedFile:
    images, repeated, unlabelled = [], 0, []
    for number, task in enumerate(json_files.read_as(path, list[_Task]), 1):
        texts = (value for value in task.data.values() if isinstance(value, str))
        name = str(task.data.get("image") or next(texts, f"the image of task {number}"))
        done = [annotation for annotation in task.annotations if not annotation.was_cancelled]
        if not done:
            unlabelled.append(name)
            continue
        repeated += len(done) > 1
        try:
            images.append(_labelled(name, done[-1].result))
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise UserError(
                f"{path} has a region of {name} that is incomplete ({error!r}). Export it again."
            ) from None
    notes = []
    if repeated:
        tasks = counted(repeated, "task")
        notes.append(f"{path} has {tasks} annotated several times. The last one counts.")
    if unlabelled:
        tasks = counted(len(unlabelled), "task")
        notes.append(f"Leaving out {tasks} with no annotation in {path}: {first_few(unlabelled)}.")
    return ExportedFile(images, notes=notes)


def _labelled(name: str, results: list[_Result]) -> AnnotatedImage:
    # A region has a result for the tool that drew it, and may have another for its class.
    by_id = collections.defaultdict(list)
    for number, result in enumerate(results, 1):
        by_id[result.id or number].append(result)
    regions, left_out, size = [], [], None
    for number, result in enumerate(results, 1):
        siblings = by_id[result.id or number]
        drawn = next((other for other in siblings if other.kind in _SHAPES), None)
        if result.kind not in _SHAPES:
            gives_class = result.type == "labels" and len(siblings) > 1
            left_out += [] if gives_class else [f"a {result.type}"]
        elif drawn is result or (drawn and drawn.geometry != result.geometry):
            size = int(result.original_height or ""), int(result.original_width or "")
            label, *more = result.labels or [n for other in siblings for n in other.labels] or [""]
            shape = _shape(f"{name}, region {number}", label, result, size)
            regions.append(dataclasses.replace(shape, layer=0))
            left_out += [f"a second class ({other})" for other in more]
    return AnnotatedImage(name, regions, size, left_out=left_out)


def _shape(entry: str, label: str, result: _Result, size: Size) -> Shape:
    value, scale = result.value, np.array(size[::-1], float) / 100
    if result.kind == "bitmask":
        return Shape(entry, label, mask=functools.partial(_bitmask, str(value["imageDataURL"])))
    if result.kind in ("brush", "magicwand"):
        return Shape(entry, label, mask=functools.partial(_brush, bytes(list(value["rle"]))))
    if result.kind == "polygon":
        if len(points := np.array(value["points"], float).reshape(-1, 2)) < 3:
            raise ValueError("a polygon has fewer than 3 points")
        return Shape(entry, label, outlines=[points * scale])
    start = np.array([value["x"], value["y"]], float) * scale
    degrees = float(value.get("rotation") or 0)
    if result.kind == "ellipse":
        radii = np.array([value["radiusX"], value["radiusY"]], float) * scale
        return Shape(
            entry, label, outlines=[shapes.ellipse(start.tolist(), radii.tolist(), degrees)]
        )
    end = start + np.array([value["width"], value["height"]], float) * scale
    return Shape.of_box(entry, label, [*start.round(6), *end.round(6)], degrees, start.tolist())


def _bitmask(url: str, size: Size) -> rle.Rle:
    """Decodes the data URL of a PNG that is black on a transparent background."""
    content = base64.b64decode(url.rpartition(",")[2])
    with open_picture(HeldPicture(content, "its picture")) as picture:
        if picture.size != size[::-1]:
            raise UserError("it is not of its image's size")
        levels = picture.convert("LA").getchannel("A" if picture.has_transparency_data else "L")
    return rle.encode(np.asarray(levels) > 127)


def _brush(code: bytes, size: Size) -> rle.Rle:
    """Decodes a brush: a bit stream of runs over an RGBA picture, whose alpha is the mask."""
    bits, place = "".join(f"{byte:08b}" for byte in code), 0

    def take(count: int) -> int:
        nonlocal place
        if (place := place + count) > len(bits):
            raise ValueError("its runs end before the image does")
        return int(bits[place - count : place], 2)

    total, width = take(32), take(5) + 1
    length_widths = [take(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1]:
        raise ValueError("it is not of its image's size")
    values, done = np.zeros(total, bool), 0
    while done < total:
        is_run = take(1)
        end = min(done + 1 + take(length_widths[take(2)]), total)
        values[done:end] = (
            take(width) > 127 if is_run else [take(width) > 127 for _ in range(done, end)]
        )
        done = end
    return rle.encode(values[3::4].reshape(size))


def _fits(path: Path) -> bool:
    return json_files.begins_with(path, r"\A\s*\[", '"annotations"', '"result"', '"value"')


FORMAT = ExportFormat("Label Studio", ".json", _fits, _read)
