"""Reads Cityscapes-DVPS and SemKITTI-DVPS: clips with depth."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.clips import as_clip
from zoo.data.readers.layout.finding import entries, subfolders
from zoo.data.readers.panoptic import encodings
from zoo.data.readers.panoptic.layout import Layout, by_stem
from zoo.data.records import SEGMENT_KEYS, Maps, Record
from zoo.data.sources.descriptions import KNOWN, LabelDescription

FILE_STEM = re.compile(
    r"(?P<clip>\d+)_(?P<frame>\d+)_(?:.*_)?"
    r"(?P<kind>leftImg8bit|gtFine_(?:instanceTrainIds|class|instance)|depth)(?:_[\d.]+)?"
)


class Dvps(Layout):
    """Reads `<split>/<clip>_<frame>_<kind>.png`, with the labels in one file or in two."""

    name = "DVPS"
    parts = ("train", "val")

    def splits(self) -> list[str]:
        return [folder.name for folder in subfolders(self.root) if self._label_kinds(folder)]

    def default_description(self) -> Mapping[str, Any]:
        is_kitti = "gtFine_class" in self._label_kinds(self.root / self.splits()[0])
        return KNOWN["semkitti_dvps" if is_kitti else "cityscapes_dvps"]

    def records(self, split: str, description: LabelDescription) -> list[Record]:
        folder = self.root / split
        clips: dict[str, dict[str, dict[str, Path]]] = {}
        for stem, path in by_stem(entries(folder)).items():
            if name := FILE_STEM.fullmatch(stem):
                frames = clips.setdefault(name["clip"], {})
                frames.setdefault(name["frame"], {})[name["kind"]] = path
        records = []
        for clip, frames in clips.items():
            own = {n: _record(folder / f"{clip}_{n}", f, description) for n, f in frames.items()}
            records += as_clip(folder / clip, own)
        return records

    def _label_kinds(self, folder: Path) -> set[str]:
        names = filter(None, (FILE_STEM.fullmatch(path.stem) for path in entries(folder)[:20]))
        return {name["kind"] for name in names if name["kind"].startswith("gtFine")}


def _record(start: Path, files: dict[str, Path], description: LabelDescription) -> Record:
    def file(kind: str) -> Path:
        return files.get(kind, Path(f"{start}_{kind}.png"))

    if files.keys() & {"gtFine_class", "gtFine_instance"}:
        labels = file("gtFine_class")
        read = functools.partial(encodings.read_two_files, labels, file("gtFine_instance"))
    else:
        labels = file("gtFine_instanceTrainIds")
        read = functools.partial(_read_cityscapes, labels, description)
    maps = [Maps(labels, SEGMENT_KEYS, read)]
    if depth := files.get("depth"):
        maps.append(encodings.depth_maps(depth, description.depth_scale))
    name, others = f"{start.parent.name}_{start.name}", (file("gtFine_instance"),)
    return Record(name, file("leftImg8bit"), maps=tuple(maps), other_files=others)


def _read_cityscapes(path: Path, description: LabelDescription) -> encodings.Segments:
    """Reads a label file. Cityscapes-DVPS counts objects from 0, and its crowds are void."""
    labels, instances = encodings.read_ids_or_step(path, description.divisor)
    is_that_set = list(description.class_names) == list(KNOWN["cityscapes_dvps"]["class_names"])
    return labels, instances + (np.isin(labels, description.things) & is_that_set)
