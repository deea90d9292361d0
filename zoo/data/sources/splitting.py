"""Finds the splits that the settings name, and makes a validation split where there is none."""

import contextlib
import hashlib
import logging
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from zoo.config.sections.data import DataConfig
from zoo.data.readers.layout.finding import full_split_name, spellings, subfolders
from zoo.data.records import Listing, Record
from zoo.errors import UserError

_log = logging.getLogger(__name__)

_SHARE = 0.2


class Splits:
    """Decides which of the stored splits, `names`, are used for "train" and for "val"."""

    def __init__(self, names: Collection[str], config: DataConfig, root: Path) -> None:
        self._names, self._root = names, root
        self._holds_out = config.val_split == "val" and not spellings("val", names)
        val = config.train_split if self._holds_out else config.val_split
        self._asked = {"train": config.train_split, "val": val}

    def stored_names(self, *, train: bool, val: bool) -> dict[str, str]:
        roles = ["train"] * train + ["val"] * val
        if self._holds_out and roles == ["val"]:
            _log.warning(
                "%s has no validation split, so only the fifth that training holds out is scored. "
                "--set data.val_split=%s scores every image.",
                self._root,
                "all" if len(self._names) == 1 else self._asked["train"],
            )
        return {role: stored_name(self._asked[role], self._names, self._root) for role in roles}

    def present(self) -> list[str]:
        """Returns the stored names of the training and validation splits that exist."""
        stored = []
        for split in self._asked.values():
            with contextlib.suppress(UserError):
                stored.append(stored_name(split, self._names, self._root))
        return list(dict.fromkeys(stored))

    def part(self, role: str, records: Sequence[Record]) -> list[Record]:
        """Returns the records of a stored split that go to `role`, "train" or "val"."""
        if not records:
            raise UserError(f"The {role} split in {self._root} has no images. Check the folder.")
        if not self._holds_out:
            return list(records)
        training, validation = hold_out(records, self._root)
        if role == "train":
            for folder in self._root, *subfolders(self._root):
                for name in spellings("val", [path.name for path in subfolders(folder)]):
                    if not any(Path(str(r.image)).is_relative_to(folder / name) for r in records):
                        _log.warning("%s is not used: no labels were found for it.", folder / name)
            if 1 < len(self._names) < 5:
                _log.info("The splits are %s; data.val_split can name one.", ", ".join(self._names))
            _log.info(
                "There is no validation split, so %d of the %d images are held out, the same ones "
                "each time. --set data.val_split=train trains and scores on all.",
                len(validation),
                len(records),
            )
        return training if role == "train" else validation


def stored_name(split: str, names: Collection[str], root: Path) -> str:
    """Returns the name under which the data stores `split`.

    An undivided data set serves as "train" and as "all", but a lone "val" or "test" is not "train".
    """
    if (
        split == "train"
        and "trainval" in names
        and not spellings("train", names) + spellings("val", names)
    ):
        return "trainval"
    is_for_scores = spellings("val", names) or spellings("test", names)
    is_whole = len(names) == 1 and (split == "all" or (split == "train" and not is_for_scores))
    return next(iter(names)) if is_whole else full_split_name(split, names, root)


def notes_of(listings: Iterable[Listing]) -> list[str]:
    return list(dict.fromkeys(note for listing in listings for note in listing.notes))


def hold_out(records: Sequence[Record], root: object) -> tuple[list[Record], list[Record]]:
    """Returns training and validation records, about four to one.

    Neighbouring frames are nearly the same picture, so clips stay whole, and of a single clip the
    end is held out. Otherwise a name decides its side, which new files then do not change.
    Each class of two images or more is on both sides.
    """
    if len(records) < 2:
        raise UserError(f"{root} has too few images to hold any out. Set data.val_split to train.")
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.clip or _original(record), []).append(record)
    if len(groups) == 1:
        kept = len(records) - max(round(_SHARE * len(records)), 1)
        return list(records[:kept]), list(records[kept:])

    hashes = {key: _name_hash(_original(group[0])) for key, group in groups.items()}
    by_class: dict[int | None, dict[str, float]] = {}
    for key, group in groups.items():
        by_class.setdefault(group[0].label, {})[key] = hashes[key]
    held = {key for own in by_class.values() for key in _lowest(own)} or set(_lowest(hashes))
    return (
        [record for key, group in groups.items() if key not in held for record in group],
        [record for key, group in groups.items() if key in held for record in group],
    )


def shuffled(records: Sequence[Record]) -> list[Record]:
    """Shuffles records into an order that depends only on their names."""
    return sorted(records, key=lambda record: _name_hash(record.name))


def _lowest(hashes: dict[str, float]) -> list[str]:
    """Returns the keys whose hash is below the held-out share: at least one, and never all."""
    count = min(max(sum(value < _SHARE for value in hashes.values()), 1), len(hashes) - 1)
    return sorted(hashes, key=hashes.__getitem__)[:count]


def _original(record: Record) -> str:
    """Returns the name that Roboflow's augmented copies of an image share."""
    return record.name.partition(".rf.")[0]


def _name_hash(name: str) -> float:
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).digest()
    return int.from_bytes(digest[:4]) / 2**32
