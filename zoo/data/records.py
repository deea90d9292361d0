"""The index of a data set: which files there are, before any is decoded."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.data.objects import Objects
from zoo.data.readers.images import PackedFile, read_image
from zoo.data.readers.masks import read_mask
from zoo.errors import UserError


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    """One image, labelled with a mask or with objects.

    Attributes:
        id: What the data set's own files call the image, if they number their images.
        errors: What is wrong with its labels. The data check lists these with all the rest.
    """

    name: str
    image: Path | PackedFile
    mask: Path | None = None
    objects: Objects | None = None
    id: int | str | None = None
    errors: tuple[str, ...] = ()

    @property
    def keys(self) -> list[str]:
        """Those of `read`."""
        keys = ["image", *["mask"] * (self.mask is not None)]
        if self.objects is not None:
            keys += ["boxes", "classes", *["instance_masks"] * (self.objects.masks is not None)]
        return keys

    def read(self) -> dict[str, np.ndarray]:
        """The sample: "image", uint8 RGB `[H, W, 3]`, and its labels.

        A mask is "mask", int32 class ids `[H, W]`. Objects, without crowds and bad boxes, are
        "boxes", `[N, 4]` as left, top, right, bottom in pixels; "classes", int32 `[N]`; and any
        "instance_masks", `[N, 56, 56]` in 0..1, each spanning its box.
        """
        if self.errors:
            raise UserError(self.errors[0])
        sample = {"image": read_image(self.image)}
        if self.mask is not None:
            sample["mask"] = read_mask(self.mask)
        if self.objects is not None:
            sample |= self.objects.sample(sample["image"].shape[:2])
        return sample


@dataclasses.dataclass(frozen=True)
class Listing:
    """One split of objects, as a reader finds it.

    Attributes:
        categories: Each class's name, with its id if the format has ids. The objects' classes
            are positions in this.
    """

    records: Sequence[Record]
    categories: dict[str, int | None]


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Training and validation records, and what their labels mean.

    Attributes:
        category_ids: For objects: the number by which the data knows each class.
        max_objects: For objects: the most that an image may train on or be answered with.
    """

    description: str
    class_names: Sequence[str]
    train: Sequence[Record]
    val: Sequence[Record]
    ignore_label: int = 255
    category_ids: Sequence[int] | None = None
    max_objects: int = 100

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def objects_per_image(self) -> int:
        """What to pad training images to: the most that one has, up to `max_objects`."""
        counts = [int(np.sum(~record.objects.is_crowd)) for record in self.train if record.objects]
        return min(max([1, *counts]), self.max_objects)
