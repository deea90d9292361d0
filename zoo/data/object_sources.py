"""Opens a data set of objects in any layout, and gives all its splits one list of classes."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from zoo.config.sections import DetectionData
from zoo.data.readers import tfds
from zoo.data.readers.coco import CocoObjects
from zoo.data.readers.finding import find_dataset
from zoo.data.readers.model_garden import ModelGardenObjects
from zoo.data.readers.voc_objects import VocObjects
from zoo.data.records import Dataset, Listing, Record
from zoo.errors import UserError, first_few

Source = VocObjects | CocoObjects | tfds.TfdsObjects | ModelGardenObjects

_EXPECTED = (
    "Pascal VOC's folders (JPEGImages, Annotations, ImageSets), COCO's (annotations/*.json), a "
    "prepared TFDS folder or TFRecord files"
)


def open_objects(
    config: DetectionData,
    place: Path | str,
    masks: bool,
    categories: Mapping[str, int],
    *,
    train: bool,
    val: bool,
) -> Dataset:
    """`place` is a folder or "tfds:NAME". Classes are matched by name across splits and sets."""
    if isinstance(place, str):
        tfds.refuse_masks(masks)  # Before a download of many gigabytes.
        place = tfds.prepared_folder(place.removeprefix("tfds:"))
    source = _find(place, config)
    listings = {"train": source.listing(config.train_split, masks)} if train else {}
    # Also when it goes unused, so that the classes do not depend on the mode.
    with contextlib.nullcontext() if val else contextlib.suppress(UserError):
        listings["val"] = source.listing(config.val_split, masks)
    extras = [
        (_find(extra.dir, config).listing(extra.split, masks), extra.repeat)
        for extra in (config.extra_train if train else [])
    ]

    ids = _category_ids(list(listings.values()), source)
    found = {name for listing, _ in extras for name in listing.categories}.union(ids)
    by_id = sorted(found, key=lambda name: (ids.get(name) is None, ids.get(name), name))
    names = list(config.class_names or categories or source.class_names() or by_id)
    if len(set(names)) < len(names):
        raise UserError(f"The class names must all differ. Got {names}. Check --class_names.")
    ids = {name: each for name, each in ids.items() if each is not None}
    ids = {name: each for name, each in categories.items() if each not in ids.values()} | ids
    known = [each for each in map(ids.get, names) if each is not None]
    spare_ids = iter(range(max(known, default=0) + 1, 2**31))

    records = {split: _renumbered(listing, names) for split, listing in listings.items()}
    for listing, repeat in extras:
        records["train"] += _renumbered(listing, names) * repeat
    return Dataset(
        f"{source.name} layout in {source.root}",
        names,
        records.get("train", []),
        records.get("val", []),
        category_ids=[next(spare_ids) if each is None else each for each in map(ids.get, names)],
        max_objects=config.max_objects,
    )


def _find(directory: Path, config: DetectionData) -> Source:
    def recognise(root: Path) -> Source | None:
        return (
            VocObjects.recognise(root)
            or CocoObjects.recognise(root)
            or tfds.TfdsObjects.recognise(root)
            or ModelGardenObjects.recognise(root, config.class_names)
        )

    return find_dataset(directory, recognise, _EXPECTED)


def _category_ids(listings: list[Listing], source: Source) -> dict[str, int | None]:
    pairs = {pair for listing in listings for pair in listing.categories.items()}
    numbered = sorted((each, name) for name, each in pairs if each is not None)
    for index, (each, name) in enumerate(numbered):
        for other, other_name in numbered[:index]:
            if other == each or other_name == name:
                raise UserError(
                    f"The splits in {source.root} number their classes differently: {other} is "
                    f"{other_name!r} in one, and {each} is {name!r} in the other. Export them "
                    "together."
                )
    return dict(pairs)


def _renumbered(listing: Listing, names: list[str]) -> list[Record]:
    own_names = list(listing.categories)
    labels = np.array([names.index(each) if each in names else -1 for each in own_names], np.int32)
    records = []
    for record in listing.records:
        objects = record.objects
        assert objects is not None
        errors = [
            f"{objects.source}, {entry} has the unknown category {own_names[label]!r}. The classes "
            f"are {first_few(names, 10)}. Correct the entry, or set --class_names."
            for entry, label in zip(objects.names, objects.classes, strict=True)
            if labels[label] < 0
        ]
        objects = dataclasses.replace(objects, classes=labels[objects.classes])
        records.append(
            dataclasses.replace(record, objects=objects, errors=(*record.errors, *errors))
        )
    return records
