"""Opens a data set of oriented boxes, from any layout that detection reads."""

import contextlib
import dataclasses
from pathlib import Path

import numpy as np

from zoo.config.tasks.oriented import OrientedData
from zoo.data.objects import Objects
from zoo.data.readers.objects.coco import CocoObjects
from zoo.data.readers.objects.named_boxes import UNLABELLED_REGION, NamedBoxes
from zoo.data.readers.objects.oriented import CocoOrientedObjects, with_oriented_boxes
from zoo.data.records import Dataset, Listing, Record
from zoo.data.sources.base import DataSource, Request, register_source
from zoo.data.sources.detection import ObjectReader, Source, open_objects, region_notes
from zoo.errors import UserError, counted


class _OrientedReader(ObjectReader):
    expected = (
        "images with the labels of DOTA, YOLO OBB, roLabelImg, CVAT or Label Studio, or with "
        "polygons or masks"
    )

    def recognise(self, root: Path) -> Source | None:
        source = NamedBoxes.recognise(root) or super().recognise(root)
        return (
            CocoOrientedObjects(root, source.files) if isinstance(source, CocoObjects) else source
        )

    def class_names(self, source: Source) -> list[str] | None:
        return list(filter(_is_class, source.class_names() or ())) or None

    def listing(self, source: Source, split: str) -> Listing:
        listing = source.listing(split, masks=False)
        if not any(e.objects and (e.objects.outlines or e.objects.fields) for e in listing.records):
            with contextlib.suppress(UserError):  # Some formats have their masks apart.
                with_masks = source.listing(split, masks=True)
                listing = listing if any(e.errors for e in with_masks.records) else with_masks
        names = list(listing.categories)
        is_class = np.array(list(map(_is_class, names)), bool)
        records = [_converted(record, is_class) for record in listing.records]
        categories = {
            n: listing.categories[n] for n, kept in zip(names, is_class, strict=True) if kept
        }
        notes = [*listing.notes, *region_notes(records, split), *_notes(records, split)]
        return Listing(records, categories, notes)


def _is_class(name: str) -> bool:
    return name.lower() != UNLABELLED_REGION.lower()


def _converted(record: Record, is_class: np.ndarray) -> Record:
    """Gives a record oriented boxes. `is_class` is False for the label of regions to ignore."""
    assert record.objects is not None
    try:
        objects = with_oriented_boxes(record.objects)
    except UserError as error:
        objects = with_oriented_boxes(dataclasses.replace(record.objects, masks=None))
        record = record.with_error(str(error))
    is_object, corners = (
        is_class[objects.classes],
        np.reshape(objects.outlines_or_boxes(), (-1, 4, 2)),
    )
    regions = [*(() if objects.hidden is None else objects.hidden), *corners[~is_object]]
    kept = Objects(
        objects.source,
        [name for name, is_kept in zip(objects.names, is_object, strict=True) if is_kept],
        objects.boxes[is_object],
        (np.cumsum(is_class, dtype=np.int32) - 1)[objects.classes[is_object]],
        is_crowd=(objects.is_crowd | objects.is_difficult)[is_object],
        is_difficult=objects.is_difficult[is_object],
        areas=objects.areas[is_object],
        size=objects.size,
        fields={name: values[is_object] for name, values in objects.fields.items()},
        hidden=np.array(regions) if regions else None,
        outlines=list(corners[is_object]).copy,
    )
    return dataclasses.replace(record, objects=kept)


def _notes(records: list[Record], split: str) -> list[str]:
    objects = [record.objects for record in records if record.objects]
    notes = []
    if difficult := sum(int(each.is_difficult.sum()) for each in objects):
        count = counted(difficult, "difficult object")
        notes.append(f"The {split} split has {count}, which training and scoring ignore.")
    angles = np.concatenate([[], *(each.fields["oriented_boxes"][:, 4] for each in objects)])
    if angles.size and np.abs(np.sin(2 * angles)).max() < 1e-4:
        notes.append(
            f"All boxes of the {split} split are upright, so there is no angle to learn. "
            "`zoo detection` is for such boxes."
        )
    return notes


def _open(config: OrientedData, location: Path, request: Request) -> Dataset:
    return open_objects(config, location, request, _OrientedReader(config))


SOURCE = register_source(
    DataSource(OrientedData, _open, lambda _: "oriented", keys=("boxes", "oriented_boxes"))
)
