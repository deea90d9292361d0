"""Opens a data set of objects in any layout, and gives all its splits one list of classes."""

import contextlib
import dataclasses
import functools
import itertools
import logging
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from zoo import remote
from zoo.config.sections.data import DetectionData
from zoo.data.readers import exports
from zoo.data.readers.exports.base import ExportedObjects
from zoo.data.readers.json_files import begins_with
from zoo.data.readers.layout.finding import spellings
from zoo.data.readers.layout.guessing import FileIndex
from zoo.data.readers.layout.pairing import PairedReader, SplitFiles
from zoo.data.readers.layout.similarity import is_mask_of
from zoo.data.readers.masks.instance_masks import InstanceMasks
from zoo.data.readers.masks.mask_folders import MASKS
from zoo.data.readers.objects.coco import CocoObjects
from zoo.data.readers.objects.labelme import JSON_FILES, LabelMeObjects, is_labelme
from zoo.data.readers.objects.named_boxes import UNLABELLED_REGION, NamedBoxes, has_named_boxes
from zoo.data.readers.objects.voc_objects import XML_FILES, VocObjects
from zoo.data.readers.objects.yolo import TEXT_FILES, YoloObjects
from zoo.data.readers.objects.yolo_lines import is_yolo
from zoo.data.readers.tfrecords import tfds
from zoo.data.readers.tfrecords.model_garden import ModelGardenObjects
from zoo.data.records import Dataset, Listing, Record
from zoo.data.sources.base import DataSource, Request, register_source
from zoo.data.sources.locating import Format, locate
from zoo.data.sources.splitting import Splits, notes_of
from zoo.errors import UserError, counted, first_few

_log = logging.getLogger(__name__)

Source = (
    VocObjects
    | LabelMeObjects
    | CocoObjects
    | YoloObjects
    | ExportedObjects
    | NamedBoxes
    | InstanceMasks
    | tfds.TfdsObjects
    | ModelGardenObjects
)


@dataclasses.dataclass(frozen=True)
class ObjectReader:
    """Finds and lists a data set of boxes, or with `masks`. Other tasks of objects subclass it."""

    config: DetectionData
    masks: bool = False
    expected: ClassVar[str] = (
        "images with the labels of Pascal VOC, COCO, YOLO, LabelMe, CVAT, Label Studio, VIA, "
        "CreateML or KITTI, a CSV file of boxes, instance masks, a prepared TFDS folder or "
        "TFRecord files"
    )

    def recognise(self, root: Path) -> Source | None:
        """Returns a reader for the layout in `root`, if it is a known one."""
        return recognise(root, self.config.class_names, needs_masks=self.masks)

    def formats(self) -> list[Format[Source]]:
        """Returns the formats in which each image has a label file of its own."""
        return label_formats(self.config.class_names, needs_masks=self.masks)

    def listing(self, source: Source, split: str) -> Listing:
        """Lists one split."""
        listing = source.listing(split, masks=self.masks)
        notes = [*listing.notes, *region_notes(listing.records, split)]
        if listing.rotated:
            first = next(each.objects.source for each in listing.records if each.objects)
            boxes = counted(listing.rotated, "rotated box", "rotated boxes")
            notes.append(
                f"The {split} split has {boxes}, in {Path(first).parent}. This task learns no "
                "angles. `zoo oriented` does."
            )
        return dataclasses.replace(listing, notes=notes)

    def class_names(self, source: Source) -> list[str] | None:
        """Returns the classes in order, if the data lists them."""
        return source.class_names()

    def find(self, location: Path | Source) -> Source:
        """Finds the data set at or below a folder."""
        if not isinstance(location, Path):
            return location
        return locate(location, self.config, self.recognise, self.formats(), self.expected)

    def splits(self, source: Source) -> Splits:
        """Finds its splits."""
        implied = source.implied_splits() if isinstance(source, PairedReader) else ()
        read, is_listed = (
            functools.partial(self.listing, source),
            isinstance(source, ExportedObjects),
        )
        return Splits(source.root, source.splits(), read, self.config, implied, is_listed=is_listed)


