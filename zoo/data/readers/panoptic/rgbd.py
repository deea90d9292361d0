"""Frames from a depth camera, without labels, as in 7-Scenes."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.clips import as_clip
from zoo.data.descriptions import Meaning
from zoo.data.readers.finding import entries, subfolders
from zoo.data.readers.images import open_picture
from zoo.data.readers.panoptic.encodings import Segments, depth_maps
from zoo.data.readers.panoptic.layout import Layout, by_stem
from zoo.data.records import SEGMENT_KEYS, Maps, Record

_COLOR, _DEPTH = ".color", ".depth"


class Rgbd(Layout):
    """`<frame>.color.jpg` and `<frame>.depth.png` in millimetres: one clip, or folders of them."""

    name = "RGB-D frames"

    def splits(self) -> list[str]:
        return ["all"] if self._clips else []

    def usual_description(self) -> Mapping[str, Any]:
        return {"class_names": ["scene"], "depth_scale": 1000, "max_depth": 10}

    def records(self, split: str, meaning: Meaning) -> list[Record]:
        records = []
        for clip in self._clips:
            files, frames = by_stem(entries(clip)), {}
            for name in {s.rpartition(".")[0] for s in files if s.endswith((_COLOR, _DEPTH))}:
                image, depth = (
                    files.get(name + k, clip / f"{name}{k}.png") for k in (_COLOR, _DEPTH)
                )
                void = Maps(
                    image, SEGMENT_KEYS, functools.partial(_void, depth, meaning.ignore_label)
                )
                maps = void, depth_maps(depth, meaning.depth_scale)
                frames[name] = Record(f"{clip.name}_{name}", image, maps=maps)
            records += as_clip(clip, frames)
        return records

    @functools.cached_property
    def _clips(self) -> list[Path]:
        def is_clip(folder: Path) -> bool:
            return any(path.stem.endswith(_DEPTH) for path in entries(folder)[:20])

        return [self.root] if is_clip(self.root) else list(filter(is_clip, subfolders(self.root)))


def _void(path: Path, ignore_label: int) -> Segments:
    with open_picture(path) as picture:
        nothing = np.zeros(picture.size[::-1], np.int32)
    return nothing + ignore_label, nothing
