"""Reads DeepLab2's TFRecords of images or of video frames."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.clips import as_clip, in_natural_order
from zoo.data.readers.masks.decoder import read_mask
from zoo.data.readers.panoptic.encodings import Segments, depth_maps
from zoo.data.readers.panoptic.layout import Layout
from zoo.data.readers.tfrecords.index import Example, ExampleImage, Features, record_files, scan
from zoo.data.records import SEGMENT_KEYS, Maps, Record
from zoo.data.sources.descriptions import LabelDescription
from zoo.errors import UserError

_LABELS = "segmentation/class"


class DeepLab2Records(Layout):
    """Reads files such as `train-00000-of-00010.tfrecord`. They do not name their classes."""

    name = "DeepLab2 TFRecord"

    def splits(self) -> list[str]:
        return list(dict.fromkeys(map(_split_of, record_files(self.root))))

    def default_description(self) -> Mapping[str, Any]:
        return {}

    def records(self, split: str, description: LabelDescription) -> list[Record]:
        stills: list[Record] = []
        clips: dict[str, dict[str, Record]] = {}
        followers: dict[tuple[str, str], Record] = {}
        for path in (file for file in record_files(self.root) if _split_of(file) == split):
            for example, features in scan(path):
                if not (clip := _text(features, "video/sequence_id")):
                    name = Path(
                        _text(features, "image/filename") or f"{path.name}_{example.number}."
                    )
                    stills.append(_record(name.stem, example, features, "image", description))
                    continue
                frame = _text(features, "video/frame_id") or _text(features, "image/filename")
                if frame in (frames := clips.setdefault(clip, {})):
                    raise UserError(f"{example} repeats frame {frame!r} of {clip}. Write it once.")
                name_in_full = f"{split}_{clip}_{frame}"
                frames[frame] = _record(name_in_full, example, features, "image", description)
                if f"next_image/{_LABELS}/encoded" in features:
                    follower = _record(
                        f"{name_in_full}_next", example, features, "next_image", description
                    )
                    followers[clip, frame] = follower

        for clip, frames in sorted(clips.items()):
            # Where the examples are pairs, a clip's last frame is only the second of its last pair.
            last = in_natural_order(frames)[-1]
            records = as_clip(self.root / split / clip, frames)
            if after := followers.get((clip, last)):
                records.append(dataclasses.replace(after, clip=records[0].clip, frame=len(records)))
            stills += records
        return stills


def _split_of(path: Path) -> str:
    return re.split(r"-\d+-of-\d+|\.", path.name)[0]


def _text(features: Features, key: str) -> str:
    value = (features.get(key) or [b""])[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _record(
    name: str, example: Example, features: Features, which: str, description: LabelDescription
) -> Record:
    """Makes the record of an example's "image" or "next_image", as `which` says."""
    image, labels = (ExampleImage(example, f"{which}/{k}encoded") for k in ("", f"{_LABELS}/"))
    needed = [image.key, labels.key, "image/height", "image/width"]
    if missing := [key for key in needed if not features.get(key)]:
        message = f"{example} has no {', '.join(missing)}. Write it as DeepLab2's converters do."
        return Record(name, image, errors=(message,))

    size = int(features["image/height"][0]), int(features["image/width"][0])
    is_raw = _text(features, f"image/{_LABELS}/format") == "raw"
    read = functools.partial(_read_segments, labels, size if is_raw else None, description.divisor)
    maps = [Maps(labels, SEGMENT_KEYS, read)]
    if (depth := ExampleImage(example, "image/depth/encoded")).key in features:
        if which != "image":  # It has none of its own.
            maps.append(Maps(depth, ("depth",), lambda: [np.zeros(size, np.float32)]))
        elif _text(features, "image/depth/format") == "png":
            maps.append(depth_maps(depth, description.depth_scale))
        else:
            scale = np.float32(description.depth_scale)
            maps.append(Maps(depth, ("depth",), lambda: [_raw(depth, size).astype("f4") / scale]))
    return Record(name, image, maps=tuple(maps))


def _read_segments(
    labels: ExampleImage, raw_size: tuple[int, int] | None, divisor: int
) -> Segments:
    """Decodes classes and instances. Raw labels hold both, and a PNG only classes."""
    if raw_size is None:
        mask = read_mask(labels)
        return mask, np.zeros_like(mask)
    return np.divmod(_raw(labels, raw_size), divisor)


def _raw(values: ExampleImage, size: tuple[int, int]) -> np.ndarray:
    if len(content := values.read_bytes()) != 4 * size[0] * size[1]:
        raise UserError(f"{values} is not {size[1]}x{size[0]} int32 values. Write it again.")
    return np.frombuffer(content, "<i4").reshape(size)
