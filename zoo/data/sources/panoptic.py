"""Opens a data set of panoptic labels, of images or of clips, in any layout."""

import dataclasses
from pathlib import Path

from zoo.config.sections.data import PanopticData, VideoData
from zoo.data.readers.layout.finding import NoDataError, find_dataset
from zoo.data.readers.layout.pairing import PairedReader
from zoo.data.readers.masks.mask_folders import MASKS
from zoo.data.readers.panoptic import LAYOUTS, Layout
from zoo.data.readers.panoptic.cityscapes import CityscapesInstanceFiles
from zoo.data.records import SEGMENT_KEYS, Dataset, Listing, Record
from zoo.data.sources import detection as object_sources
from zoo.data.sources import painting
from zoo.data.sources.base import DataSource, Request, register_source
from zoo.data.sources.descriptions import LabelDescription, describe
from zoo.data.sources.locating import Format, layout_error, locate
from zoo.data.sources.splitting import Splits, notes_of
from zoo.errors import UserError

_Reader = Layout | object_sources.Source


def _read_images(config: PanopticData, root: Path, request: Request) -> Dataset:
    if isinstance(source := _find(root, config), Layout):
        return _open_layout(config, source, request)
    return _open_painted(config, source, request)


def _read_clips(config: VideoData, root: Path, request: Request) -> Dataset:
    if not isinstance(layout := _find(root, config), Layout):
        raise _no_clips(layout.root)
    dataset = _open_layout(config, layout, request)
    if any(record.clip is None for record in (*dataset.train, *dataset.val)):
        raise _no_clips(layout.root)
    return dataset


SOURCE = register_source(DataSource(PanopticData, _read_images, lambda _: "panoptic"))
VIDEO_SOURCE = register_source(DataSource(VideoData, _read_clips, lambda _: "video"))


def _open_layout(config: PanopticData, layout: Layout, request: Request) -> Dataset:
    """Opens panoptic labels, and their depth maps if those exist and are asked for."""
    if config.crowds_as_objects:
        raise UserError(f"{layout.root} has panoptic labels. Leave data.crowds_as_objects out.")
    description = describe(config, layout.root, layout.default_description())
    roles, roots = _splits(layout, description, config), [layout.root]
    splits: dict[str, list[Record]] = {"train": [], "val": []}
    chosen = roles.stored_names(train=request.train, val=request.val)
    for role, name in chosen.items():
        splits[role] = roles.part(role, roles.listing(name).records)
    for extra in config.extra_train if request.train else []:
        if not isinstance(other := _find(extra.dir, config), Layout):
            raise UserError(
                f"{other.root} has objects, and data.extra_train needs panoptic labels."
            )
        roots.append(other.root)
        own = describe(config, other.root, other.default_description())
        if any(
            getattr(own, k) != getattr(description, k)
            for k in ("class_names", "things", "ignore_label")
        ):
            raise UserError(
                f"{other.root} has other classes, things or another ignored label than "
                f"{layout.root}. Sets in data.extra_train must be labelled alike."
            )
        more = _splits(other, own, config)
        splits["train"] += list(more.listing(more.stored_name(extra.split)).records) * extra.repeat

    records = [record for split in splits.values() for record in split]
    has_depth = request.depth and any("depth" in record.keys for record in records)
    splits = {name: [_with_depth(r, has_depth) for r in split] for name, split in splits.items()}
    notes = layout.notes if isinstance(layout, PairedReader) else ()
    return Dataset(
        f"{layout.name} layout in {layout.root}{roles.remark}",
        description.class_names,
        splits["train"],
        splits["val"],
        ignore_label=description.ignore_label,
        category_ids=layout.category_ids(),
        things=description.things,
        divisor=description.divisor,
        max_depth=description.max_depth if has_depth else None,
        vpq_windows=description.vpq_windows,
        roots=roots,
        files=[*layout.documents(), *roles.files],
        unused=roles.unused,
        notes=[*notes, *notes_of(map(roles.listing, chosen.values()))],
    )


def _splits(layout: Layout, description: LabelDescription, config: PanopticData) -> Splits:
    def read(split: str) -> Listing:
        classes = dict.fromkeys(description.class_names)
        return Listing(layout.records(split, description), classes)

    return Splits(layout.root, layout.splits(), read, config)


def _find(directory: Path, config: PanopticData) -> _Reader:
    def recognise(root: Path) -> _Reader | None:
        panoptic = next(filter(None, (layout.recognise(root) for layout in LAYOUTS)), None)
        return panoptic or object_sources.recognise(root, needs_masks=True)

    expected = f"the layout of {', '.join(layout.name for layout in LAYOUTS)}"
    if not isinstance(config, VideoData):
        formats: list[Format[_Reader]] = [
            Format(MASKS, CityscapesInstanceFiles.fits, CityscapesInstanceFiles),
            *object_sources.label_formats(None, needs_masks=True),
        ]
        return locate(
            directory, config, recognise, formats, f"{expected}, polygons or instance masks"
        )
    if config.images:
        raise UserError("The video recipe reads its own layouts. Leave --images and --labels out.")
    try:
        return find_dataset(directory, recognise, expected)
    except NoDataError as error:
        advice = "Convert other labels, such as MOTS' instances, to one of those."
        raise layout_error(f"{error} {advice}", directory) from None


def _open_painted(config: PanopticData, source: object_sources.Source, request: Request) -> Dataset:
    """Opens objects as panoptic labels: each class is a thing, on a background of stuff."""
    if config.things is not None or config.description is not None:
        raise UserError(
            f"All classes of {source.root} are things. Leave data.things and description out."
        )
    dataset = painting.open_painted(config, source, SEGMENT_KEYS, request)
    things = range(1, dataset.num_classes)
    return dataclasses.replace(dataset, things=things, divisor=config.divisor or dataset.divisor)


def _no_clips(root: Path) -> UserError:
    return UserError(
        f"{root} holds single images, and the video recipe needs clips in the layout of STEP, DVPS "
        "or DAVIS. Use the panoptic recipe."
    )


def _with_depth(record: Record, is_wanted: bool) -> Record:
    if not is_wanted:
        return dataclasses.replace(
            record, maps=tuple(m for m in record.maps if "depth" not in m.keys)
        )
    if "depth" in record.keys:
        return record
    return record.with_error(
        f"{record.image} has no depth map, and other frames have. Add one; 0 means unknown."
    )
