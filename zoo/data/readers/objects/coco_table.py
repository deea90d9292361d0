"""Converts a COCO instances file to a few arrays, which are small and quick to load."""

import collections
import functools
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo import console
from zoo.data import memo, rle
from zoo.data.objects import BACKGROUND_NAMES, Objects
from zoo.data.readers.json_files import read_as
from zoo.data.readers.objects.coco_annotations import AnnotationParser
from zoo.data.readers.objects.coco_json import (
    Annotation,
    Instances,
    compacted,
    refuse_repeats,
)
from zoo.errors import UserError, first_few

_log = logging.getLogger(__name__)

_LARGE_BYTES = 2**23
_COLUMNS = ("boxes", "classes", "is_crowd", "is_difficult", "areas")


class CocoTable:
    """Holds a COCO file as arrays. A large file's table is cached until the file changes.

    Attributes:
        categories: Ids by name, in the order of the ids.
        images: Each one's id, name, file, stated size and errors.
        rotated: How many boxes are rotated.
        about: What the parser's `begin` has returned.
    """

    def __init__(self, path: Path, parser: AnnotationParser) -> None:
        self._source, self._with_masks = str(path), parser.with_masks
        if path.is_file() and path.stat().st_size > _LARGE_BYTES:
            self._arrays = memo.cached_arrays(
                (str(path), repr(parser)),
                memo.fingerprint([path]),
                lambda: _tabulated(path, parser, is_large=True),
            )
        else:
            self._arrays = _tabulated(path, parser)
        metadata = json.loads(self._arrays.pop("facts").tobytes())
        self.categories: dict[str, int] = metadata["categories"]
        self.images: list[list[Any]] = metadata["images"]
        self.rotated: int = metadata["turned"]
        self._names: list[str] = metadata["names"]
        self._fields: list[str] = metadata["fields"]
        self.about = metadata["about"]

    def objects(self) -> Iterator[Objects]:
        """Yields the objects of each image."""
        ends, start = self._arrays["ends"].tolist(), 0
        for (_, _, _, size, _), end in zip(self.images, ends, strict=True):
            masks = functools.partial(_masks, self._arrays, start, end)
            yield Objects(
                self._source,
                self._names[start:end],
                **{name: self._arrays[name][start:end] for name in _COLUMNS},  # type: ignore[arg-type]
                size=size and tuple(size),
                masks=masks if self._with_masks else None,
                fields={name: self._arrays[name][start:end] for name in self._fields},
            )
            start = end


def _masks(arrays: memo.Arrays, start: int, end: int) -> list[rle.Rle]:
    text = arrays["mask_counts"].data
    return [
        {"size": [height, width], "counts": str(text[first:last], "ascii")}
        for height, width, first, last in arrays["masks"][start:end].tolist()
    ]


def _tabulated(path: Path, parser: AnnotationParser, is_large: bool = False) -> memo.Arrays:
    if is_large:
        _log.info("Reading %s, once: %d MB", path, path.stat().st_size / 1e6)
    with_masks = parser.with_masks or parser.needs_segmentation
    content = read_as(path, Instances, convert=functools.partial(compacted, with_masks=with_masks))
    if not content.images:
        raise UserError(f"{path} lists no images. Check the export.")
    categories, by_image = _categories(content, path), _by_image(content, path)
    labels = {category_id: label for label, category_id in enumerate(categories.values())}
    rotated = sum(entry.rotation % 180 != 0 for entry in content.annotations)
    rows = np.zeros((len(content.annotations), 12))
    about = parser.begin(content.categories, path)
    fields = {k: np.zeros((len(rows), *shape), np.float32) for k, shape in parser.shapes.items()}
    content.annotations.clear()  # So that each goes once it is in the table.

    names: list[str] = []
    images, ends, text = [], [], bytearray()
    for image in console.track(content.images, "Listing the images", len(content.images)):
        errors = []
        for name, annotation in by_image.pop(str(image.id)):
            try:
                _require_category(annotation, labels)
                box, mask, own = parser.parse(annotation, image)
            except ValueError as error:
                errors.append(f"{path}, {name} {error}")
                continue
            first = len(text)
            text += mask["counts"].encode()
            label, area = labels[annotation.category_id], annotation.area or np.nan
            flags = bool(annotation.iscrowd), bool(annotation.is_difficult)
            rows[len(names)] = (*box, label, *flags, area, *mask["size"], first, len(text))
            for key, value in own.items():
                fields[key][len(names)] = value
            names.append(name)
        ends.append(len(names))
        images.append([image.id, image.name, str(image.path), image.size, errors])

    metadata = {"categories": categories, "images": images, "turned": rotated, "names": names}
    metadata |= {"fields": list(fields), "about": about}
    return {
        **fields,
        "facts": np.frombuffer(json.dumps(metadata).encode(), np.uint8),
        "ends": np.array(ends),
        "boxes": rows[:, :4].copy(),
        "classes": rows[:, 4].astype(np.int32),
        "is_crowd": rows[:, 5].astype(bool),
        "is_difficult": rows[:, 6].astype(bool),
        "areas": rows[:, 7].copy(),
        "masks": rows[:, 8:].astype(np.int64),
        "mask_counts": np.frombuffer(text, np.uint8),
    }


def _require_category(entry: Annotation, labels: dict[int, int]) -> None:
    if entry.category_id not in labels:
        raise ValueError(
            f"has the unknown category_id {entry.category_id}. The file's categories are "
            f"{first_few(map(str, labels), 10)}. Add it, or correct the entry."
        )


def _categories(content: Instances, path: Path) -> dict[str, int]:
    """Returns the category ids by name, in the order of the ids."""
    refuse_repeats([category.id for category in content.categories], "category", path)
    used = {annotation.category_id for annotation in content.annotations}
    kept = []
    for category in sorted(content.categories, key=lambda category: category.id):
        others = [other.supercategory for other in content.categories if other is not category]
        is_no_class = set(others) == {category.name} or category.name.lower() in BACKGROUND_NAMES
        if category.id not in used and is_no_class:
            _log.info("%s: leaving out %r, which is no object's class.", path.name, category.name)
        else:
            kept.append(category)
    uses = collections.Counter(category.name for category in kept)
    return {
        category.name + f" ({category.id})" * (uses[category.name] > 1): category.id
        for category in kept
    }


def _by_image(content: Instances, path: Path) -> dict[str, list[tuple[str, Annotation]]]:
    """Returns each image's annotations, with their names for messages."""
    refuse_repeats([image.id for image in content.images], "image", path)
    by_image: dict[str, list[tuple[str, Annotation]]] = {str(i.id): [] for i in content.images}
    orphans = []
    for index, annotation in enumerate(content.annotations):
        name = f"annotations[{index}]" if annotation.id is None else f"annotation {annotation.id}"
        if str(annotation.image_id) in by_image:
            by_image[str(annotation.image_id)].append((name, annotation))
        else:
            orphans.append(f"{name} (image_id {annotation.image_id})")
    if orphans:
        raise UserError(
            f"{path} has annotations for images that it does not list: {first_few(orphans)}. "
            "Add the images, or remove the annotations."
        )
    return by_image
