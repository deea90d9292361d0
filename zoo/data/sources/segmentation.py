"""Opens a data set for semantic segmentation: of masks in any layout, or of painted objects."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from zoo.config.sections.data import SegmentationData
from zoo.data.readers.layout.finding import find_dataset
from zoo.data.readers.layout.similarity import is_mask_of
from zoo.data.readers.masks import voc
from zoo.data.readers.masks.decoder import INDEX, MaskEncoding
from zoo.data.readers.masks.mask_folders import MASKS, MaskFolders
from zoo.data.readers.masks.mask_survey import Survey, by_colors, look_like_instances
from zoo.data.readers.panoptic.cityscapes import (
    CityscapesFiles,
    CityscapesMasks,
    is_cityscapes_mask_of,
)
from zoo.data.records import Dataset, Listing, Record
from zoo.data.sources import detection as object_sources
from zoo.data.sources import painting
from zoo.data.sources.ambiguous_masks import check_for_other_masks
from zoo.data.sources.base import DataSource, Request, register_source, without
from zoo.data.sources.descriptions import CITYSCAPES_CLASSES, named_classes
from zoo.data.sources.downloads import downloaded
from zoo.data.sources.locating import Format, locate
from zoo.data.sources.splitting import Splits, notes_of
from zoo.errors import UserError, first_few

Source = voc.VocFolder | CityscapesMasks | MaskFolders

_EXPECTED = (
    "folders of images and masks (as images/train and masks/train), Pascal VOC's, SBD's or "
    "Cityscapes' layout, a CSV file of run lengths, or polygons from LabelMe, COCO, YOLO, CVAT, "
    "Label Studio or VIA"
)
_MAX_UNNAMED_CLASSES = 160
_JPEG = (".jpg", ".jpeg")


def _read(config: SegmentationData, root: Path, request: Request) -> Dataset:
    dataset = _open_masks(config, root, request)
    return _with_sbd(dataset) if config.dataset == "voc_trainaug" and request.train else dataset


SOURCE = register_source(DataSource(SegmentationData, _read, lambda _: "voc", keys=("mask",)))


def _open_masks(config: SegmentationData, root: Path, request: Request) -> Dataset:
    source = _find(root, config)
    if not isinstance(source, Source):
        if config.colors or config.mask_format != "auto":
            raise UserError(f"{source.root} has no mask files for data.colors or data.mask_format.")
        return painting.open_painted(config, source, ("mask",), request)
    splits = _splits(source, config)
    listing = splits.listing
    chosen = splits.stored_names(train=request.train, val=request.val)
    # Over both splits, used or not, so that the classes do not depend on the mode.
    surveyed = [r for name in splits.present() for r in listing(name).records]
    encoding, class_names, doubts = _encoding_and_names(config, source, surveyed)
    records = {
        role: splits.part(role, _encoded(listing(name), encoding)) for role, name in chosen.items()
    }
    roots, notes = [source.root], [*notes_of(map(listing, chosen.values())), *doubts]
    notes += source.notes if isinstance(source, MaskFolders) else ()
    for extra in config.extra_train if request.train else []:
        other = _find(extra.dir, config)
        if not isinstance(other, Source):
            raise UserError(f"{other.root} has objects, and data.extra_train needs masks here.")
        if (listed := other.class_list()) and listed.names != class_names:
            raise UserError(
                f"{other.root} has the classes {listed.names}, and the main data set has "
                f"{class_names}. Sets in data.extra_train must number their classes alike."
            )
        stored = _splits(other, config)
        more = stored.listing(stored.stored_name(extra.split))
        named = config.model_copy(update={"class_names": class_names})
        own, *_ = _encoding_and_names(named, other, more.records)
        if own.kind == "binary" != encoding.kind and len(class_names) > 2:
            raise UserError(
                f"The masks in {other.root} are black and white, and the main set has "
                f"{len(class_names)} classes. If white is void, --set data.mask_format=index."
            )
        records["train"] += _encoded(more, own) * extra.repeat
        roots, notes = [*roots, other.root], [*notes, *more.notes]
    return Dataset(
        f"{source.name} layout in {source.root}{splits.remark}",
        class_names,
        records.get("train", []),
        records.get("val", []),
        ignore_label=config.ignore_label,
        roots=roots,
        files=splits.files,
        unused=splits.unused,
        notes=notes,
    )


def _splits(source: Source, config: SegmentationData) -> Splits:
    implied = source.implied_splits() if isinstance(source, MaskFolders) else ()
    return Splits(source.root, source.splits(), source.listing, config, implied)


def _find(directory: Path, config: SegmentationData) -> Source | object_sources.Source:
    def recognise(root: Path) -> Source | object_sources.Source | None:
        return (
            voc.recognise(root)
            or CityscapesMasks.recognise(root, config.ignore_label)
            or MaskFolders.recognise(root)
            or object_sources.recognise(root, needs_masks=True)
        )

    formats: list[Format[Source | object_sources.Source]] = [
        Format(MASKS, is_cityscapes_mask_of, MaskFolders),
        Format(MASKS, is_mask_of, MaskFolders),
        *object_sources.label_formats(None, needs_masks=True),
    ]
    source = locate(directory, config, recognise, formats, _EXPECTED)
    if not isinstance(source, MaskFolders):
        return source
    if not config.images:
        check_for_other_masks(source)
    count = config.num_classes or len(config.class_names or CITYSCAPES_CLASSES)
    is_plain = count == len(CITYSCAPES_CLASSES) and not config.colors
    return (is_plain and CityscapesFiles.of(source, config.ignore_label)) or source


def _encoded(listing: Listing, encoding: MaskEncoding) -> list[Record]:
    return [dataclasses.replace(record, encoding=encoding) for record in listing.records]


def _encoding_and_names(
    config: SegmentationData, source: Source, records: Sequence[Record]
) -> tuple[MaskEncoding, list[str], list[str]]:
    """Returns how to read the masks, the names of their classes, and warnings about either."""
    listed = source.class_list()
    paths = [p for r in records for p in (r.mask, *r.more_masks) if p and p.suffix != ".mat"]
    survey = Survey.of(paths)
    names, count = config.class_names or (listed.names if listed else []), config.num_classes
    if config.colors:
        encoding = by_colors(config.colors, config.ignore_label)
    elif config.mask_format == "auto":
        if paths and not (survey.pixels or survey.colors) and paths[0].suffix.lower() in _JPEG:
            raise UserError(
                f"{paths[0]} and the other masks are JPEGs, which cannot hold class ids exactly. "
                "Save them as PNGs or, if they are black and white, --set data.mask_format=binary"
            )
        colors = listed.colors if listed else None
        encoding = survey.encoding(colors, config.ignore_label, count or len(names))
    else:
        encoding = MaskEncoding(config.mask_format)

    notes = list(listed.notes) if listed and not config.class_names else []
    if not names and not count:
        is_two = encoding.kind in ("binary", "instances")
        is_voc = isinstance(source, voc.VocFolder) and not is_two and not config.colors
        if (
            config.mask_format == "auto"
            and encoding == INDEX
            and not is_voc
            and look_like_instances(paths)
        ):
            notes.append(
                "Each mask counts from 1 without a gap, as instance numbers do, and each number is "
                "taken for a class. If they are objects of one class, --set "
                "data.mask_format=instances. If they are classes, --set data.mask_format=index."
            )
        labels = survey.labels(encoding) - {config.ignore_label}
        names, count = (list(voc.VOC_CLASSES), None) if is_voc else ([], _count(labels, source))
    names = named_classes(names, count)
    if len(names) < 2:
        raise UserError(
            f"The class names must be two or more, in the order of their ids and background "
            f"included. Got {names}. Check --class_names."
        )
    if config.ignore_label == 255 < len(names):
        notes.append(
            f"The class {names[255]} has the id 255, which is ignored, so it is neither learnt nor "
            f"scored. To keep it, --set data.ignore_label={len(names)}."
        )
    return dataclasses.replace(encoding, ignore_label=config.ignore_label), names, notes


def _count(labels: set[int], source: Source) -> int:
    """Counts unnamed classes, and refuses grey levels and soft edges that would pass for many."""
    count = max([1, *labels]) + 1
    if count > min(_MAX_UNNAMED_CLASSES, 4 * len(labels) + 32):
        raise UserError(
            f"The masks in {source.root} hold the values {first_few(map(str, sorted(labels)), 8)}, "
            "which do not look like class ids from 0. For black and white with soft edges, --set "
            "data.mask_format=binary. For a grey level per class, list them in data.colors. If "
            f"they are ids, --set data.num_classes={count}."
        )
    return count


def _with_sbd(dataset: Dataset) -> Dataset:
    """Adds SBD's images. Where an image is in both sets, VOC's finer mask is used."""
    own, sbd = (
        find_dataset(downloaded(name), voc.recognise, "its images and masks")
        for name in ("voc2012", "sbd")
    )
    known = [*dataset.train, *own.listing("val").records]
    more = without([*sbd.listing("train").records, *sbd.listing("val").records], known)
    return dataclasses.replace(dataset, train=[*dataset.train, *more], roots=[own.root, sbd.root])
