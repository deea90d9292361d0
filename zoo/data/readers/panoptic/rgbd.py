"""Reads unlabelled frames from a depth camera, as in 7-Scenes."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.clips import as_clip
from zoo.data.readers.images.decoder import open_picture
from zoo.data.readers.layout.finding import entries, subfolders
from zoo.data.readers.panoptic.encodings import Segments, depth_maps
from zoo.data.readers.panoptic.layout import Layout, by_stem
from zoo.data.records import SEGMENT_KEYS, Maps, Record
from zoo.data.sources.descriptions import LabelDescription

_COLOR, _DEPTH = ".color", ".depth"


class Rgbd(Layout):
    """Reads `<frame>.color.jpg` and `<frame>.depth.png` in millimetres, a folder for each clip."""

    name = "RGB-D frames"

    def splits(self) -> list[str]:
        named = [split for split in ("train", "val", "test") if _clips(self.root / split)]
        return named or ["all"] * bool(_clips(self.root))

    def default_description(self) -> Mapping[str, Any]:
        return {"class_names": ["scene"], "depth_scale": 1000, "max_depth": 10}

    def records(self, split: str, description: LabelDescription) -> list[Record]:
        records = []
        for clip in _clips(self.root if split == "all" else self.root / split):
            files, frames = by_stem(entries(clip)), {}
            for name in {s.rpartition(".")[0] for s in files if s.endswith((_COLOR, _DEPTH))}:
                image, depth = (
                    files.get(name + k, clip / f"{name}{k}.png") for k in (_COLOR, _DEPTH)
                )
                void = Maps(
                    image, SEGMENT_KEYS, functools.partial(_void, depth, description.ignore_label)
                )
                maps = void, depth_maps(depth, description.depth_scale)
                frames[name] = Record(f"{clip.name}_{name}", image, maps=maps)
            records += as_clip(clip, frames)
        return records


def _clips(folder: Path) -> list[Path]:
    def is_clip(path: Path) -> bool:
        return any(file.stem.endswith(_DEPTH) for file in entries(path)[:20])

    if is_clip(folder):
        return [folder]
    return subfolders(folder) if all(map(is_clip, subfolders(folder))) else []


def _void(path: Path, ignore_label: int) -> Segments:
    with open_picture(path) as picture:
        nothing = np.zeros(picture.size[::-1], np.int32)
    return nothing + ignore_label, nothing