def region_notes(records: Sequence[Record], split: str) -> list[str]:
    """Reports the regions of a split in which nothing counts."""
    regions = (record.objects.hidden for record in records if record.objects)
    count = sum(len(each) for each in regions if each is not None)
    found = counted(count, f"{UNLABELLED_REGION} region")
    return [f"The {split} split has {found}, which training and scoring ignore."] * bool(count)


def open_objects(
    config: DetectionData,
    location: Path | str | Source,
    request: Request,
    reader: ObjectReader | None = None,
) -> Dataset:
    """Opens a folder, "tfds:NAME" or a recognised source. Classes are matched by name."""
    reader, categories = reader or ObjectReader(config, request.instance_masks), request.categories
    if isinstance(location, str):
        tfds.refuse_masks(reader.masks)  # Before a download of many gigabytes.
        location = tfds.prepared_folder(location.removeprefix("tfds:"))
    source = reader.find(location)
    splits = reader.splits(source)
    chosen = splits.stored_names(train=request.train, val=request.val)
    listings = {name: splits.listing(name) for name in chosen.values()}
    for name in [] if categories else splits.present():  # So that no mode has other classes.
        with contextlib.suppress(UserError):
            listings[name] = splits.listing(name)
    extras, roots = [], [source.root]
    for extra in config.extra_train if request.train else []:
        other = reader.find(extra.dir)
        own = reader.splits(other)
        extras.append((own.listing(own.stored_name(extra.split)), extra.repeat))
        roots.append(other.root)
    others = [name for listing, _ in extras for name in listing.categories]
    classes = _classes(list(listings.values()), source, reader, categories, others)
    names = list(classes)

    records = {
        role: splits.part(role, _renumbered(listings[name], names, config))
        for role, name in chosen.items()
    }
    for listing, repeat in extras:
        records["train"] += _renumbered(listing, names, config) * repeat
    used = [listings[name] for name in chosen.values()] + [listing for listing, _ in extras]
    return Dataset(
        f"{source.name} layout in {source.root}{splits.remark}",
        names,
        records.get("train", []),
        records.get("val", []),
        category_ids=list(classes.values()),
        max_objects=config.max_objects,
        roots=roots,
        files=splits.files,
        unused=splits.unused,
        notes=[*_notes(source), *notes_of(used)],
    )


SOURCE = register_source(DataSource(DetectionData, open_objects, lambda _: "voc", keys=("boxes",)))


def open_every_split(config: DetectionData) -> tuple[Dataset, dict[str, list[Record]]]:
    """Returns the boxes in `config.dir` as one training set, and the records of each split."""
    assert config.dir is not None
    reader, listings, failures = ObjectReader(config), {}, {}
    source = reader.find(remote.pull(config.dir))
    stored = reader.splits(source)
    for name in stored.names:
        try:
            listings[name] = stored.listing(name)
        except UserError as error:
            failures[name] = error
    for name, failure in failures.items():
        if not (listings and spellings("test", [name])):  # Which is often published unlabelled.
            raise failure
        _log.warning("Leaving out the split %s: %s", name, failure)
    classes = _classes(list(listings.values()), source, reader, {}, [])
    splits = {
        name: _renumbered(listing, list(classes), config) for name, listing in listings.items()
    }
    records = {str(record.image): record for split in splits.values() for record in split}
    whole = Dataset(
        f"{source.name} layout in {source.root}",
        list(classes),
        list(records.values()),
        [],
        category_ids=list(classes.values()),
        roots=[source.root],
        notes=[*_notes(source), *notes_of(listings.values())],
    )
    return whole, splits


def recognise(
    root: Path, class_names: list[str] | None = None, *, needs_masks: bool = False
) -> Source | None:
    """Returns a reader for the layout in `root`, if it is a known one.

    `class_names` are for the formats that may only number their classes.
    With `needs_masks`, boxes alone are passed over if masks could lie beside them.
    """
    if cvat := ExportedObjects.recognise(root, exports.FORMATS[:1]):  # CVAT's XML is not VOC's.
        return cvat
    voc = VocObjects.recognise(root)
    if voc and needs_masks and not voc.has_masks and FileIndex(root).pairings(is_mask_of):
        return None
    formats = [export for export in exports.FORMATS[1:] if export.has_masks or not needs_masks]
    return (
        voc
        or LabelMeObjects.recognise(root)
        or CocoObjects.recognise(root)
        or YoloObjects.recognise(root, class_names)
        or (None if needs_masks else NamedBoxes.recognise(root))
        or tfds.TfdsObjects.recognise(root)
        or ModelGardenObjects.recognise(root, class_names)
        or ExportedObjects.recognise(root, formats)
    )


