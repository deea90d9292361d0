"""Reads the folder layouts of Pascal VOC and SBD."""

import dataclasses
import functools
from pathlib import Path

from zoo.data.readers.classes.class_lists import CLASS_FILES, ClassList, find_class_list
from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.finding import entries
from zoo.data.readers.layout.pairing import files_by_name, whole_above, without_suffix
from zoo.data.readers.layout.patterns import plain_name
from zoo.data.records import Listing, Record
from zoo.files import read_lines

VOC_CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat"),
    *("chair", "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant"),
    *("sheep", "sofa", "train", "tvmonitor"),
)


@dataclasses.dataclass(frozen=True)
class Layout:
    """Says where, below its root, a data set keeps images, masks and the lists of its splits."""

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
class VocFolder:
    """Reads a data set in one of these layouts."""

    root: Path
    layout: Layout

    @property
    def name(self) -> str:
        return self.layout.name

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.layout.images, *self.layout.masks, self.layout.lists, "ImageSets")

    def splits(self) -> list[str]:
        paths = entries(self.root / self.layout.lists)
        return [
            path.stem for path in paths if path.suffix == ".txt" and path.name not in CLASS_FILES
        ]

    def class_list(self) -> ClassList | None:
        return find_class_list([self.root]) or find_class_list(whole_above(self.root))

    def listing(self, split: str) -> Listing:
        return Listing(
            [Record(name, image, self.mask_of(name)) for name, image in self.listed(split)]
        )

    def listed(self, split: str) -> list[tuple[str, Path]]:
        """Returns the name and the image file of each entry in the split's list."""
        lines = read_lines(self.root / self.layout.lists / f"{split}.txt")
        names = (plain_name(line.strip('"')) for line in lines)  # CVAT quotes those with spaces.
        known = [name if name in self._images else without_suffix(name) for name in names]
        # What is absent keeps its expected path, for the data check to report with all the rest.
        folder = self.root / self.layout.images
        return [(name, self._images.get(name) or folder / f"{name}.jpg") for name in known]

    def mask_of(self, name: str) -> Path:
        usual = self.root / self.layout.masks[0] / (name + self.layout.mask_suffix)
        return self._masks.get(name, usual)

    @functools.cached_property
    def _images(self) -> dict[str, Path]:
        return files_by_name(self.root / self.layout.images, is_image)

    @functools.cached_property
    def _masks(self) -> dict[str, Path]:
        def is_mask(path: Path) -> bool:
            return path.suffix == ".mat" if self.layout is SBD else is_image(path)

        folders = (
            files_by_name(self.root / subfolder, is_mask) for subfolder in self.layout.masks[::-1]
        )
        return {name: path for paths in folders for name, path in paths.items()}


def recognise(root: Path) -> VocFolder | None:
    for layout in VOC, SBD:
        has_masks = any((root / folder).is_dir() for folder in layout.masks)
        if has_masks and (root / layout.images).is_dir() and VocFolder(root, layout).splits():
            return VocFolder(root, layout)
    return None
