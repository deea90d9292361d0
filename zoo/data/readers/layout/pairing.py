"""Finds images and a label file for each, however their folders are named and nested."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from zoo.data.readers.classes.class_lists import find_class_list
from zoo.data.readers.images.decoder import IMAGE_SUFFIXES, is_image
from zoo.data.readers.layout.finding import (
    AmbiguousDataError,
    NoDataError,
    entries,
    files_below,
    subfolders,
    walk,
)
from zoo.data.readers.layout.patterns import ANY_NAME, Pattern, below, name_of, pattern
from zoo.errors import counted, first_few

WHOLE = "all"
IMAGE_WORDS = "images?|imgs?|img_dir|jpegimages|pngimages|frames|photos|pictures"
LABEL_WORDS = (
    "masks?|labels?|annotations?|annots?|anns?|ann_dir|gts?|ground[-_ ]?truths?|segs?"
    "|segmentations?|segmentationclass|seg_?maps|targets|xmls?|jsons?"
)
_SPLIT_NAME = "train(?:ing)?|val(?:id|idation)?|test(?:ing)?|dev|eval"
SPLIT = rf"(?:{_SPLIT_NAME})[-_]?\d*"
HOLDOUT = "(?:hold|held)[-_ ]?out"
SPLIT_WORD = re.compile(rf"(?<![a-zA-Z])(?i:{_SPLIT_NAME})\d*(?![a-z])")
"""Finds a split within a longer name, as in `images_train2017` or `trainA`."""
MASK_MARK = re.compile(r"[-_.](masks?|labels?|gt|seg|segmentation|L)$|(?<![^/])mask[-_]", re.I)
IMAGE_MARK = re.compile(r"[-_.](image|img|sat|rgb)$|(?<![^/])(image|img)[-_]", re.I)


@dataclasses.dataclass(frozen=True)
class LabelKind:
    """Recognises label files: `apart` in a folder of their own, and `beside` among images."""

    apart: Callable[[Path], bool]
    beside: Callable[[Path], bool]
    may_be_several: bool = False


class Pair(NamedTuple):
    """Pairs an image with its label file. A wildcard in the pattern may match `more` of them."""

    name: str
    image: Path
    labels: Path | None
    more: tuple[Path, ...] = ()


@dataclasses.dataclass(frozen=True)
class SplitFiles:
    """Pairs each image of one split with its label file, using a folder and a pattern for each.

    The layouts that we know by their folders' names have the pattern `{name}` in both, and there a
    label's name may also bear a mark, as `a_mask` does. With `is_nested`, labels lie beside their
    images, and only in subfolders.
    """

    images: Path
    labels: Path
    kind: LabelKind
    patterns: tuple[str, str] = (ANY_NAME, ANY_NAME)
    split: str | None = None
    is_nested: bool = False

    def pairs(self) -> tuple[list[Pair], list[str]]:
        """Returns each image with its label file, and a warning about label files left over."""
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
        note = f"There is no image for {counted(len(left), 'label file')}: {first_few(left)}."
        return pairs, [note] * bool(left and not is_shared)

    @property
    def label_files(self) -> list[Path]:
        """The label files that have an image."""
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
        image_length = len(str(self.images)) + of_images.fixed_length
        if image_length > len(str(self.labels)) + of_labels.fixed_length:
            labels = {path: name for path, name in labels.items() if path not in images}
        images = {path: name for path, name in images.items() if path not in labels}
        if is_known:
            image_name = _matcher(images.values())
            labels = {path: image_name(name) for path, name in labels.items()}
        may_be_several = of_labels.takes_several and self.kind.may_be_several
        return _grouped(images), _grouped(labels, may_be_several)

    def _matching(
        self, folder: Path, wanted: Pattern, keys: list[str], is_wanted: Callable[[Path], bool]
    ) -> dict[Path, str]:
        matches = ((path, wanted.fields_of(below(path, folder))) for path in files_below(folder))
        return {
            path: name_of(fields, keys)
            for path, fields in matches
            if fields and fields.get("split", self.split) == self.split and is_wanted(path)
        }

    def labelled_pairs(self) -> tuple[list[tuple[str, Path, Path]], list[str]]:
        """Returns only the images that have a label file, and a warning about the others."""
        pairs, notes = self.pairs()
        if bare := [pair.name for pair in pairs if pair.labels is None]:
            notes.append(
                f"Leaving out {counted(len(bare), 'image')} in {self.images} with no label "
                f"file: {first_few(bare)}."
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

    def has_labels_in_subfolders(self) -> bool:
        """Tells whether label files lie beside their images, anywhere below the folder."""
        return any(SplitFiles(f, f, self.kind).has_labels() for f, _ in walk(self.images))


@dataclasses.dataclass(frozen=True)
class PairedReader:
    """Serves as the base of the readers whose formats have a label file for each image.

    Attributes:
        notes: Warnings about how the files were found.
    """

    root: Path
    split_files: dict[str, SplitFiles]
    notes: tuple[str, ...] = dataclasses.field(default=(), kw_only=True)

    @property
    def parts(self) -> list[str]:
        """The subfolders of `root` from which the data set is found too."""
        folders = (f for files in self.split_files.values() for f in (files.images, files.labels))
        inner = [folder.relative_to(self.root) for folder in folders if self.root in folder.parents]
        return [part.as_posix() for path in inner for part in (path, path.parent)]

    def splits(self) -> list[str]:
        return list(self.split_files)

    def implied_splits(self) -> list[str]:
        """Returns those of the splits that are found only by looking further."""
        return [name for name, files in self.split_files.items() if files.is_nested]

    def class_names(self) -> list[str] | None:
        """Returns the object classes that a file lists, if there is such a file."""
        listed = find_class_list([self.root]) or find_class_list(whole_above(self.root))
        return listed.without_background if listed else None

    def require_pairs(self) -> None:
        """Raises an error if the first split's labels do not pair up with its images."""
        for files in list(self.split_files.values())[:1]:
            files.pairs()


