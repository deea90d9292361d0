"""Reads Label Studio's JSON: a list of tasks, with coordinates in per cent."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import rle
from zoo.data.readers import json_files
from zoo.data.readers.exports.base import AnnotatedImage, ExportedFile, ExportFormat
from zoo.data.readers.objects import shapes
from zoo.data.readers.objects.shapes import Shape, Size
from zoo.errors import UserError, counted

_SHAPES = ("rectangle", "polygon", "ellipse", "brush")


class _Result(json_files.Document):
    id: str | None = None
    type: str
    value: dict[str, Any] = {}
    original_width: int | None = None
    original_height: int | None = None

    @property
    def kind(self) -> str:
        return self.type.removesuffix("labels")


class _Annotation(json_files.Document):
    result: list[_Result] = []
    was_cancelled: bool = False


class _Task(json_files.Document):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def _read(path: Path) -> ExportedFile:
    images, repeated = [], 0
    for number, task in enumerate(json_files.read_as(path, list[_Task]), 1):
        done = [annotation for annotation in task.annotations if not annotation.was_cancelled]
        if not done:
            continue
        repeated += len(done) > 1
        texts = (value for value in task.data.values() if isinstance(value, str))
        name = str(task.data.get("image") or next(texts, f"the image of task {number}"))
        try:
            images.append(_labelled(name, done[-1].result))
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise UserError(
                f"{path} has a region of {name} that is incomplete ({error!r}). Export it again."
            ) from None
    note = f"{path} has {counted(repeated, 'task')} annotated several times. The last one counts."
    return ExportedFile(images, notes=[note] * bool(repeated))


def _labelled(name: str, results: list[_Result]) -> AnnotatedImage:
    # A region may get its class from a second result with the same id.
    labels = {result.id: result.value["labels"] for result in results if result.type == "labels"}
    regions, size = [], None
    for number, result in enumerate(results, 1):
        if result.kind in _SHAPES:
            size = int(result.original_height or ""), int(result.original_width or "")
            names = result.value.get(f"{result.kind}labels") or labels.get(result.id) or [""]
            regions.append(_shape(f"{name}, region {number}", names[0].strip(), result, size))
    others = [f"a {result.type}" for result in results if result.kind not in (*_SHAPES, "")]
    return AnnotatedImage(name, regions, size, left_out=others)


def _shape(entry: str, label: str, result: _Result, size: Size) -> Shape:
    value, scale = result.value, np.array(size[::-1]) / 100
    if result.kind == "brush":
        return Shape(entry, label, mask=functools.partial(_brush, bytes(value["rle"])))
    if result.kind == "polygon":
        return Shape(entry, label, outlines=[np.array(value["points"], float) * scale])
    start, degrees = np.array([value["x"], value["y"]], float) * scale, value.get("rotation") or 0
    if result.kind == "ellipse":
        radii = np.array([value["radiusX"], value["radiusY"]], float) * scale
        return Shape(
            entry, label, outlines=[shapes.ellipse(start.tolist(), radii.tolist(), degrees)]
        )
    end = start + np.array([value["width"], value["height"]], float) * scale
    return Shape.of_box(entry, label, [*start.round(6), *end.round(6)], degrees, start.tolist())


def _brush(code: bytes, size: Size) -> rle.Rle:
    """Decodes a brush: a bit stream of runs over an RGBA picture, whose alpha is the mask."""
    bits, place = "".join(f"{byte:08b}" for byte in code), 0

    def take(count: int) -> int:
        nonlocal place
        place += count
        return int(bits[place - count : place], 2)  # Raises a `ValueError` at the stream's end.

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
