"""Holds out about a fifth of the images for validation, where the data has no such split."""

import collections
import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from zoo.config.sections.data import DataConfig
from zoo.data import duplicates
from zoo.data.duplicates import Group
from zoo.data.records import Record
from zoo.errors import UserError

_NUMBER = re.compile(r"\d+\D*$")  # A frame's name without it stays the same as frames are added.
_SHARE = 0.2
_MAX_SHARE = 1 / 3  # A long video could otherwise take most of a class with it.


def hold_out(
    records: Sequence[Record], config: DataConfig, root: object
) -> tuple[list[Record], list[Record]]:
    """Returns training and validation records, about four to one.

    An image's name decides its side, which new files then do not change. Copies of an image stay
    together, and so do the frames of a video. Each class is on both sides if that allows it.
    """
    if len(records) < 2:
        raise UserError(f"{root} has too few images to hold any out. Set data.val_split to train.")
    by_name: dict[str, Group] = {}
    for position, record in enumerate(records):
        by_name.setdefault(record.clip or _name(record), []).append(position)
    groups = list(by_name.values())
    held = _end_of(groups[0]) if len(groups) == 1 else _held_by_name(records, groups)
    if config.split_rules > 1 and len(groups) > 1:
        held = _without_leaks(records, groups, held)
    order = [position for group in groups for position in group]
    return [records[n] for n in order if n not in held], [records[n] for n in order if n in held]


def name_hash(name: str) -> float:
    """Returns a number in 0..1 that looks random, and depends on nothing but `name`."""
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).digest()
    return int.from_bytes(digest[:4]) / 2**32


def _name(record: Record) -> str:
    return duplicates.original_name(record.name)


def _end_of(video: Group) -> set[int]:
    return set(video[-max(round(_SHARE * len(video)), 1) :])


def _held_by_name(records: Sequence[Record], groups: list[Group]) -> set[int]:
    def lowest(own: list[Group]) -> list[int]:
        """Takes the groups whose hash is below the share: at least one, and never all."""
        hashes = {group[0]: name_hash(_name(records[group[0]])) for group in own}
        count = min(max(sum(value < _SHARE for value in hashes.values()), 1), len(own) - 1)
        return [n for group in sorted(own, key=lambda g: hashes[g[0]])[:count] for n in group]

    by_class = collections.defaultdict(list)
    for group in groups:
        by_class[records[group[0]].label].append(group)
    return {n for own in by_class.values() for n in lowest(own)} or set(lowest(groups))


def _without_leaks(records: Sequence[Record], groups: list[Group], held: set[int]) -> set[int]:
    """Changes `held` so that copies and the frames of a video are on one side."""
    copies = duplicates.exact_copies(records) + duplicates.augmented_copies(records)
    videos = duplicates.videos(records)
    if not (copies or videos):
        return held
    if whole := _Sides(records, groups, copies, videos, held).held():
        return whole
    # No video can be spared, as each is all that its class has. Their ends leak the least.
    frames = {position for video in videos for position in video}
    ends = (held - frames).union(*map(_end_of, videos))
    unclipped = [group for group in groups if not records[group[0]].clip]
    return _Sides(records, unclipped, copies, [], ends).held() or held


class _Unit(NamedTuple):
    """Holds images that go to one side together. Those of the lowest `rank` are held out first."""

    rank: float
    positions: Group
    classes: collections.Counter[int | None]


class _Sides:
    """Puts related images on one side, and moves others only to keep a class on both sides.

    `groups` are together in `held` already, and `copies` and `videos` may not be.
    """

    def __init__(
        self,
        records: Sequence[Record],
        groups: list[Group],
        copies: list[Group],
        videos: list[Group],
        held: set[int],
    ) -> None:
        self._sizes = collections.Counter(record.label for record in records)
        self._held: set[int] = set()
        self._held_sizes: collections.Counter[int | None] = collections.Counter()
        group_of = {position: group[0] for group in groups for position in group}
        frames = {n for video in videos for n in video if not records[n].clip}
        self._units, joined = [], []
        for positions in _connected(len(records), [*groups, *copies, *videos]):
            # Of copies, the shortest name is most likely the one that was there first.
            names = [_NUMBER.sub("", _name(records[n])) for n in positions if n in frames]
            names = names or [_name(records[n]) for n in positions]
            rank = name_hash(min(names, key=lambda name: (len(name), name)))
            unit = _Unit(rank, positions, collections.Counter(records[n].label for n in positions))
            self._units.append(unit)
            if len({group_of.get(n, n) for n in positions}) > 1:
                joined.append(unit)
            elif positions[0] in held:
                self._move(unit)
        for unit in sorted(joined):
            if unit.rank < _SHARE and self._fits(unit, _MAX_SHARE):
                self._move(unit)

    def held(self) -> set[int]:
        """Returns the held-out positions. It is empty if no unit can be spared from training."""
        by_class = collections.defaultdict(list)
        for unit in sorted(self._units):
            for label in unit.classes:
                by_class[label].append(unit)
        for label, units in by_class.items():
            if self._held_sizes[label] == self._sizes[label]:
                self._move(units[-1])
        for label, units in by_class.items():
            if not self._held_sizes[label]:
                small = (unit for unit in units if self._fits(unit, 0.5))
                by_size = sorted(units, key=lambda unit: len(unit.positions))
                spare = (unit for unit in by_size if self._can_spare(unit))
                if chosen := next(small, None) or next(spare, None):
                    self._move(chosen)
        return self._held

    def _fits(self, unit: _Unit, share: float) -> bool:
        """Tells whether at most `share` of each class would be held out, with `unit`."""
        return all(
            self._held_sizes[label] + count <= share * self._sizes[label]
            for label, count in unit.classes.items()
        )

    def _can_spare(self, unit: _Unit) -> bool:
        return all(
            self._held_sizes[n] + count < self._sizes[n] for n, count in unit.classes.items()
        )

    def _move(self, unit: _Unit) -> None:
        """Moves a unit to the other side."""
        is_held = unit.positions[0] in self._held
        (self._held_sizes.subtract if is_held else self._held_sizes.update)(unit.classes)
        self._held.symmetric_difference_update(unit.positions)


def _connected(count: int, groups: Iterable[Group]) -> list[Group]:
    """Joins the groups that share a position. Any other position below `count` stays alone."""
    edges = np.array([(group[0], n) for group in groups for n in group], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), (count, count))
    components = collections.defaultdict(list)
    for position, label in enumerate(csgraph.connected_components(graph, directed=False)[1]):
        components[label].append(position)
    return list(components.values())
