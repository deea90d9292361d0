"""Validates the contents of COCO's instances and panoptic files."""

import collections
import contextlib
import itertools
import math
import os
from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import pydantic
from pydantic import Field

from zoo import limits
from zoo.data import rle
from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.json_files import Document
from zoo.data.readers.layout.finding import entries
from zoo.data.readers.layout.pairing import without_suffix
from zoo.data.readers.layout.patterns import plain_name
from zoo.errors import UserError, first_few

# As written, since the official scorers tell 1 from "000001". Entries are joined by its text.
Id = Annotated[
    int | str, pydantic.BeforeValidator(lambda n: int(n) if type(n) is float and n % 1 == 0 else n)
]
_Box = tuple[float, float, float, float]


class Category(Document):
    id: Annotated[int, Field(ge=0, lt=2**31 - 1)]
    name: Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
    supercategory: str | None = None
    keypoints: Any = None
    skeleton: Any = None


class ImageEntry(Document):
    id: Id
    file_name: str
    height: pydantic.NonNegativeInt | None = None
    width: pydantic.NonNegativeInt | None = None

    @property
    def size(self) -> tuple[int, int] | None:
        return (self.height, self.width) if self.height and self.width else None

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self.file_name.replace("\\", "/"))

    @property
    def name(self) -> str:
        return str(self.path).rpartition(".")[0] or self.file_name


@pydantic.dataclasses.dataclass(slots=True, kw_only=True, config=Document.model_config)
class Annotation:
    id: Id | None = None
    image_id: Id
    category_id: int
    bbox: Annotated[_Box | None, pydantic.BeforeValidator(lambda box: box or None)] = None
    area: float | None = None
    iscrowd: bool | None = None
    is_difficult: bool | None = None  # VOC's mark, as `zoo label` keeps it.
    segmentation: Any = None
    keypoints: Any = None
    attributes: Any = None  # CVAT's.

    @property
    def rotation(self) -> float:
        """The box's rotation about its centre, in degrees clockwise."""
        angle = self.attributes.get("rotation") if isinstance(self.attributes, dict) else None
        return angle if isinstance(angle, int | float) else 0


def compacted(entry: dict[str, Any], *, with_masks: bool) -> Any:
    """Shrinks an annotation as soon as it is parsed: as plain JSON, COCO's take gigabytes.

    Any other entry, and one that is at fault, stays for the whole document's validation.
    """
    if "image_id" not in entry:
        return entry
    with contextlib.suppress(TypeError, KeyError, OverflowError):
        if entry.get("bbox") and not with_masks:
            entry["segmentation"] = None
        elif isinstance(entry["segmentation"], list):
            entry["segmentation"] = tuple(array("d", outline) for outline in entry["segmentation"])
    with contextlib.suppress(pydantic.ValidationError):
        return Annotation(**entry)
    return entry


class Instances(Document):
    images: list[ImageEntry]
    annotations: list[Annotation]
    categories: list[Category]


class PanopticCategory(Category):
    isthing: bool


class SegmentInfo(Document):
    id: Annotated[int, Field(gt=0, lt=2**24)]
    category_id: int
    iscrowd: bool | None = None


class PanopticAnnotation(Document):
    image_id: Id
    file_name: str
    segments_info: list[SegmentInfo]


class Panoptic(Document):
    images: list[ImageEntry]
    annotations: list[PanopticAnnotation]
    categories: list[PanopticCategory]


def refuse_repeats(ids: Iterable[int | str], kind: str, source: object) -> None:
    uses = collections.Counter(map(str, ids))
    if repeated := [value for value, count in uses.items() if count > 1]:
        raise UserError(f"{source} uses the {kind} id {first_few(repeated)} twice. Renumber them.")


def image_folder(candidates: Sequence[Path], images: Iterable[PurePosixPath]) -> Path:
    """Returns the first candidate that holds the most of the first few images."""
    first = list(itertools.islice(images, 20))

    def found_in(folder: Path) -> tuple[int, int]:
        whole = [os.path.isfile(folder / name) for name in first]  # noqa: PTH113
        if all(whole):
            return len(whole), len(whole)
        present = {plain_name(path.stem) for path in entries(folder) if is_image(path)}
        return sum(whole), sum(without_suffix(plain_name(e.name)) in present for e in first)

    return max(candidates, key=found_in)


def mask_of(segmentation: Any, size: tuple[int, int] | None) -> rle.Rle:
    """Converts polygons or either kind of RLE to our RLE, or raises a `ValueError`."""
    if not segmentation:
        raise ValueError("it is absent; add it, or for boxes alone use a model such as FasterRCNN")
    try:
        if isinstance(segmentation, dict):
            return _from_rle(segmentation["counts"], *map(int, segmentation["size"]))
        if size is None:
            raise ValueError("polygons need their image's width and height")
        if size[0] * size[1] > limits.PIXELS:
            raise ValueError("its image's stated size is too large")
        outlines = segmentation if isinstance(segmentation[0], list | array) else [segmentation]
        polygons = [e.tolist() if isinstance(e, array) else [*map(float, e)] for e in outlines]
    except (KeyError, TypeError, OverflowError) as error:
        raise ValueError("expected a list of polygons, or an RLE's size and counts") from error
    if any(len(outline) % 2 for outline in polygons):
        raise ValueError("a polygon has an odd number of coordinates")
    limit = 10 * max(size)
    if not all(math.isfinite(sum(e)) and -limit < min(e) <= max(e) < limit for e in polygons if e):
        raise ValueError("a polygon lies far outside its image")
    return rle.from_polygons([outline for outline in polygons if len(outline) >= 6], size)


def _from_rle(counts: Any, height: int, width: int) -> rle.Rle:
    runs = rle.runs(counts).tolist() if isinstance(counts, str) else [int(run) for run in counts]
    if min(height, width, *runs) < 0 or not 0 < sum(runs) == height * width <= limits.PIXELS:
        raise ValueError(f"its runs do not add up to {width}x{height} pixels")
    return rle.from_runs(runs, (height, width))
