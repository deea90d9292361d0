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

    @property
    def name(self) -> str:
        return self.layout.name

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.layout.images, *self.layout.masks, self.layout.lists, "ImageSets")

    def class_names(self) -> list[str] | None:
        """The folder's own class list, if it has one."""
        path = self.root / CLASS_NAMES_FILE
        return read_lines(path) if path.is_file() else None

    def records(self, split: str) -> list[Record]:
        return [Record(name, image, self.mask_of(name)) for name, image in self.listed(split)]

    def listed(self, split: str) -> list[tuple[str, Path]]:
        """The name and the image file of each entry of the split's list."""
        lists = self.root / self.layout.lists
        if not (path := lists / f"{split}.txt").is_file():
            others = [each.stem for each in lists.glob("*.txt") if not each.name.startswith(".")]
            advice = suggestion(split, others) if others else "List one image name per line in it."
            raise UserError(
                f"The split list {path} is missing. {advice} "
                "The settings data.train_split and data.val_split name the splits."
            )
        return [self._image_of(name) for name in read_lines(path)]

    def mask_of(self, name: str) -> Path:
        masks = [self.root / each / (name + self.layout.mask_suffix) for each in self.layout.masks]
        return next(filter(Path.exists, masks), masks[0])

    def _image_of(self, name: str) -> tuple[str, Path]:
        if name not in self._images and name.lower().endswith(IMAGE_SUFFIXES):
            name = name.rpartition(".")[0]
        # What is absent keeps its expected path, for the data check to report with all the rest.
        images = self._images.get(name, [self.root / self.layout.images / f"{name}.jpg"])
        if len(images) > 1:
            raise UserError(f"{first_few(map(str, images))} share their labels. Keep one.")
        return name, images[0]

    @functools.cached_property
    def _images(self) -> dict[str, list[Path]]:
        by_stem: dict[str, list[Path]] = {}
        for path in sorted(filter(is_image_name, (self.root / self.layout.images).iterdir())):
            by_stem.setdefault(path.stem, []).append(path)
        return by_stem


def recognise(root: Path) -> Folder | None:
    for layout in VOC, SBD:
        if (root / layout.images).is_dir() and any((root / m).is_dir() for m in layout.masks):
            return Folder(root, layout)
    return None
