"""The index of a data set: which files there are, before any is decoded."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo.data.objects import Objects
from zoo.data.readers.images.decoder import Picture, read_image
from zoo.data.readers.images.decoding import PLAIN, Decoding
from zoo.data.readers.masks.decoder import INDEX, MaskEncoding, read_masks
from zoo.errors import UserError

SEGMENT_KEYS = ("mask", "instances")
_OF_THE_OTHER_FRAME = ("image", *SEGMENT_KEYS)


class Maps(NamedTuple):
    """Per-pixel labels in one `source`: `read()` returns an `[H, W]` array for each of `keys`."""

    source: object
    keys: tuple[str, ...]
    read: Callable[[], Sequence[np.ndarray]]


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    """One image, labelled with a mask, with objects or with other maps.

    Attributes:
        id: What the data set's own files call the image, if they number their images.
        errors: What is wrong with its labels. The data check lists these with all the rest.
        clip: For a frame of a video: what tells its clip from all others.
        frame: Its place in that clip, from 0.
        other: A second frame to read with it. See `frame_pairs`.
        label: The class of the whole image.
        labels: Its classes, in a data set whose images may each have any number.
        source: The image that is to be translated into it.
        encoding: Of the `mask`, and of `more_masks`, of which the highest class shows.
        decoding: Which bands and values of its images are meant.
        other_files: Those that its labels are read from, and that no other attribute names.
    """

    name: str
    image: Picture
    mask: Path | None = None
    objects: Objects | None = None
    _: dataclasses.KW_ONLY
    id: int | str | None = None
    errors: tuple[str, ...] = ()
    maps: tuple[Maps, ...] = ()
    clip: str | None = None
    frame: int = 0
    other: "Record | None" = None
    label: int | None = None
    labels: tuple[int, ...] | None = None
    source: Picture | None = None
    encoding: MaskEncoding = INDEX
    more_masks: tuple[Path, ...] = ()
    decoding: Decoding = PLAIN
    other_files: tuple[Path, ...] = ()

    @property
    def image_labels(self) -> tuple[int, ...]:
        """`label` or `labels`, whichever it has."""
        return self.labels or () if self.label is None else (self.label,)

    @property
    def all_maps(self) -> tuple[Maps, ...]:
        """`maps`, with the `mask` first."""
        if (path := self.mask) is None:
            return self.maps
        paths = path, *self.more_masks
        return Maps(path, ("mask",), lambda: [read_masks(paths, self.encoding)]), *self.maps

    @property
    def keys(self) -> list[str]:
        """Those of `read`."""
        keys = ["image", *(key for each in self.all_maps for key in each.keys)]
        keys += [key for key in ("label", "labels", "source") if getattr(self, key) is not None]
        if self.objects is not None:
            keys += self.objects.keys
        return keys + [f"other_{key}" for key in _OF_THE_OTHER_FRAME if self.other]

    def read(self) -> dict[str, np.ndarray]:
        """The sample: "image", uint8 RGB `[H, W, 3]`, and its labels.

        Maps are `[H, W]`: "mask", int32 class ids; "instances", int32 numbers within a class, with
        0 for stuff, crowds and void; and "depth" in metres, with 0 where it is unknown. A second
        frame adds "other_image", "other_mask" and "other_instances".

        Objects, without crowds and bad boxes, are "boxes", `[N, 4]` as left, top, right, bottom in
        pixels; "classes", int32 `[N]`; and any "instance_masks", `[N, 56, 56]` in 0..1, each
        spanning its box.

        A "label" is an int32 scalar, "labels" are int32 `[N]`, and a "source" is an
        image of any size.
        """
        if self.errors:
            raise UserError(self.errors[0])
        sample = {"image": self.read_image()}
        if self.label is not None:
            sample["label"] = np.array(self.label, np.int32)
        if self.labels is not None:
            sample["labels"] = np.array(self.labels, np.int32)
        if self.source is not None:
            sample["source"] = read_image(self.source, self.decoding)
        for each in self.all_maps:
            sample |= zip(each.keys, each.read(), strict=True)
        if self.objects is not None:
            sample |= self.objects.sample(sample["image"].shape[:2])
        if self.other is not None:
            other = self.other.read()
            sample |= {f"other_{key}": other[key] for key in _OF_THE_OTHER_FRAME}
        return sample

    def read_image(self) -> np.ndarray:
        """The "image" of `read` alone."""
        return read_image(self.image, self.decoding)

    def with_error(self, message: str) -> "Record":
        """A copy with one more of `errors`."""
        return dataclasses.replace(self, errors=(*self.errors, message))


@dataclasses.dataclass(frozen=True)
class Listing:
    """One split, as a reader finds it.

    Attributes:
        categories: Each class's name, with its id if the format has ids. The objects' classes
            are positions in this.
        notes: Warnings about what was left out or assumed.
    """

    records: Sequence[Record]
    categories: dict[str, int | None] = dataclasses.field(default_factory=dict)
    notes: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Training and validation records, and what their labels mean.

    Attributes:
        category_ids: The number by which the data knows each class, where that is not its id.
        max_objects: For objects: the most that an image may train on or be answered with.
        things: For panoptic labels: the ids of the classes that have instances.
        divisor: What their instance numbers stay below.
        max_depth: In metres, if the records have depth.
        vpq_windows: The lengths, in frames, over which VPQ is averaged.
        roots: The folders that hold its files, and `files` those of them that are no record's.
        notes: The readers' warnings.
        allows_overlap: Validation images may be training images, as for a GAN that samples.
    """

    description: str
    class_names: Sequence[str]
    train: Sequence[Record]
    val: Sequence[Record]
    _: dataclasses.KW_ONLY
    ignore_label: int = 255
    category_ids: Sequence[int] | None = None
    max_objects: int = 100
    things: Sequence[int] | None = None
    divisor: int = 1000
    max_depth: float | None = None
    vpq_windows: Sequence[int] = (1, 2, 3, 4)
    roots: Sequence[Path] = ()
    files: Sequence[Path] = ()
    notes: Sequence[str] = ()
    allows_overlap: bool = False

    @property
    def num_classes(self) -> int:
        """The length of `class_names`."""
        return len(self.class_names)

    @property
    def multi_label(self) -> bool:
        """Whether its images have `labels`, and not one `label` each."""
        return any(record.labels is not None for record in (*self.train[:1], *self.val[:1]))

    @property
    def objects_per_image(self) -> int:
        """What to pad training images to: the most that one has, up to `max_objects`."""
        counts = [
            each.objects.is_crowd.tolist().count(False) for each in self.train if each.objects
        ]
        return min(max([1, *counts]), self.max_objects)


def unreadable_objects(name: str, image: Picture, source: object, error: object) -> Record:
    """The record of an image whose label file is at fault, for the data check to report."""
    return Record(name, image, objects=Objects.of(source, []), errors=(str(error),))
