"""Gives every task its splits: those that a reader lists, those that only show, or a new one."""

import contextlib
import functools
import logging
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from zoo.config.sections.data import DataConfig, DetectionData, SegmentationData
from zoo.data.holdout import hold_out, name_hash
from zoo.data.readers.layout.dividing import divide
from zoo.data.readers.layout.finding import full_split_name, spellings, subfolders
from zoo.data.readers.layout.missing_splits import report_unread_validation, require_undamaged
from zoo.data.readers.layout.pairing import IMAGE_WORDS, WHOLE
from zoo.data.readers.layout.split_lists import Division, SplitLists
from zoo.data.readers.layout.split_names import kind_of
from zoo.data.records import Listing, Record
from zoo.errors import UserError, counted

_log = logging.getLogger(__name__)

_LIKE_VAL = ("val", "dev", "eval", "holdout")


class Splits:
    """Finds a data set's splits, and decides which are used for "train" and for "val".

    Args:
        stored: The splits that the reader knows of. `read` lists one of them.
        implied: Those of them that a reader finds by looking further, as `split_rules` 1 does not.
        is_listed: The reader has parsed all splits already, so that it is cheap to look within the
            training split even if there is a validation split.

    Attributes:
        names: The splits. Where lists, a column or paths divide a stored split, its parts.
        val_split: That of the settings, or `dev`, `eval` or `holdout` where the data has no `val`.
    """

    def __init__(
        self,
        root: Path,
        stored: Sequence[str],
        read: Callable[[str], Listing],
        config: DataConfig,
        implied: Collection[str] = (),
        *,
        is_listed: bool = False,
    ) -> None:
        self._root, self._config, self._read = root, config, functools.cache(read)
        looks_further = config.split_rules > 1  # A run keeps the split that it was started with.
        if not looks_further and config.val_split in ("train", "val", WHOLE):
            stored = [name for name in stored if name not in implied]
        self._whole = _undivided(stored, config, is_listed)
        division = self._divided(stored) if looks_further else self._divided_by_nearby_lists(stored)
        self._division = division or Division("", {})
        self.names = [name for name in stored if not division or name != self._whole]
        self.names += self._division.splits
        self._names_of_whole = (WHOLE, *stored) if division and len(stored) == 1 else ()
        kinds = _LIKE_VAL if looks_further else ()
        like_val = [name for kind in kinds for name in self.names if kind_of(name) == kind]
        is_missing = config.val_split == "val" and not spellings("val", self.names)
        self._holds_out = is_missing and not (like_val and len(self.names) > 1)
        self.val_split = like_val[0] if is_missing and not self._holds_out else config.val_split
        val = config.train_split if self._holds_out else self.val_split
        self._asked = {"train": config.train_split, "val": val}
        self._sides: tuple[list[Record], list[Record]] | None = None

    @property
    def remark(self) -> str:
        """Says what divides the data, for its description. It is empty if the reader knew."""
        return f" (split by {self._division.by})" if self._division.splits else ""

    @property
    def files(self) -> Sequence[Path]:
        """The tables that the splits were read from."""
        return self._division.files

    @property
    def unused(self) -> list[Record]:
        """The records that were listed, and belong to neither the training nor the validation."""
        used = self.present()
        parts = (part for name, part in self._division.splits.items() if name not in used)
        return [record for part in parts for record in part.records]

    def listing(self, name: str) -> Listing:
        if name in self._division.splits:
            return self._division.splits[name]
        return self._read(self._names_of_whole[-1] if name in self._names_of_whole else name)

    def stored_name(self, split: str) -> str:
        """Returns the name under which the data stores `split`.

        An undivided data set serves as "train" and as "all", and as "test" if its folder is called
        so. But a lone "val" or "test" is not "train".
        """
        names = self.names
        if split in self._names_of_whole and split not in names:
            return WHOLE
        has_parts = spellings("train", names) or spellings("val", names)
        if split == "train" and "trainval" in names and not has_parts:
            return "trainval"
        if split == "train" and not spellings("train", names) and self._has_unnamed_rest():
            return WHOLE
        is_for_scores = spellings("val", names) or spellings("test", names)
        is_whole = split == WHOLE or (split == "train" and not is_for_scores)
        is_whole |= names == [WHOLE] and bool(spellings(split, [self._root.absolute().name]))
        if len(names) == 1 and is_whole:
            return names[0]
        if not spellings(split, names):
            require_undamaged(self._root, split)
        return full_split_name(split, names, self._root)

    def stored_names(self, *, train: bool, val: bool) -> dict[str, str]:
        """Returns the split for each role that is asked for, and says which others are not used."""
        roles = ["train"] * train + ["val"] * val
        if self._holds_out and roles == ["val"]:
            _log.warning(
                "%s has no validation split, so only the fifth that training holds out is scored. "
                "--set data.val_split=%s scores every image.",
                self._root,
                WHOLE if len(self.names) == 1 else self._asked["train"],
            )
        chosen = {role: self.stored_name(self._asked[role]) for role in roles}
        for name in self.names if train and val else ():
            part = self._division.splits.get(name)
            # VOC has a list for each class, and `trainval` has the images of two other splits.
            is_notable = kind_of(name) != "train" and (kind_of(name) or len(self.names) < 6)
            if name not in chosen.values() and is_notable:
                size = f" ({counted(len(part.records), 'image')})" if part else ""
                _log.info(
                    "The split %s%s is not used. --set data.val_split=%s scores it.",
                    name,
                    size,
                    name,
                )
        return chosen

    def present(self) -> list[str]:
        """Returns the stored names of the training and validation splits that exist."""
        stored = []
        for split in self._asked.values():
            with contextlib.suppress(UserError):  # `stored_names` raises it, if it matters.
                stored.append(self.stored_name(split))
        return list(dict.fromkeys(stored))

    def part(self, role: str, records: Sequence[Record]) -> list[Record]:
        """Returns the records of a stored split that go to `role`, "train" or "val"."""
        if not records:
            raise UserError(f"The {role} split in {self._root} has no images. Check the folder.")
        if not self._holds_out:
            return list(records)
        if self._sides is None:
            report_unread_validation(self._root, records)
            self._sides = hold_out(records, self._config, self._root)
        training, validation = self._sides
        if role == "train":
            _log.info(
                "There is no validation split, so %d of the %d images are held out, the same ones "
                "each time. --set data.val_split=train trains and scores on all.",
                len(validation),
                len(records),
            )
        return list(training if role == "train" else validation)

    def _has_unnamed_rest(self) -> bool:
        """Tells whether some images have no split's name, and none of them is in a named split."""
        if WHOLE not in self.names or len(self.names) < 2:
            return False
        images = {name: {str(r.image) for r in self.listing(name).records} for name in self.names}
        rest = images.pop(WHOLE)
        return all(map(rest.isdisjoint, images.values()))

    def _divided(self, stored: Sequence[str]) -> Division | None:
        if self._whole is None:
            return None
        division = divide(self._root, self._whole, self._read(self._whole), self._config)
        others = {kind_of(name) or name for name in stored if name != self._whole}
        is_new = division and others.isdisjoint(kind_of(name) or name for name in division.splits)
        return division if is_new else None

    def _divided_by_nearby_lists(self, stored: Sequence[str]) -> Division | None:
        is_named = any(spellings(usual, stored) for usual in ("train", "val", "test"))
        has_lists = isinstance(self._config, DetectionData | SegmentationData)
        if len(stored) != 1 or is_named or not has_lists:
            return None
        whole = self._read(stored[0])
        is_packed = any(record.image_file is None for record in whole.records)
        return None if is_packed else SplitLists(self._root, whole, self._config).divide()