def label_formats(
    class_names: list[str] | None, *, needs_masks: bool = False
) -> list[Format[Source]]:
    """Returns the formats in which each image has a label file of its own."""

    def yolo(root: Path, split_files: dict[str, SplitFiles]) -> Source:
        return YoloObjects.of_split_files(root, split_files, class_names)

    formats: list[Format[Source]] = [
        Format(XML_FILES, lambda _, path: begins_with(path, r"<(\w+:)?annotation\b"), VocObjects),
        Format(JSON_FILES, lambda _, path: is_labelme(path), LabelMeObjects),
        Format(TEXT_FILES, lambda _, path: is_yolo(path) and not has_named_boxes(path), yolo),
        Format(
            TEXT_FILES, lambda _, path: has_named_boxes(path, with_outlines=needs_masks), NamedBoxes
        ),
        Format(MASKS, is_mask_of, functools.partial(InstanceMasks, user_names=class_names)),
    ]
    return formats[1:] if needs_masks else formats  # An XML file alone has only boxes.


def _notes(source: Source) -> tuple[str, ...]:
    return source.notes if isinstance(source, PairedReader) else ()


def _classes(
    listings: list[Listing],
    source: Source,
    reader: ObjectReader,
    of_model: Mapping[str, int],
    others: list[str],
) -> dict[str, int]:
    """Returns each class's category id, in order. `others` are the extra sets' classes."""
    own = _category_ids(listings, source)
    by_id = sorted({*others, *own}, key=lambda name: (own.get(name) is None, own.get(name), name))
    # Of two spellings that look the same, the plain one stays.
    kept = {_plain(name): name for name in sorted(by_id, reverse=True)}
    by_id = [name for name in by_id if kept[_plain(name)] == name]
    names = list(reader.config.class_names or of_model or reader.class_names(source) or by_id)
    if len(set(names)) < len(names):
        raise UserError(f"The class names must all differ. Got {names}. Check --class_names.")
    ids = {name: number for name, number in own.items() if number is not None}
    ids = {name: number for name, number in of_model.items() if number not in ids.values()} | ids
    spare_ids = itertools.count(max((ids[name] for name in names if name in ids), default=0) + 1)
    return {name: ids[name] if name in ids else next(spare_ids) for name in names}


def _plain(name: str) -> str:
    """Removes invisible differences from a name: unusual spaces, and decomposed accents."""
    visible = "".join(char for char in name if unicodedata.category(char) != "Cf")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def _category_ids(listings: list[Listing], source: Source) -> dict[str, int | None]:
    pairs = {pair for listing in listings for pair in listing.categories.items()}
    numbered = sorted((number, name) for name, number in pairs if number is not None)
    names: dict[int, str] = {}
    ids: dict[str, int] = {}
    for number, name in numbered:
        if names.setdefault(number, name) != name or ids.setdefault(name, number) != number:
            other = ids.get(name, number)
            raise UserError(
                f"The splits in {source.root} number their classes differently: {other} is "
                f"{names[other]!r} in one, and {number} is {name!r} in the other. Export them "
                "together."
            )
    return dict(pairs)


def _renumbered(listing: Listing, names: list[str], config: DetectionData) -> list[Record]:
    own_names = list(listing.categories)
    known = {_plain(name): label for label, name in enumerate(names)}
    known |= {name: label for label, name in enumerate(names)}
    labels = np.array([known.get(n, known.get(_plain(n), -1)) for n in own_names], np.int32)
    if labels.tolist() == list(range(len(labels))) and not config.crowds_as_objects:
        return list(listing.records)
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
        is_crowd = objects.is_crowd & (not config.crowds_as_objects)
        objects = dataclasses.replace(objects, classes=labels[objects.classes], is_crowd=is_crowd)
        records.append(
            dataclasses.replace(record, objects=objects, errors=(*record.errors, *errors))
        )
    return records
