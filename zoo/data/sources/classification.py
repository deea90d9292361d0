"""Opens a data set of labelled images: class folders, CSV files or TFDS."""

import collections
import contextlib
import dataclasses
import unicodedata
from collections.abc import Collection
from pathlib import Path

from zoo.config.tasks.classification import ClassificationData
from zoo.data.clips import in_natural_order
from zoo.data.readers.classes.class_folders import ClassFolders, labelled_listing
from zoo.data.readers.classes.label_tables import LabelTables
from zoo.data.readers.layout.finding import NoDataError, find_dataset
from zoo.data.readers.tfrecords import tfds
from zoo.data.records import Dataset, Listing, Record
from zoo.data.sources.base import DataSource, Request, register_source
from zoo.data.sources.locating import layout_error
from zoo.data.sources.splitting import Splits, notes_of, shuffled
from zoo.errors import UserError, counted, first_few

Layout = tfds.TfdsImages | LabelTables | ClassFolders
_EXPECTED = "a folder of images for each class, a CSV file of images and labels, or a TFDS set"


def _read(config: ClassificationData, location: Path | str, request: Request) -> Dataset:
    if isinstance(location, str):
        location = tfds.prepared_folder(location.removeprefix("tfds:"), tfds.image_classes)
    layout = _find(location, config, request.categories or ())
    splits = _splits(layout, config)
    chosen = splits.stored_names(train=request.train, val=request.val)
    stored = {name: splits.listing(name) for name in chosen.values()}
    for name in [] if request.categories else splits.present():  # So no mode has other classes.
        with contextlib.suppress(UserError):
            stored[name] = splits.listing(name)

    extras, roots = [], [layout.root]
    for extra in config.extra_train if request.train else []:
        other = _find(extra.dir, config)
        own = _splits(other, config)
        extras += [own.listing(own.stored_name(extra.split))] * extra.repeat
        roots.append(other.root)

    every = [*stored.values(), *extras]
    labelled = [pair for split in every for pair in _labelled(split)]
    spelt = {name for _, own in labelled for name in own}
    # Of two spellings that look the same, as accents from macOS and Windows do, one is the class.
    label_names = in_natural_order({_plain(name): name for name in sorted(spelt)[::-1]}.values())
    several = [record.name for record, own in labelled if len(set(map(_plain, own))) > 1]
    listed = layout.class_names() if isinstance(layout, tfds.TfdsImages) else None
    names = list(
        config.class_names or request.categories or dict.fromkeys([*(listed or ()), *label_names])
    )
    ids = {_plain(k): v for k, v in _class_ids(label_names, names, listed, layout.root).items()}
    multi_label = _is_multi_label(config, bool(several), layout.root)
    if len(names) < 2 - multi_label:
        raise UserError(f"{layout.root} has only the classes {names}. Add images of another.")

    def records(split: Listing) -> list[Record]:
        return [
            _with_labels(record, [ids[_plain(name)] for name in own], multi_label)
            for record, own in _labelled(split)
        ]

    notes = notes_of(every)
    if multi_label and config.multi_label is None:
        notes.append(
            f"{counted(len(several), 'image has', 'images have')} several labels "
            f"({first_few(several)}), so each class is predicted separately, as a yes or no. "
            "Confirm that with --set data.multi_label=true."
        )
    parts = {role: splits.part(role, records(stored[name])) for role, name in chosen.items()}
    return Dataset(
        f"{layout.name} layout in {layout.root}{splits.remark}",
        names,
        [*parts.get("train", []), *(record for split in extras for record in records(split))],
        shuffled(parts.get("val", [])),  # The first so many are then a fair sample.
        roots=roots,
        files=[*(table.path for table in getattr(layout, "tables", ())), *splits.files],
        unused=splits.unused,
        notes=notes,
    )


SOURCE = register_source(DataSource(ClassificationData, _read, lambda _: "images"))


def _find(directory: Path, config: ClassificationData, known: Collection[str] = ()) -> Layout:
    asked = config.train_split, config.val_split
    options = config.label_column, config.label_separator

    def recognise(root: Path) -> Layout | None:
        return (
            tfds.TfdsImages.recognise(root)
            or LabelTables.recognise(root, asked, *options)
            or ClassFolders.recognise(root, asked, known)
        )

    try:
        layout = find_dataset(directory, recognise, _EXPECTED)
    except NoDataError as error:
        raise layout_error(str(error), directory) from None
    if any(options) and not isinstance(layout, LabelTables):
        raise UserError(f"{layout.root} has no CSV file for data.label_column or label_separator.")
    return layout


def _splits(layout: Layout, config: ClassificationData) -> Splits:
    def read(split: str) -> Listing:
        if not isinstance(layout, tfds.TfdsImages):
            return layout.listing(split)
        names, records = layout.class_names(), layout.records(split, with_labels=True)
        return labelled_listing([(record, [names[record.image_labels[0]]]) for record in records])

    return Splits(layout.root, layout.splits(), read, config)


def _labelled(split: Listing) -> list[tuple[Record, list[str]]]:
    """Returns each record with the names of its classes."""
    names = list(split.categories)
    return [(record, [names[label] for label in record.image_labels]) for record in split.records]


def _class_ids(
    label_names: list[str], names: list[str], listed: list[str] | None, root: Path
) -> dict[str, int]:
    """Returns each label's class id, by name. Numbers and TFDS' labels may instead be ids."""
    uses = collections.Counter(_plain(name).casefold() for name in names)
    if twins := [name for name in names if uses[_plain(name).casefold()] > 1]:
        raise UserError(
            f"The classes {first_few(twins)} of {root} differ only in case. Spell it one way."
        )
    folded = {_plain(name).casefold(): label for label, name in enumerate(names)}
    if not (unknown := [name for name in label_names if _plain(name).casefold() not in folded]):
        return {name: folded[_plain(name).casefold()] for name in label_names}
    numbers = {name: label for label, name in enumerate(listed or map(str, range(len(names))))}
    is_unambiguous = listed or unknown == label_names  # The label 1 may be the class called 1.
    if len(numbers) == len(names) and set(label_names) <= set(numbers) and is_unambiguous:
        return {name: numbers[name] for name in label_names}
    raise UserError(
        f"{root} has the labels {first_few(unknown)}, and the classes are {first_few(names, 10)}. "
        "Correct the labels or --class_names. Numbers that stand for names count from 0."
    )


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name)


def _is_multi_label(config: ClassificationData, has_several: bool, root: Path) -> bool:
    if has_several and config.multi_label is False:
        raise UserError(
            f"Some images of {root} have several labels, and the run takes one for each. Remove "
            "the others, or in a new run --set data.multi_label=true."
        )
    return has_several or bool(config.multi_label)


def _with_labels(record: Record, labels: list[int], multi_label: bool) -> Record:
    if multi_label:
        return dataclasses.replace(record, label=None, labels=tuple(sorted(set(labels))))
    record = dataclasses.replace(record, labels=None)
    if not labels:
        message = f"{record.image} has no label. Give it one, or --set data.multi_label=true."
        return dataclasses.replace(record.with_error(message), label=0)
    return dataclasses.replace(record, label=labels[0])
