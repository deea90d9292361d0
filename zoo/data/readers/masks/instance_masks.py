"""Reads masks in which each object has its own number, its own colour or its own file."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo import console
from zoo.data.instances import Instance, regions
from zoo.data.objects import Entry, Objects
from zoo.data.readers.layout.pairing import PairedReader
from zoo.data.readers.masks.decoder import read_instances
from zoo.data.records import Listing, Record, unreadable_objects
from zoo.errors import UserError

_VOID = 255


@dataclasses.dataclass(frozen=True)
class InstanceMasks(PairedReader):
    """Reads instance masks as objects of one class, which `user_names` may name."""

    user_names: Sequence[str] | None = None
    name = "instance masks"

    def class_names(self) -> None:
        """Returns None, since the files name no classes."""

    def listing(self, split: str, masks: bool) -> Listing:
        pairs, notes = self.split_files[split].pairs()
        records = []
        for name, image, first, more in console.track(pairs, "Reading the masks", len(pairs)):
            if first is None:
                continue
            try:
                instances = _read([first, *more])
            except UserError as error:
                records.append(unreadable_objects(name, image, first, error))
                continue
            entries = [
                Entry(f"object {n}", instance.box.tolist(), 0)
                for n, instance in enumerate(instances, 1)
            ]
            kept = [instance.mask for instance in instances if instance.mask]
            size = (kept[0]["size"][0], kept[0]["size"][1]) if kept else None
            objects = Objects.of(first, entries, size, kept.copy if masks else None)
            records.append(Record(name, image, objects=objects, other_files=more))
        label = (self.user_names or ["object"])[0]
        notes.append(
            "Each number in a mask, or each patch of a black and white one, is read as an object "
            f"of the class {label}. If the numbers are classes, use `zoo segmentation`."
        )
        return Listing(records, {label: None}, notes)


def _read(paths: Sequence[Path]) -> list[Instance]:
    maps = map(read_instances, paths)
    if len(paths) > 1:
        return [Instance.of_mask(mask > 0, 0) for mask in maps if mask.any()]
    numbers = next(maps)
    used = np.setdiff1d(numbers, 0).tolist()
    if used in ([_VOID], [2**16 - 1]):
        return list(regions(numbers > 0, 0))
    # 255 is void, unless the numbers count up to it.
    return [Instance.of_mask(numbers == n, 0) for n in used if n != _VOID or _VOID - 1 in used]
