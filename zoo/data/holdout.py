"""Holds images out: a fifth for validation where the data has no such split, or folds."""

import collections
import contextlib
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
_MIN_SHARE = 0.1  # A few stray photos could otherwise be all that is scored, beside long videos.
_MAX_SHARE = 1 / 3  # A long video could otherwise take most of a class with it.
_MASKS_READ = 3  # Of each video, to learn which classes it shows.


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


def in_folds(records: Sequence[Record], count: int) -> list[Group]:
    """Deals the records out into up to `count` folds, each with about its share of every class.

    Copies of an image stay together. So do a video's frames, in pieces that fit into a fold.
    """
    size = -(-len(records) // count)
    videos = duplicates.videos(records)
    pieces = [video[n : n + size] for video in videos for n in range(0, len(video), size)]
    copies = duplicates.exact_copies(records) + duplicates.augmented_copies(records)
    groups = _connected(len(records), copies + pieces)
    if len(groups) < 2:
        raise UserError("There are too few different images to hold any out. Label more.")
    folds: list[Group] = [[] for _ in range(count)]
    sizes: collections.Counter[tuple[int, int | None]] = collections.Counter()
    for group in sorted(groups, key=lambda own: (-len(own), name_hash(records[own[0]].name))):
        label = records[group[0]].label
        _, _, emptiest = min((sizes[n, label], len(fold), n) for n, fold in enumerate(folds))
        folds[emptiest] += group
        sizes[emptiest, label] += len(group)
    return list(filter(None, folds))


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
    """Holds images that go to one side together. Those of the lowest `rank` are held out first.

    Attributes:
        sizes: The number of its images with each `label`. Only classification has several.
        classes: Those labels, and the classes of its objects or pixels.
    """

    rank: float
    positions: Group
    sizes: collections.Counter[int | None]
    classes: set[int | None]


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
        frames = {n for video in videos for n in video if not records[n].clip}
        related = _connected(len(records), [*groups, *copies, *videos])
        self._units = sorted(_unit(records, positions, frames) for positions in related)
        self._sizes = collections.Counter(record.label for record in records)
        self._held: set[int] = set()
        self._held_sizes: collections.Counter[int | None] = collections.Counter()
        self._training_units = collections.Counter(n for unit in self._units for n in unit.classes)

        group_of = {position: group[0] for group in groups for position in group}
        joined = []
        for unit in self._units:
            if len({group_of.get(n, n) for n in unit.positions}) > 1:
                joined.append(unit)
            elif unit.positions[0] in held:
                self._move(unit)
        for unit in joined:
            if unit.rank < _SHARE and self._fits(unit, _MAX_SHARE):
                self._move(unit)

    def held(self) -> set[int]:
        """Returns the held-out positions. It is empty if no unit can be spared from training."""
        by_label = collections.defaultdict(list)
        for unit in self._units:
            for label in unit.sizes:
                by_label[label].append(unit)
        for label, units in by_label.items():
            if self._held_sizes[label] == self._sizes[label]:
                self._move(units[-1])
        for label, units in by_label.items():
            self._top_up(label, units)
        return self._held

    def _top_up(self, label: int | None, units: list[_Unit]) -> None:
        """Holds out more where chance has left a label with few validation images, or none."""
        for unit in units:
            count = self._held_sizes[label]
            is_needed = count < _MIN_SHARE * self._sizes[label] and len(unit.positions) > 1
            if (is_needed or not count) and self._fits(unit, 0.5):
                self._move(unit)
        if not self._held_sizes[label] and (spare := list(filter(self._can_spare, units))):
            self._move(min(spare, key=lambda unit: len(unit.positions)))

    def _fits(self, unit: _Unit, share: float) -> bool:
        """Tells whether `unit` can be held out, and at most `share` of each label then is."""
        return self._can_spare(unit) and all(
            self._held_sizes[label] + count <= share * self._sizes[label]
            for label, count in unit.sizes.items()
        )

    def _can_spare(self, unit: _Unit) -> bool:
        """Tells whether `unit` is trained on, and all its classes would be without it."""
        is_held = unit.positions[0] in self._held
        return not is_held and all(self._training_units[label] > 1 for label in unit.classes)

    def _move(self, unit: _Unit) -> None:
        """Moves a unit to the other side."""
        if unit.positions[0] in self._held:
            self._held_sizes.subtract(unit.sizes)
            self._training_units.update(unit.classes)
        else:
            self._held_sizes.update(unit.sizes)
            self._training_units.subtract(unit.classes)
        self._held.symmetric_difference_update(unit.positions)


def _unit(records: Sequence[Record], positions: Group, frames: set[int]) -> _Unit:
    members = [records[n] for n in positions]
    filmed = [records[n] for n in positions if n in frames]
    names = [_NUMBER.sub("", _name(frame)) for frame in filmed] or list(map(_name, members))
    # Of copies, the shortest name is most likely the one that was there first.
    rank = name_hash(min(names, key=lambda name: (len(name), name)))
    sizes = collections.Counter(record.label for record in members)
    classes = set(sizes).union(*(record.classes for record in members))
    for frame in filmed[:: max(len(filmed) // _MASKS_READ, 1)]:
        classes |= _classes_in_mask(frame)
    return _Unit(rank, positions, sizes, classes)


def _classes_in_mask(record: Record) -> set[int]:
    for maps in record.all_maps:
        if "mask" in maps.keys:
            with contextlib.suppress(UserError):  # The data check reports such a file.
                return set(np.unique(maps.read()[maps.keys.index("mask")]).tolist())
    return set()


def _connected(count: int, groups: Iterable[Group]) -> list[Group]:
    """Joins the groups that share a position. Any other position below `count` stays alone."""
    edges = np.array([(group[0], n) for group in groups for n in group], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), (count, count))
    components = collections.defaultdict(list)
    for position, label in enumerate(csgraph.connected_components(graph, directed=False)[1]):
        components[label].append(position)
    return list(components.values())
