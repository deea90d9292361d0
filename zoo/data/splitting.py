"""Holds validation data out of a data set that has none."""

import hashlib
from collections.abc import Sequence

from zoo.data.records import Record
from zoo.errors import UserError

_SHARE = 0.2


def hold_out(records: Sequence[Record], place: object) -> tuple[list[Record], list[Record]]:
    """Returns training and validation records, about four to one.

    Neighbouring frames are nearly the same picture, so clips stay whole, and of a single clip the
    end is held out. Otherwise a name decides its side, which new files then do not change.
    """
    if len(records) < 2:
        raise UserError(
            f"{place} has too few images to hold any out. Set data.train_split and "
            "data.val_split to all."
        )
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.clip or record.name, []).append(record)
    if len(groups) == 1:
        kept = len(records) - max(round(_SHARE * len(records)), 1)
        return list(records[:kept]), list(records[kept:])

    lots = {key: _lot(group[0].name) for key, group in groups.items()}
    count = min(max(sum(lot < _SHARE for lot in lots.values()), 1), len(lots) - 1)
    held = set(sorted(lots, key=lots.__getitem__)[:count])
    return (
        [record for key, group in groups.items() if key not in held for record in group],
        [record for key, group in groups.items() if key in held for record in group],
    )


def shuffled(records: Sequence[Record]) -> list[Record]:
    """In an order that depends on their names alone."""
    return sorted(records, key=lambda record: _lot(record.name))


def _lot(name: str) -> float:
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).digest()
    return int.from_bytes(digest[:4]) / 2**32