def find_split_files(root: Path, kind: LabelKind) -> dict[str, SplitFiles]:
    """Finds each split's files by the usual folder names. An undivided set is `WHOLE`."""
    by_split: dict[str, SplitFiles] = {}
    doubtful: dict[str, SplitFiles] = {}
    for folder in subfolders(root):
        if not (split := _split_of_folder(folder)):
            continue
        labels = _named(root, rf"{split}[-_]?({LABEL_WORDS})|({LABEL_WORDS})[-_]{split}")
        apart = [SplitFiles(folder, label_folder, kind) for label_folder in labels]
        if files := _only_labelled(apart + _within(folder, kind)):
            (by_split if re.fullmatch(SPLIT, split, re.I) else doubtful)[split] = files
        elif (files := SplitFiles(folder, folder, kind, is_nested=True)).has_labels_in_subfolders():
            doubtful[split] = files
    if len(by_split | doubtful) > 1:  # Alone, such a folder is rather the data set itself.
        by_split |= doubtful
    if by_split or not (whole := _only_labelled(_within(root, kind))):
        return by_split
    names = [path.name for path in subfolders(whole.labels)]
    usual = [name for name in names if re.fullmatch(SPLIT, name, re.I)]
    # Beside buses and cars, a train is no split.
    if whole.images == whole.labels or not (len(usual) > 1 or 0 < len(usual) == len(names)):
        return {WHOLE: whole}
    return {name: SplitFiles(whole.images / name, whole.labels / name, kind) for name in names}


def whole_above(root: Path) -> list[Path]:
    """Returns the folder above `root`, if that is one split among others. Else it is empty."""
    folder = root.absolute()
    splits = [path for path in subfolders(folder.parent) if _split_of_folder(path)]
    return [folder.parent] if folder in splits and len(splits) > 1 else []


def _split_of_folder(folder: Path) -> str | None:
    split = re.sub(rf"^obj_|_data$|[-_]?({IMAGE_WORDS})[-_]?", "", folder.name, flags=re.I)
    return split if re.fullmatch(f"{SPLIT}|{HOLDOUT}", split, re.I) else None


def match_split_files(
    root: Path, images: str, labels: str, kind: LabelKind
) -> dict[str, SplitFiles]:
    """Finds each split's files by two patterns within `root`. Splits without labels are dropped."""
    both = pattern(images), pattern(labels)
    folders = [root / glob.folder for glob in both]
    inner = [glob.text.removeprefix(glob.folder).lstrip("/") for glob in both]
    # With a suffix, so that they differ from the known layouts', whose names may bear marks.
    within = inner[0], f"{inner[1]}.*" if inner[1] == ANY_NAME else inner[1]
    splits: list[str | None] = [None]
    for folder, glob in zip(folders, both, strict=True):
        if "split" in glob.fields:
            matches = (glob.fields_of(below(path, folder)) for path in files_below(folder))
            splits = list(dict.fromkeys(fields["split"] for fields in matches if fields))
    split_files = {s or WHOLE: SplitFiles(folders[0], folders[1], kind, within, s) for s in splits}
    return {name: files for name, files in split_files.items() if files.has_pairs()}


def files_by_name(folder: Path, is_wanted: Callable[[Path], bool]) -> dict[str, Path]:
    """Returns the wanted files by their path within `folder`, without the suffix."""
    names = {p: below(p.with_suffix(""), folder) for p in files_below(folder) if is_wanted(p)}
    return {name: paths[0] for name, paths in _grouped(names).items()}


def _grouped(names: dict[Path, str], may_be_several: bool = False) -> dict[str, list[Path]]:
    by_name: dict[str, list[Path]] = {}
    for path, name in names.items():
        by_name.setdefault(name, []).append(path)
        if len(by_name[name]) > 1 and not may_be_several:
            raise AmbiguousDataError(
                f"{by_name[name][0]} and {path} both stand for {name}. Keep one."
            )
    return by_name


def differing_words(one: object, other: object) -> tuple[set[str], set[str]]:
    """Returns the words that only one path has, for each of two. `PedMasks` is two words."""
    first, second = (set(re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(e))) for e in (one, other))
    return first - second, second - first


def without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def _matcher(images: Iterable[str]) -> Callable[[str], str]:
    """Returns a function from a label file's name to its image's, as from `a_mask` to `a`."""
    known = {IMAGE_MARK.sub("", name): name for name in images} | {name: name for name in images}

    def image_name(name: str) -> str:
        guesses = name, without_suffix(name), without_suffix(MASK_MARK.sub("", name))
        return next((known[guess] for guess in guesses if guess in known), name)

    return image_name


def _within(folder: Path, kind: LabelKind) -> list[SplitFiles]:
    apart = [
        SplitFiles(i, k, kind)
        for i in _named(folder, IMAGE_WORDS)
        for k in _named(folder, LABEL_WORDS)
    ]
    return [*apart, SplitFiles(folder, folder, kind)]


def _named(folder: Path, pattern: str) -> list[Path]:
    return [path for path in subfolders(folder) if re.fullmatch(pattern, path.name, re.I)]


def _only_labelled(candidates: list[SplitFiles]) -> SplitFiles | None:
    labelled = list(filter(SplitFiles.has_labels, candidates))
    if len(labelled) > 1:
        choices = "; ".join(f"{files.images} with {files.labels}" for files in labelled)
        raise AmbiguousDataError(f"Images and labels pair up in several ways: {choices}.")
    return labelled[0] if labelled else None
