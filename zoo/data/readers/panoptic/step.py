"""KITTI-STEP and MOTChallenge-STEP."""

import functools
from collections.abc import Mapping
from typing import Any

from zoo.data.clips import as_clip
from zoo.data.readers.finding import subfolders
from zoo.data.readers.panoptic.encodings import read_step
from zoo.data.readers.panoptic.layout import Layout, paired_files
from zoo.data.records import SEGMENT_KEYS, Maps, Record
from zoo.data.sources.descriptions import KNOWN, LabelDescription


class Step(Layout):
    """`images/<split>/<clip>/<frame>.png`, and `panoptic_maps` likewise."""

    name = "STEP"
    parts = ("images", "panoptic_maps")

    def splits(self) -> list[str]:
        images, labels = (self.root / part for part in self.parts)
        return [each.name for each in subfolders(labels) if images.is_dir()]

    def usual_description(self) -> Mapping[str, Any]:
        is_mot = "motchallenge" in self.root.resolve().name.lower()
        return KNOWN["motchallenge_step" if is_mot else "kitti_step"]

    def records(self, split: str, meaning: LabelDescription) -> list[Record]:
        images, labels = (self.root / part / split for part in self.parts)
        records = []
        for clip in sorted({each.name for each in subfolders(images) + subfolders(labels)}):
            frames = {}
            for frame, (image, file) in paired_files(images / clip, labels / clip).items():
                maps = Maps(file, SEGMENT_KEYS, functools.partial(read_step, file))
                frames[frame] = Record(f"{split}_{clip}_{frame}", image, maps=(maps,))
            records += as_clip(images / clip, frames)
        return records
