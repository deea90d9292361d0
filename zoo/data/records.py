"""Describes a data set as lists of files, before any of them is decoded."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo.data.objects import Objects
from zoo.data.readers.images.decoder import Half, Picture, read_image
from zoo.data.readers.images.decoding import PLAIN, Decoding
from zoo.data.readers.masks.decoder import INDEX, MaskEncoding, read_masks
from zoo.errors import UserError

SEGMENT_KEYS = ("mask", "instances")
_OTHER_FRAME_KEYS = ("image", *SEGMENT_KEYS)


class Maps(NamedTuple):
    """Points to per-pixel labels: `read()` returns an `[H, W]` array for each of `keys`."""

    source: object
    keys: tuple[str, ...]
    read: Callable[[], Sequence[np.ndarray]]


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    """Points to one image and its labels.

    Attributes:
        id: What the data set's own files call the image, if they number their images.
        errors: What is wrong with its labels. The data check lists these with all the rest.
        clip: For a frame of a video, the unique name of its clip.
        frame: Its index in that clip, from 0.
        other: A second frame to read with it. See `frame_pairs`.
        label: The class of the whole image.
        labels: Its classes, in a data set whose images may each have any number.
        source: The image that is to be translated into it.
        encoding: How `mask` and `more_masks` store class ids. Where they overlap, the highest wins.
        decoding: Which bands and values of its images are meant.
        other_files: Label files of this image that no other attribute names.
        split: The split that its label file states, if its reader has not sorted it by that.
        fields: More labels of the whole image, by the names given to `transforms.register_field`.
        labelled_by: If its labels are model-labelled, a fingerprint of that model.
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
    split: str | None = None
    fields: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict, compare=False)
    labelled_by: str | None = None

    @property
    def image_file(self) -> Path | None:
        """The image's file, or None if it is packed into a larger one."""
        image = self.image.path if isinstance(self.image, Half) else self.image
        return image if isinstance(image, Path) else None

    @property
    def image_labels(self) -> tuple[int, ...]:
        """The classes of the whole image, from `label` or `labels`."""
        return self.labels or () if self.label is None else (self.label,)

    @property
    def labels_title(self) -> str:
        """What a picture calls its labels."""
        return "model-labelled" if self.labelled_by else "truth"

    @property
    def classes(self) -> set[int]:
        """The classes of the whole image and of its objects."""
        return {*self.image_labels, *(self.objects.classes.tolist() if self.objects else ())}

    @property
    def all_maps(self) -> tuple[Maps, ...]:
        """All per-pixel labels: the `mask`, and then `maps`."""
        if (path := self.mask) is None:
            return self.maps
        paths = path, *self.more_masks
        return Maps(path, ("mask",), lambda: [read_masks(paths, self.encoding)]), *self.maps

    @property
    def keys(self) -> list[str]:
        """The names of the fields that `read` returns."""
        keys = ["image", *(key for maps in self.all_maps for key in maps.keys)]
        keys += [key for key in ("label", "labels", "source") if getattr(self, key) is not None]
        keys += self.fields
        if self.objects is not None:
            keys += self.objects.keys
        return keys + [f"other_{key}" for key in _OTHER_FRAME_KEYS if self.other]

    def read(self) -> dict[str, np.ndarray]:
        """Decodes the sample: an "image", uint8 RGB `[H, W, 3]`, and its labels.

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
        sample = {"image": self.read_image(), **self.fields}
        if self.label is not None:
            sample["label"] = np.array(self.label, np.int32)
        if self.labels is not None:
            sample["labels"] = np.array(self.labels, np.int32)
        if self.source is not None:
            sample["source"] = read_image(self.source, self.decoding)
        for maps in self.all_maps:
            sample |= zip(maps.keys, maps.read(), strict=True)
        if self.objects is not None:
            sample |= self.objects.sample(sample["image"].shape[:2])
            sample["image"] = self.objects.without_hidden(sample["image"])
        if self.other is not None:
            other = self.other.read()
            sample |= {f"other_{key}": other[key] for key in _OTHER_FRAME_KEYS}
        return sample

    def read_image(self) -> np.ndarray:
        """Decodes the image alone, as uint8 RGB `[H, W, 3]`."""
        return read_image(self.image, self.decoding)

    def with_error(self, message: str) -> "Record":
        """Returns a copy that has `message` among its `errors`."""
        return dataclasses.replace(self, errors=(*self.errors, message))


@dataclasses.dataclass(frozen=True)
class Listing:
    """Holds the records of one split, as a reader finds them.

    Attributes:
        categories: Each class's name, with its id if the format has ids. The records' labels
            and their objects' classes are positions in this.
        notes: Warnings about what was left out or assumed.
        rotated: How many of the objects were drawn as rotated boxes.
    """

    records: Sequence[Record]
    categories: dict[str, int | None] = dataclasses.field(default_factory=dict)
    notes: Sequence[str] = ()
    rotated: int = 0


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Holds the training and validation records, and says what their labels mean.

    Attributes:
        category_ids: The number by which the data knows each class, where that is not its id.
        max_objects: The most objects that are trained on, or predicted, in one image.
        things: For panoptic labels: the ids of the classes that have instances.
        divisor: Instance numbers stay below this.
        max_depth: In metres, if the records have depth.
        vpq_windows: The lengths, in frames, over which VPQ is averaged.
        roots: The folders that hold its files, and `files` the files that no record names.
        unused: The records of other splits, where they were listed together with these.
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
    unused: Sequence[Record] = ()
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
    def is_model_labelled(self) -> bool:
        """Whether the validation labels are a model's, so that a score is only agreement."""
        return any(record.labelled_by for record in self.val[:1])

    @property
    def objects_per_image(self) -> int:
        """The most objects in a training image, up to `max_objects`. Batches are padded to it."""
        counts = [
            record.objects.is_crowd.tolist().count(False) for record in self.train if record.objects
        ]
        return min(max([1, *counts]), self.max_objects)


def unreadable_objects(name: str, image: Picture, source: object, error: object) -> Record:
    """Returns a record for an image whose label file is faulty, for the data check to report."""
    return Record(name, image, objects=Objects.of(source, []), errors=(str(error),))