def _undivided(stored: Sequence[str], config: DataConfig, is_listed: bool) -> str | None:
    """Returns the stored split that may hold several: one without a name, or else "train"."""
    if len(stored) == 1:
        return None if spellings("val", stored) or spellings("test", stored) else stored[0]
    if WHOLE in stored:  # A reader has recognised only some of the splits' names.
        return WHOLE
    training = spellings(config.train_split, stored)
    has_val = spellings(config.val_split, stored)
    return training[0] if len(training) == 1 and (is_listed or not has_val) else None


def is_for_scoring(folder: Path) -> bool:
    """Tells whether a folder is one split, such as `test` or `val/images`, that is not "train"."""
    named = folder.parent if re.fullmatch(IMAGE_WORDS, folder.name, re.I) else folder
    inner = (name for child in subfolders(folder) for name in (child, *subfolders(child)))
    is_divided = any(kind_of(each.name) in ("val", "test") for each in inner)
    return kind_of(named.name) not in (None, "train") and not is_divided


def notes_of(listings: Iterable[Listing]) -> list[str]:
    return list(dict.fromkeys(note for listing in listings for note in listing.notes))


def shuffled(records: Sequence[Record]) -> list[Record]:
    """Shuffles records into an order that depends only on their names."""
    return sorted(records, key=lambda record: name_hash(record.name))
