"""Finds images and a label file for each, however their folders are named and nested."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from zoo.data.readers.finding import entries, files_below, subfolders
from zoo.data.readers.images import IMAGE_SUFFIXES, is_image
from zoo.errors import UserError, first_few

WHOLE = "all"
_IMAGES = "images?|imgs?|img_dir|jpegimages|pngimages|frames|photos|pictures"
_LABELS = (
    "masks?|labels?|annotations?|annots?|anns?|ann_dir|gts?|ground[-_ ]?truths?|segs?"
    "|segmentations?|segmentationclass|seg_?maps|targets|xmls?|jsons?"
)
_SPLIT = r"(?:train(?:ing)?|val(?:id|idation)?|test(?:ing)?|dev|eval)[-_]?\d*"
MASK_MARK = re.compile(r"[-_.](masks?|labels?|gt|seg|segmentation|L)$|(?<![^/])mask[-_]", re.I)
_IMAGE_MARK = re.compile(r"[-_.](image|img|sat|rgb)$|(?<![^/])(image|img)[-_]", re.I)


@dataclasses.dataclass(frozen=True)
class LabelKind:
    """Which files are labels: in a folder of their own, and in one that they share with images."""

    apart: Callable[[Path], bool]
    beside: Callable[[Path], bool]


class Pair(NamedTuple):
    name: str
    image: Path
    labels: Path | None


@dataclasses.dataclass(frozen=True)
class Place:
    """The folders of one split. They may be the same, and have subfolders that mirror."""

    images: Path
    labels: Path
    kind: LabelKind

    def pairs(self) -> tuple[list[Pair], list[str]]:
        """Each image with its label file, and a note on any label files that are left over."""
        is_label = self.kind.beside if self.images == self.labels else self.kind.apart
        label_files = dict.fromkeys(filter(is_label, files_below(self.labels)))
        found = (path for path in files_below(self.images) if path not in label_files)
        images = _by_name(filter(is_image, found), self.images)
        labels = _by_name(label_files, self.labels, _matcher(images))
        pairs = [Pair(name, image, labels.pop(name, None)) for name, image in images.items()]
        if not any(pair.labels for pair in pairs) and labels:
            raise UserError(
                f"No image in {self.images} ({first_few(images, 2) or 'none'}) has the name of a "
                f"label file in {self.labels} ({first_few(labels, 2)}). Name them alike."
            )
        note = f"{len(labels)} label files have no image: {first_few(map(str, labels.values()))}."
        return pairs, [note] * bool(labels)

    def labelled_pairs(self) -> tuple[list[tuple[str, Path, Path]], list[str]]:
        """For tools that write no file for an image until it has been labelled."""
        pairs, notes = self.pairs()
        if bare := [name for name, _, labels in pairs if labels is None]:
            notes.append(
                f"Leaving out {len(bare)} images in {self.images} that have no label file: "
                f"{first_few(bare)}."
            )
        return [(name, image, labels) for name, image, labels in pairs if labels], notes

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
        split = re.sub(rf"^obj_|_data$|[-_]?({_IMAGES})[-_]?", "", folder.name, flags=re.I)
        if not re.fullmatch(_SPLIT, split, re.I):
            continue
        labels = _named(root, rf"{split}[-_]?({_LABELS})|({_LABELS})[-_]{split}")
        candidates = [Place(folder, each, kind) for each in labels] + _within(folder, kind)
        if place := _the_one(candidates):
            by_split[split] = place
    if by_split or not (whole := _the_one(_within(root, kind))):
        return by_split
    names = [each.name for each in subfolders(whole.labels)]
    usual = [name for name in names if re.fullmatch(_SPLIT, name, re.I)]
    # Beside buses and cars, a train is no split.
    if whole.images == whole.labels or not (len(usual) > 1 or 0 < len(usual) == len(names)):
        return {WHOLE: whole}
    return {name: Place(whole.images / name, whole.labels / name, kind) for name in names}


def parts_of(root: Path, places: Iterable[Place]) -> list[str]:
    """The subfolders of `root` from which it is found, too."""
    folders = (each for place in places for each in (place.images, place.labels))
    inner = [each.relative_to(root) for each in folders if root in each.parents]
    return [each.as_posix() for path in inner for each in (path, path.parent)]


def files_by_name(folder: Path, is_wanted: Callable[[Path], bool]) -> dict[str, Path]:
    return _by_name(filter(is_wanted, files_below(folder)), folder)


def _by_name(
    paths: Iterable[Path], folder: Path, rename: Callable[[str], str] = str
) -> dict[str, Path]:
    """A file's name is its path within `folder`, without the suffix."""
    found: dict[str, Path] = {}
    for path in paths:
        name = rename(plain_name(path.relative_to(folder).with_suffix("").as_posix()))
        if found.setdefault(name, path) != path:
            raise UserError(f"{found[name]} and {path} both stand for {name}. Keep one.")
    return found


def plain_name(name: str) -> str:
    """The same for a name in a list and on disk, though macOS stores accents apart."""
    return unicodedata.normalize("NFC", name.replace("\\", "/"))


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
    apart = [Place(i, k, kind) for i in _named(folder, _IMAGES) for k in _named(folder, _LABELS)]
    return [*apart, Place(folder, folder, kind)]


def _named(folder: Path, pattern: str) -> list[Path]:
    return [each for each in subfolders(folder) if re.fullmatch(pattern, each.name, re.I)]


def _the_one(candidates: list[Place]) -> Place | None:
    found = list(filter(Place.has_labels, candidates))
    if len(found) > 1:
        choices = "; ".join(f"{each.images} with {each.labels}" for each in found)
        raise UserError(f"Images and labels pair up in several ways: {choices}. Move one away.")
    return found[0] if found else None
