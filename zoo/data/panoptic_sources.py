"""Opens a data set of panoptic labels, of images or of clips, in any layout."""

import dataclasses
import logging
from pathlib import Path

from zoo.config.sections import PanopticData, VideoData
from zoo.data.descriptions import Meaning, describe
from zoo.data.readers.finding import find_dataset, full_split_name, spellings
from zoo.data.readers.panoptic import LAYOUTS, Layout
from zoo.data.records import Dataset, Record
from zoo.data.splitting import hold_out
from zoo.errors import UserError

_log = logging.getLogger(__name__)


def open_segments(
    config: PanopticData, place: Path, depth: bool, *, train: bool, val: bool
) -> Dataset:
    """With `depth`, the records have it if all of them can."""
    layout = _find(place)
    meaning = describe(config, layout.root, layout.usual_description())
    splits = {
        "val": _records(layout, config.val_split, meaning) if val else [],
        "train": _records(layout, config.train_split, meaning) if train else [],
    }
    for extra in config.extra_train if train else []:
        other = _find(extra.dir)
        own = describe(config, other.root, other.usual_description())
        if any(
            getattr(own, k) != getattr(meaning, k)
            for k in ("class_names", "things", "ignore_label")
        ):
            raise UserError(
                f"{other.root} has other classes, things or another ignored label than "
                f"{layout.root}. Sets in data.extra_train must be labelled alike."
            )
        splits["train"] += _records(other, extra.split, own) * extra.repeat

    records = [record for each in splits.values() for record in each]
    if isinstance(config, VideoData) and any(record.clip is None for record in records):
        raise UserError(
            f"{layout.root} holds single images, and the video recipe needs clips in the layout of "
            "STEP, DVPS or DAVIS. Use the panoptic recipe."
        )
    has_depth = depth and any("depth" in record.keys for record in records)
    splits = {name: [_with_depth(r, has_depth) for r in each] for name, each in splits.items()}
    return Dataset(
        f"{layout.name} layout in {layout.root}",
        meaning.class_names,
        splits["train"],
        splits["val"],
        meaning.ignore_label,
        layout.category_ids(),
        things=meaning.things,
        divisor=meaning.divisor,
        max_depth=meaning.max_depth if has_depth else None,
        vpq_windows=meaning.vpq_windows,
    )


def _find(directory: Path) -> Layout:
    def recognise(root: Path) -> Layout | None:
        return next(filter(None, (layout.recognise(root) for layout in LAYOUTS)), None)

    *names, last = (layout.name for layout in LAYOUTS)
    return find_dataset(directory, recognise, f"the layout of {', '.join(names)} or {last}")


def _records(layout: Layout, split: str, meaning: Meaning) -> list[Record]:
    """Of data in one piece, "all" is the whole, and "train" and "val" are parts."""
    names = layout.splits()
    is_whole = len(names) == 1 and not spellings("val", names)
    is_part = is_whole and split in ("train", "val")
    if len(names) == 1 and (is_part or split == "all"):
        name = names[0]
    else:
        name = full_split_name(split, names, layout.root)
    if not (records := layout.records(name, meaning)):
        raise UserError(f"The split {name!r} in {layout.root} has no images. Check the folder.")
    if not is_part:
        return records
    training, validation = hold_out(records, layout.root)
    if split == "train":
        return training
    _log.info(
        "%s has no validation split, so %d of its %d images are held out. The split 'all' is all.",
        layout.root,
        len(validation),
        len(records),
    )
    return validation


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
