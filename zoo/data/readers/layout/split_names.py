"""Recognises the names of splits, in the paths of images and in a table's column."""

import collections
import functools
import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from zoo.data.readers.layout.pairing import HOLDOUT, IMAGE_WORDS
from zoo.data.readers.tables import LABEL_HEADING, Row, heading_row

_WORD = re.compile(
    r"(?<![a-zA-Z])(?i:(?P<train>train(?:ing|val)?)|(?P<val>val(?:id|idation)?)"
    rf"|(?P<test>test(?:ing)?)|(?P<dev>dev)|(?P<eval>eval(?:uation)?)|(?P<holdout>{HOLDOUT}))"
    r"(?:[-_]?\d+)?(?![a-z])"
)
_FILLER = re.compile(rf"(?:{IMAGE_WORDS}|data|sets?|split|obj|[-_ ])*", re.I)
_HEADING = re.compile(r"(data[-_ ]?)?(split|set)([-_ ]?name)?|subset|partition|phase|usage", re.I)
# A column of 0 and 1 that is headed just `train` or `valid` may well be a class.
_FLAG_HEADING = re.compile(rf"is[-_ ]?(.+)|({HOLDOUT}|test(?:ing)?|val(?:idation)?)", re.I)
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_MAX_SPLITS = 8


class SplitName(NamedTuple):
    """Holds a split's name within a longer one. `cats_Valid` is ("val", "valid", "cats_")."""

    kind: str
    word: str
    rest: str


def split_name_in(name: str) -> SplitName | None:
    if not (match := _WORD.search(name)):
        return None
    return SplitName(str(match.lastgroup), match[0].lower(), name.replace(match[0], "", 1))


@functools.lru_cache(4096)
def kind_of(name: str) -> str | None:
    """Returns "val" for `valid` or `Val images`, and None for `test_tube` or `cat`."""
    split = split_name_in(name)
    return split.kind if split and _FILLER.fullmatch(split.rest) else None


def splits_in_folders(
    paths: Sequence[Sequence[str]], classes: Sequence[Collection[str]]
) -> list[str | None]:
    """Returns the split that each image's folders name, or all None if they divide nothing.

    Args:
        paths: The folders from the data set's root to each image.
        classes: The lower-case names of each image's classes. A folder may be named after those.
    """
    levels = zip(*paths, strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    named = {name: split for name in set().union(*paths) if (split := split_name_in(name))}
    kinds = collections.defaultdict(set)
    for split in named.values():
        kinds[split.rest].add(split.kind)
    has_train = any("train" in own for own in kinds.values())

    def is_split(name: str, split: SplitName) -> bool:
        if "train" in kinds[split.rest] and len(kinds[split.rest]) > 1:  # cats_train, cats_test.
            return True
        # Without a train folder, `test3` or `dev` is more likely a recording than a split.
        is_clear = split.kind not in ("dev", "eval") and not split.word[-1].isdigit()
        return bool(kind_of(name)) and (has_train or is_clear)

    named = {name: split for name, split in named.items() if is_split(name, split)}
    splits, is_divided = [], False
    for path, own_classes in zip(paths, classes, strict=True):
        folders = [name for name in path[shared:] if name in named]
        not_classes = list(folders)
        for name in {name for name in folders if name.lower() in own_classes}:
            not_classes.remove(name)
        is_divided |= any(named[name].kind != "train" for name in not_classes[:1])
        splits.append(named[[*not_classes, *folders][0]] if folders else None)
    if not is_divided or len({split and split.kind for split in splits}) < 2:
        return [None] * len(paths)
    return [split.word if split else None for split in splits]


def splits_in_file_names(stems: Sequence[str]) -> list[str | None]:
    """Returns each image's split if all are named like `train_01` and `test_01`, else all None."""
    splits = [split for stem in stems if (split := split_name_in(re.sub(r"\d", "", stem)))]
    kinds = {split.kind for split in splits}
    if len(splits) < len(stems) or "train" not in kinds or len(kinds) < 2:
        return [None] * len(stems)
    return [split.word for split in splits]


class SplitColumn(NamedTuple):
    """Holds a table's column of splits. `splits` has the split of each line, or None if blank."""

    position: int
    heading: str
    splits: dict[int, str | None]


def split_column(rows: Sequence[Row]) -> SplitColumn | None:
    """Finds the column that holds splits, by its values. The heading may follow a title."""
    top = heading_row(rows)
    columns = []
    for position, heading in enumerate(rows[top][1] if rows else ()):
        cells = {line: "".join(row[position : position + 1]) for line, row in rows[top + 1 :]}
        if kind_of(heading) and not _are_flags(cells.values()):  # The table has no heading.
            cells = {rows[top][0]: heading, **cells}
        if splits := _splits_of_values(heading, list(cells.values())):
            by_line = {line: splits.get(cell) for line, cell in cells.items()}
            columns.append(SplitColumn(position, heading, by_line))
    return max(columns, key=lambda column: bool(_HEADING.fullmatch(column.heading)), default=None)


def _are_flags(cells: Collection[str]) -> bool:
    return any(cells) and all(cell.lower() in _FLAGS for cell in cells if cell)


def _splits_of_values(heading: str, cells: list[str]) -> dict[str, str]:
    """Returns the split that each value of a column stands for, if it is a column of splits."""
    values = set(cells) - {""}
    if not values or LABEL_HEADING.fullmatch(heading):
        return {}
    if (flag := _FLAG_HEADING.fullmatch(heading)) and _are_flags(values):
        kind = kind_of(flag[1] or flag[2])
        yes, no = ("train", "test") if kind == "train" else (kind or "train", "train")
        splits = {value: yes if _FLAGS[value.lower()] else no for value in values}
        # Where most rows are `is_valid`, that means that they are sound.
        is_mostly_train = 2 * sum(splits.get(cell) == "train" for cell in cells) >= len(cells)
        return splits if kind and is_mostly_train else {}
    if len(values) > _MAX_SPLITS:  # They are the images' own names, as `train_1` and `test_1` are.
        return {}
    kinds = set(map(kind_of, values))
    # A column of vehicles has `train` too, so beside other words it takes two names of splits.
    needed = 1 if _HEADING.fullmatch(heading) or None not in kinds else 2
    if len(kinds - {None}) < needed:
        return {}
    names = {value: split_name_in(value) if kind_of(value) else None for value in values}
    return {value: name.word if name else value.lower() for value, name in names.items()}
