"""Reads KITTI-STEP and MOTChallenge-STEP."""

import functools
from collections.abc import Mapping
from typing import Any

from zoo.data.clips import as_clip
from zoo.data.readers.layout.finding import subfolders
from zoo.data.readers.panoptic.encodings import read_step
from zoo.data.readers.panoptic.layout import Layout, paired_files
from zoo.data.records import SEGMENT_KEYS, Maps, Record
from zoo.data.sources.descriptions import KNOWN, LabelDescription

_MOT_VAL = "0002"


class Step(Layout):
    """Reads `images/<split>/<clip>/<frame>.png`, and `panoptic_maps` alike."""

    name = "STEP"
    parts = ("images", "panoptic_maps")

    def splits(self) -> list[str]:
        images, labels = (self.root / part for part in self.parts)
        names = [folder.name for folder in subfolders(labels) if images.is_dir()]
        return names + ["val"] * self._holds_val_in_train

    def default_description(self) -> Mapping[str, Any]:
        return KNOWN["motchallenge_step" if self._is_motchallenge else "kitti_step"]

    @property
    def _is_motchallenge(self) -> bool:
        return "motchallenge" in self.root.resolve().name.lower()

    @property
    def _holds_val_in_train(self) -> bool:
        """Whether the validation clip lies in `train`, as MOTChallenge-STEP's 0002 does."""
        labels = self.root / self.parts[1]
        clips = [folder.name for folder in subfolders(labels / "train")]
        has_both = _MOT_VAL in clips and len(clips) > 1
        return self._is_motchallenge and has_both and not (labels / "val").is_dir()

    def records(self, split: str, description: LabelDescription) -> list[Record]:
        is_shared = self._holds_val_in_train and split in ("train", "val")
        images, labels = (self.root / p / ("train" if is_shared else split) for p in self.parts)
        clips = sorted({folder.name for folder in subfolders(images) + subfolders(labels)})
        records = []
        for clip in (c for c in clips if not is_shared or (c == _MOT_VAL) == (split == "val")):
            frames = {}
            for frame, (image, file) in paired_files(images / clip, labels / clip).items():
                maps = Maps(file, SEGMENT_KEYS, functools.partial(read_step, file))
                frames[frame] = Record(f"{split}_{clip}_{frame}", image, maps=(maps,))
            records += as_clip(images / clip, frames)
        return records
