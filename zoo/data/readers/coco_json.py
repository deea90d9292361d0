"""The contents of COCO's instances and panoptic files, validated."""

import collections
import json
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import Field

from zoo.data import rle
from zoo.errors import UserError, first_few
from zoo.files import read_text

# As written, since the official scorers tell 1 from "000001". Entries are joined by its text.
Id = Annotated[
    int | str, pydantic.BeforeValidator(lambda n: int(n) if type(n) is float and n % 1 == 0 else n)
]


class _Entry(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)


class Category(_Entry):
    id: Annotated[int, Field(ge=0, lt=2**31 - 1)]
    name: Annotated[str, Field(min_length=1)]
    supercategory: str | None = None


class ImageEntry(_Entry):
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


class Annotation(_Entry):
    id: Id | None = None
    image_id: Id
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: bool | None = None
    segmentation: Any = None


class Instances(_Entry):
    images: list[ImageEntry]
    annotations: list[Annotation]
    categories: list[Category]


class PanopticCategory(Category):
    isthing: bool


class SegmentInfo(_Entry):
    id: Annotated[int, Field(gt=0, lt=2**24)]
    category_id: int
    iscrowd: bool | None = None


class PanopticAnnotation(_Entry):
    image_id: Id
    file_name: str
    segments_info: list[SegmentInfo]


class Panoptic(_Entry):
    images: list[ImageEntry]
    annotations: list[PanopticAnnotation]
    categories: list[PanopticCategory]


Document = TypeVar("Document", Instances, Panoptic)


def read_document(path: Path, kind: type[Document]) -> Document:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(entry := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            raise ValueError(f"{max(keys, key=keys.count)!r} is set twice in one entry")
        return entry

    text = read_text(path)
    try:
        content = json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}. Correct or export it again.") from None
    try:
        return kind.model_validate(content)
    except pydantic.ValidationError as error:
        first, others = error.errors()[0], error.error_count() - 1
        if not first["loc"]:
            raise UserError(f"{path} must hold images, annotations and categories.") from None
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"])
        more = f" ({others} more problems follow)" if others else ""
        raise UserError(
            f"{path}, {place[1:]}: {first['msg'].lower()}{more}. Correct or export it again."
        ) from None


def refuse_repeats(ids: Iterable[int | str], kind: str, source: object) -> None:
    if repeated := [each for each, uses in collections.Counter(map(str, ids)).items() if uses > 1]:
        raise UserError(f"{source} uses the {kind} id {first_few(repeated)} twice. Renumber them.")


def image_folder(candidates: Sequence[Path], images: Sequence[ImageEntry]) -> Path:
    """The first of those that hold the most of the first few images."""
    return max(candidates, key=lambda each: sum((each / i.path).is_file() for i in images[:20]))


def mask_of(segmentation: Any, size: tuple[int, int] | None) -> rle.Rle:
    """Polygons or either kind of RLE, as ours. Raises a `ValueError` that words what is wrong."""
    if not segmentation:
        raise ValueError("it is absent; add it, or for boxes alone use a model such as FasterRCNN")
    try:
        if isinstance(segmentation, dict):
            return _from_rle(segmentation["counts"], *map(int, segmentation["size"]))
        if size is None:
            raise ValueError("polygons need their image's width and height")
        polygons = [[float(value) for value in outline] for outline in segmentation]
    except (KeyError, TypeError, OverflowError) as error:
        raise ValueError("expected a list of polygons, or an RLE's size and counts") from error
    if any(len(outline) % 2 for outline in polygons):
        raise ValueError("a polygon has an odd number of coordinates")
    if not all(abs(value) < 10 * max(size) for outline in polygons for value in outline):
        raise ValueError("a polygon lies far outside its image")
    return rle.from_polygons([outline for outline in polygons if len(outline) >= 6], size)


def _from_rle(counts: Any, height: int, width: int) -> rle.Rle:
    runs = _decompress(counts) if isinstance(counts, str) else [int(run) for run in counts]
    if min(*runs, height, width) < 0 or not 0 < sum(runs) == height * width < 2**32:
        raise ValueError(f"its runs do not add up to {width}x{height} pixels")
    return rle.from_runs(runs, (height, width))


def _decompress(text: str) -> list[int]:
    """COCO writes each run as five bits to a character, and from the fourth as a difference."""
    runs: list[int] = []
    value = bits = 0
    for code in (ord(character) - 48 for character in text):
        value, bits = value | (code & 0x1F) << bits, bits + 5
        if not code & 0x20:
            value -= 1 << bits if code & 0x10 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs
