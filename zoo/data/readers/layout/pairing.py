"""Finds images and a label file for each, however their folders are named and nested."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from zoo.data.readers.images.decoder import IMAGE_SUFFIXES, is_image
from zoo.data.readers.layout.finding import (
    AmbiguousDataError,
    NoDataError,
    entries,
    files_below,
    subfolders,
)
from zoo.data.readers.layout.patterns import ANY_NAME, Pattern, below, name_of, pattern
from zoo.errors import first_few

WHOLE = "all"
IMAGE_WORDS = "images?|imgs?|img_dir|jpegimages|pngimages|frames|photos|pictures"
LABEL_WORDS = (
    "masks?|labels?|annotations?|annots?|anns?|ann_dir|gts?|ground[-_ ]?truths?|segs?"
    "|segmentations?|segmentationclass|seg_?maps|targets|xmls?|jsons?"
)
_SPLIT_NAME = "train(?:ing)?|val(?:id|idation)?|test(?:ing)?|dev|eval"
SPLIT = rf"(?:{_SPLIT_NAME})[-_]?\d*"
SPLIT_WORD = re.compile(rf"(?<![a-zA-Z])(?i:{_SPLIT_NAME})\d*(?![a-z])")
"""Finds a split within a longer name, as in `images_train2017` or `trainA`."""
MASK_MARK = re.compile(r"[-_.](masks?|labels?|gt|seg|segmentation|L)$|(?<![^/])mask[-_]", re.I)
_IMAGE_MARK = re.compile(r"[-_.](image|img|sat|rgb)$|(?<![^/])(image|img)[-_]", re.I)


@dataclasses.dataclass(frozen=True)
class LabelKind:
    """Which files are labels: in a folder of their own, and in one that they share with images."""

    apart: Callable[[Path], bool]
    beside: Callable[[Path], bool]
    may_be_several: bool = False


class Pair(NamedTuple):
    """`more` are further label files of the image, where a wildcard in the pattern allows them."""

    name: str
    image: Path
    labels: Path | None
    more: tuple[Path, ...] = ()


@dataclasses.dataclass(frozen=True)
class Place:
    """The files of one split: two folders, which may be the same, and the pattern within each.

    The layouts that we know by their folders' names have the pattern `{name}` in both, and there a
    label's name may also bear a mark, as `a_mask` does.
    """

    images: Path
    labels: Path
    kind: LabelKind
    patterns: tuple[str, str] = (ANY_NAME, ANY_NAME)
    split: str | None = None

    def pairs(self) -> tuple[list[Pair], list[str]]:
        """Each image with its label file, and a note on any label files that are left over."""
        images, labels = self._files
        pairs = [
            Pair(name, paths[0], own[0] if (own := labels.get(name, [])) else None, tuple(own[1:]))
            for name, paths in images.items()
        ]
        if labels and not any(pair.labels for pair in pairs):
            raise NoDataError(
                f"No image in {self.images} ({first_few(images, 2) or 'none'}) has the name of a "
                f"label file in {self.labels} ({first_few(labels, 2)})."
            )
        left = [str(paths[0]) for name, paths in labels.items() if name not in images]
        is_shared = self.split and "split" not in pattern(self.patterns[1]).fields
        note = f"{len(left)} label files have no image: {first_few(left)}."
        return pairs, [note] * bool(left and not is_shared)

    @property
    def label_files(self) -> list[Path]:
        """Those that have an image."""
        return [
            path for pair in self.pairs()[0] if pair.labels for path in (pair.labels, *pair.more)
        ]

    @functools.cached_property
    def _files(self) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
        of_images, of_labels = map(pattern, self.patterns)
        is_known = self.patterns == (ANY_NAME, ANY_NAME)
        is_label = self.kind.beside if is_known and self.images == self.labels else self.kind.apart
        keys = of_images.shared_with(of_labels)
        images = self._matching(self.images, of_images, keys, is_image)
        labels = self._matching(self.labels, of_labels, keys, is_label)
        # What fits both patterns belongs to the one that says more.
        if (
            len(str(self.images)) + of_images.fixed_length
            > len(str(self.labels)) + of_labels.fixed_length
        ):
            labels = {path: name for path, name in labels.items() if path not in images}
        images = {path: name for path, name in images.items() if path not in labels}
        if is_known:
            image_name = _matcher(images.values())
            labels = {path: image_name(name) for path, name in labels.items()}
        return _grouped(images), _grouped(
            labels, of_labels.takes_several and self.kind.may_be_several
        )

    def _matching(
        self, folder: Path, wanted: Pattern, keys: list[str], is_wanted: Callable[[Path], bool]
    ) -> dict[Path, str]:
        found = ((path, wanted.fields_of(below(path, folder))) for path in files_below(folder))
        return {
            path: name_of(fields, keys)
            for path, fields in found
            if fields and fields.get("split", self.split) == self.split and is_wanted(path)
        }

    def labelled_pairs(self) -> tuple[list[tuple[str, Path, Path]], list[str]]:
        """For tools that write no file for an image until it has been labelled."""
        pairs, notes = self.pairs()
        if bare := [pair.name for pair in pairs if pair.labels is None]:
            notes.append(
                f"Leaving out {len(bare)} images in {self.images} that have no label file: "
                f"{first_few(bare)}."
            )
        return [(name, image, labels) for name, image, labels, _ in pairs if labels], notes

    def has_pairs(self) -> bool:
        images, labels = self._files
        return not images.keys().isdisjoint(labels)

    def has_labels(self) -> bool:
        if self.images != self.labels:
            return any(map(self.kind.apart, files_below(self.labels)))
        paths = entries(self.labels)
        labels = set(filter(self.kind.beside, paths))
        if not labels:
            return False
        images = {path.stem for path in paths if path not in labels and is_image(path)}
        return not images.isdisjoint(map(_matcher(images), (path.stem for path in labels)))


def find_places(root: Path, kind: LabelKind) -> dict[str, Place]:
    """By split, or `WHOLE` alone. Empty if `root` has no such labels."""
    by_split = {}
    for folder in subfolders(root):
        split = re.sub(rf"^obj_|_data$|[-_]?({IMAGE_WORDS})[-_]?", "", folder.name, flags=re.I)
        if not re.fullmatch(SPLIT, split, re.I):
            continue
        labels = _named(root, rf"{split}[-_]?({LABEL_WORDS})|({LABEL_WORDS})[-_]{split}")
        candidates = [Place(folder, each, kind) for each in labels] + _within(folder, kind)
        if place := _the_one(candidates):
            by_split[split] = place
    if by_split or not (whole := _the_one(_within(root, kind))):
        return by_split
    names = [each.name for each in subfolders(whole.labels)]
    usual = [name for name in names if re.fullmatch(SPLIT, name, re.I)]
    # Beside buses and cars, a train is no split.
    if whole.images == whole.labels or not (len(usual) > 1 or 0 < len(usual) == len(names)):
        return {WHOLE: whole}
    return {name: Place(whole.images / name, whole.labels / name, kind) for name in names}


def places_of(root: Path, images: str, labels: str, kind: LabelKind) -> dict[str, Place]:
    """By split, for two patterns within `root`. A split without any label file is none."""
    both = pattern(images), pattern(labels)
    folders = [root / each.folder for each in both]
    inner = [each.text.removeprefix(each.folder).lstrip("/") for each in both]
    # With a suffix, so that they differ from the known layouts', whose names may bear marks.
    within = inner[0], f"{inner[1]}.*" if inner[1] == ANY_NAME else inner[1]
    splits: list[str | None] = [None]
    for folder, each in zip(folders, both, strict=True):
        if "split" in each.fields:
            found = (each.fields_of(below(path, folder)) for path in files_below(folder))
            splits = list(dict.fromkeys(fields["split"] for fields in found if fields))
    places = {s or WHOLE: Place(folders[0], folders[1], kind, within, s) for s in splits}
    return {name: place for name, place in places.items() if place.has_pairs()}


def parts_of(root: Path, places: Iterable[Place]) -> list[str]:
    """The subfolders of `root` from which it is found, too."""
    folders = (each for place in places for each in (place.images, place.labels))
    inner = [each.relative_to(root) for each in folders if root in each.parents]
    return [each.as_posix() for path in inner for each in (path, path.parent)]


def files_by_name(folder: Path, is_wanted: Callable[[Path], bool]) -> dict[str, Path]:
    """A file's name is its path within `folder`, without the suffix."""
    names = {p: below(p.with_suffix(""), folder) for p in files_below(folder) if is_wanted(p)}
    return {name: paths[0] for name, paths in _grouped(names).items()}


def _grouped(names: dict[Path, str], may_be_several: bool = False) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path, name in names.items():
        found.setdefault(name, []).append(path)
        if len(found[name]) > 1 and not may_be_several:
            raise AmbiguousDataError(
                f"{found[name][0]} and {path} both stand for {name}. Keep one."
            )
    return found


def differing_words(one: object, other: object) -> tuple[set[str], set[str]]:
    """Those that each of two paths has alone. `PedMasks` is two."""
    first, second = (set(re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(e))) for e in (one, other))
    return first - second, second - first


def without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def _matcher(images: Iterable[str]) -> Callable[[str], str]:
    """From the name of a label file to that of its image, as from `a_mask` to `a` or `a_img`."""
    known = {_IMAGE_MARK.sub("", name): name for name in images} | {name: name for name in images}

    def image_name(name: str) -> str:
        guesses = name, without_suffix(name), without_suffix(MASK_MARK.sub("", name))
        return next((known[each] for each in guesses if each in known), name)

    return image_name


def _within(folder: Path, kind: LabelKind) -> list[Place]:
    apart = [
        Place(i, k, kind) for i in _named(folder, IMAGE_WORDS) for k in _named(folder, LABEL_WORDS)
    ]
    return [*apart, Place(folder, folder, kind)]


def _named(folder: Path, pattern: str) -> list[Path]:
    return [each for each in subfolders(folder) if re.fullmatch(pattern, each.name, re.I)]


def _the_one(candidates: list[Place]) -> Place | None:
    found = list(filter(Place.has_labels, candidates))
    if len(found) > 1:
        choices = "; ".join(f"{each.images} with {each.labels}" for each in found)
        raise AmbiguousDataError(f"Images and labels pair up in several ways: {choices}.")
    return found[0] if found else None
