"""Reads COCO's panoptic format: a PNG of segment ids for each image, and one JSON file."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.readers.json_files import read_as
from zoo.data.readers.layout.finding import entries, spellings, subfolders
from zoo.data.readers.objects.coco_json import (
    ImageEntry,
    Panoptic,
    PanopticCategory,
    image_folder,
    refuse_repeats,
)
from zoo.data.readers.panoptic.encodings import Segments, read_colors
from zoo.data.readers.panoptic.layout import Layout
from zoo.data.records import SEGMENT_KEYS, Maps, Record
from zoo.data.sources.descriptions import LabelDescription
from zoo.errors import UserError, first_few

_PREFIX = "panoptic_"


class CocoPanoptic(Layout):
    """Reads `annotations/panoptic_<split>.json`, its folder of PNGs, and the split's images."""

    name = "COCO panoptic"
    parts = ("annotations", "images", "train2017", "val2017")

    def splits(self) -> list[str]:
        return list(self._files)

    def default_description(self) -> Mapping[str, Any]:
        return {
            "class_names": [category.name for category in self._categories],
            "things": [
                label for label, category in enumerate(self._categories) if category.isthing
            ],
            "ignore_label": max(255, len(self._categories)),
        }

    def documents(self) -> list[Path]:
        return list(self._files.values())

    def category_ids(self) -> list[int]:
        return [category.id for category in self._categories]

    def records(self, split: str, description: LabelDescription) -> list[Record]:
        path = self._files[split]
        content = read_as(path, Panoptic)
        listed = [(category.id, category.name) for category in _in_order(content, path)]
        if listed != [(category.id, category.name) for category in self._categories]:
            raise UserError(
                f"The splits in {self.root} differ in categories. Export them together."
            )
        if len(description.class_names) != len(listed):
            raise UserError(
                f"{path} has {len(listed)} categories, and there are "
                f"{len(description.class_names)} class names. Name them all in the order of their "
                "ids, or none."
            )
        own = self.root / split, self.root / "images" / split
        likely = [*own, *subfolders(self.root), self.root]
        folder = image_folder(
            [candidate for candidate in likely if candidate != path.with_suffix("")],
            (image.path for image in content.images),
        )
        labels = {category_id: label for label, category_id in enumerate(self.category_ids())}
        return segment_records(
            content, path, labels, description, lambda image: folder / image.path
        )

    @functools.cached_property
    def _files(self) -> dict[str, Path]:
        # COCO's archive holds the folders as further archives, so there a file is enough.
        beside = [path for path in entries(self.root) if path.with_suffix("").is_dir()]
        candidates = entries(self.root / "annotations") + beside * (self.root.name != "annotations")
        return {
            path.stem.removeprefix(_PREFIX): path
            for path in candidates
            if path.name.startswith(_PREFIX) and path.suffix == ".json"
        }

    @functools.cached_property
    def _categories(self) -> list[PanopticCategory]:
        path = self._files[[*spellings("val", self._files), *self._files][0]]  # The smallest.
        return _in_order(read_as(path, Panoptic), path)


def segment_records(
    content: Panoptic,
    path: Path,
    labels: Mapping[int, int],
    description: LabelDescription,
    file_of: Callable[[ImageEntry], Path],
) -> list[Record]:
    """Returns the records of the file `path`. `labels` gives the class of each category id."""
    refuse_repeats([entry.id for entry in content.images], "image", path)
    refuse_repeats([entry.image_id for entry in content.annotations], "annotated image", path)
    annotations = {str(entry.image_id): entry for entry in content.annotations}
    if odd := annotations.keys() ^ {str(entry.id) for entry in content.images}:
        raise UserError(
            f"In {path}, the image ids {first_few(sorted(odd))} lack either their image "
            "or their annotation. Add what is missing, or remove them."
        )
    if not (folder := path.with_suffix("")).is_dir():
        raise UserError(f"The folder {folder} with the PNGs of {path.name} is missing. Unpack it.")

    records = []
    for image in content.images:
        annotation, where = annotations[str(image.id)], f"{path}, image {image.id}"
        refuse_repeats([info.id for info in annotation.segments_info], "segment", where)
        segments, errors = {0: (description.ignore_label, 0)}, []
        numbers = itertools.count(1)
        for segment in annotation.segments_info:
            if (label := labels.get(segment.category_id)) is None:
                errors.append(
                    f"{where}, segment {segment.id} has the unknown category_id "
                    f"{segment.category_id}. Add the category, or correct the entry."
                )
                continue
            is_instance = label in description.things and not segment.iscrowd
            segments[segment.id] = label, next(numbers) if is_instance else 0
        file = folder / annotation.file_name.replace("\\", "/")
        maps = Maps(file, SEGMENT_KEYS, functools.partial(_read, file, segments, where))
        records.append(
            Record(image.name, file_of(image), id=image.id, errors=tuple(errors), maps=(maps,))
        )
    return records


def _in_order(content: Panoptic, path: Path) -> list[PanopticCategory]:
    refuse_repeats([category.id for category in content.categories], "category", path)
    return sorted(content.categories, key=lambda category: category.id)


def _read(path: Path, segments: Mapping[int, Sequence[int]], where: str) -> Segments:
    pixels = (colors := read_colors(path)).ravel()
    starts = np.concatenate([[0], np.flatnonzero(pixels[1:] != pixels[:-1]) + 1])  # Of runs.
    ids, known = pixels[starts], np.array(sorted(segments))
    rows = np.minimum(np.searchsorted(known, ids), len(known) - 1)
    if (strays := np.unique(ids[known[rows] != ids])).size:
        raise UserError(
            f"{path} has the segment id {first_few(map(str, strays))}, which is absent from "
            f"{where}. Add it to segments_info, or paint it black."
        )
    by_run = np.array([segments[key] for key in known], np.int32)[rows].T
    lengths = np.diff(starts, append=pixels.size)
    labels, instances = (np.repeat(values, lengths).reshape(colors.shape) for values in by_run)
    return labels, instances
