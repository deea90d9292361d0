"""The folder layouts of Pascal VOC and SBD."""

import dataclasses
import functools
from pathlib import Path

from zoo.data.readers.images import IMAGE_SUFFIXES, is_image_name
from zoo.data.records import Record
from zoo.errors import UserError, first_few, suggestion
from zoo.files import read_lines

VOC_CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat"),
    *("chair", "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant"),
    *("sheep", "sofa", "train", "tvmonitor"),
)
CLASS_NAMES_FILE = "class_names.txt"
_SEARCH_DEPTH = 3


@dataclasses.dataclass(frozen=True)
class Layout:
    """Where, below its root, a data set keeps images, masks and the lists of its splits."""

    name: str
    images: str
    masks: tuple[str, ...]
    mask_suffix: str
    lists: str


# SegmentationClassAug is where people keep SBD's masks as PNGs, for the trainaug list.
VOC = Layout(
    "Pascal VOC",
    "JPEGImages",
    ("SegmentationClass", "SegmentationClassAug"),
    ".png",
    "ImageSets/Segmentation",
)
SBD = Layout("SBD", "img", ("cls",), ".mat", ".")


@dataclasses.dataclass(frozen=True)
class Folder:
    """A data set on disk."""

    root: Path
    layout: Layout

    def class_names(self) -> list[str] | None:
        """The folder's own class list, if it has one."""
        path = self.root / CLASS_NAMES_FILE
        return read_lines(path) if path.is_file() else None

    def records(self, split: str) -> list[Record]:
        lists = self.root / self.layout.lists
        if not (path := lists / f"{split}.txt").is_file():
            others = [each.stem for each in lists.glob("*.txt") if not each.name.startswith(".")]
            advice = suggestion(split, others) if others else "List one image name per line in it."
            raise UserError(
                f"The split list {path} is missing. {advice} "
                "The settings data.train_split and data.val_split name the splits."
            )
        return [self._record(name) for name in read_lines(path)]

    def _record(self, name: str) -> Record:
        if name not in self._images and name.lower().endswith(IMAGE_SUFFIXES):
            name = name.rpartition(".")[0]
        # What is absent keeps its expected path, for the data check to report with all the rest.
        images = self._images.get(name, [self.root / self.layout.images / f"{name}.jpg"])
        if len(images) > 1:
            raise UserError(f"{first_few(map(str, images))} share one mask. Keep one of them.")
        masks = [self.root / each / (name + self.layout.mask_suffix) for each in self.layout.masks]
        return Record(name, images[0], next(filter(Path.exists, masks), masks[0]))

    @functools.cached_property
    def _images(self) -> dict[str, list[Path]]:
        by_stem: dict[str, list[Path]] = {}
        for path in sorted(filter(is_image_name, (self.root / self.layout.images).iterdir())):
            by_stem.setdefault(path.stem, []).append(path)
        return by_stem


def find_folder(directory: Path) -> Folder:
    """Finds the one data set at or below `directory`, or the one that it is a part of."""
    if not directory.is_dir():
        raise UserError(f"The data folder {directory} does not exist. Check --data_dir.")
    candidates = [directory]
    for _ in range(_SEARCH_DEPTH + 1):
        found = [folder for path in candidates if (folder := _recognise(path))]
        if len(found) > 1:
            roots = first_few(str(folder.root) for folder in found)
            raise UserError(f"{directory} holds several data sets: {roots}. Point at one of them.")
        if found:
            return found[0]
        candidates = [child for path in candidates for child in _subfolders(path)]

    for parent in directory.absolute().parents[:2]:
        if folder := _recognise(parent):
            parts = (folder.layout.images, *folder.layout.masks, folder.layout.lists, "ImageSets")
            if directory.absolute().relative_to(parent).as_posix() in parts:
                return folder
    raise UserError(
        f"Found no data set in {directory}. Expected Pascal VOC's folders (JPEGImages, "
        "SegmentationClass, ImageSets/Segmentation) or SBD's (img, cls) in it or below it."
    )


def _recognise(root: Path) -> Folder | None:
    for layout in VOC, SBD:
        if (root / layout.images).is_dir() and any((root / m).is_dir() for m in layout.masks):
            return Folder(root, layout)
    return None


def _subfolders(directory: Path) -> list[Path]:
    try:
        children = sorted(directory.iterdir())
        return [
            path for path in children if not path.name.startswith((".", "__")) and path.is_dir()
        ]
    except PermissionError:
        return []
