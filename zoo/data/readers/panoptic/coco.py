"""COCO's panoptic format: a PNG of segment ids for each image, and a JSON file about them."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.readers.json_files import read_document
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
    """`annotations/panoptic_<split>.json`, a folder of that name, and the images in `<split>`."""

    name = "COCO panoptic"
    parts = ("annotations", "images", "train2017", "val2017")

    def splits(self) -> list[str]:
        return list(self._files)

    def usual_description(self) -> Mapping[str, Any]:
        return {
            "class_names": [each.name for each in self._categories],
            "things": [label for label, each in enumerate(self._categories) if each.isthing],
            "ignore_label": max(255, len(self._categories)),
        }

    def documents(self) -> list[Path]:
        return list(self._files.values())

    def category_ids(self) -> list[int]:
        return [each.id for each in self._categories]

    def records(self, split: str, meaning: LabelDescription) -> list[Record]:
        path = self._files[split]
        content = read_document(path, Panoptic)
        listed = [(each.id, each.name) for each in _in_order(content, path)]
        if listed != [(each.id, each.name) for each in self._categories]:
            raise UserError(
                f"The splits in {self.root} differ in categories. Export them together."
            )
        if len(meaning.class_names) != len(listed):
            raise UserError(
                f"{path} has {len(listed)} categories, and there are {len(meaning.class_names)} "
                "class names. Name them all in the order of their ids, or none."
            )
        likely = [
            self.root / split,
            self.root / "images" / split,
            *subfolders(self.root),
            self.root,
        ]
        folder = image_folder(
            [each for each in likely if each != path.with_suffix("")],
            (each.path for each in content.images),
        )
        labels = {category_id: label for label, category_id in enumerate(self.category_ids())}
        return segment_records(content, path, labels, meaning, lambda image: folder / image.path)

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
        return _in_order(read_document(path, Panoptic), path)


def segment_records(
    content: Panoptic,
    path: Path,
    labels: Mapping[int, int],
    meaning: LabelDescription,
    file_of: Callable[[ImageEntry], Path],
) -> list[Record]:
    """The records of the file `path`. `labels` gives the class of each category id."""
    refuse_repeats([each.id for each in content.images], "image", path)
    refuse_repeats([each.image_id for each in content.annotations], "annotated image", path)
    annotations = {str(each.image_id): each for each in content.annotations}
    if odd := annotations.keys() ^ {str(each.id) for each in content.images}:
        raise UserError(
            f"In {path}, the image ids {first_few(sorted(odd))} lack either their image "
            "or their annotation. Add what is missing, or remove them."
        )
    if not (folder := path.with_suffix("")).is_dir():
        raise UserError(f"The folder {folder} with the PNGs of {path.name} is missing. Unpack it.")

    records = []
    for image in content.images:
        annotation, place = annotations[str(image.id)], f"{path}, image {image.id}"
        refuse_repeats([each.id for each in annotation.segments_info], "segment", place)
        segments, errors = {0: (meaning.ignore_label, 0)}, []
        numbers = itertools.count(1)
        for each in annotation.segments_info:
            if (label := labels.get(each.category_id)) is None:
                errors.append(
                    f"{place}, segment {each.id} has the unknown category_id {each.category_id}. "
                    "Add the category, or correct the entry."
                )
                continue
            is_instance = label in meaning.things and not each.iscrowd
            segments[each.id] = label, next(numbers) if is_instance else 0
        file = folder / annotation.file_name.replace("\\", "/")
        maps = Maps(file, SEGMENT_KEYS, functools.partial(_read, file, segments, place))
        records.append(
            Record(image.name, file_of(image), id=image.id, errors=tuple(errors), maps=(maps,))
        )
    return records


def _in_order(content: Panoptic, path: Path) -> list[PanopticCategory]:
    refuse_repeats([each.id for each in content.categories], "category", path)
    return sorted(content.categories, key=lambda each: each.id)


def _read(path: Path, segments: Mapping[int, Sequence[int]], place: str) -> Segments:
    pixels = (colors := read_colors(path)).ravel()
    starts = np.concatenate([[0], np.flatnonzero(pixels[1:] != pixels[:-1]) + 1])  # Of runs.
    ids, known = pixels[starts], np.array(sorted(segments))
    rows = np.minimum(np.searchsorted(known, ids), len(known) - 1)
    if (strays := np.unique(ids[known[rows] != ids])).size:
        raise UserError(
            f"{path} has the segment id {first_few(map(str, strays))}, which is absent from "
            f"{place}. Add it to segments_info, or paint it black."
        )
    by_run = np.array([segments[each] for each in known], np.int32)[rows].T
    lengths = np.diff(starts, append=pixels.size)
    labels, instances = (np.repeat(each, lengths).reshape(colors.shape) for each in by_run)
    return labels, instances
