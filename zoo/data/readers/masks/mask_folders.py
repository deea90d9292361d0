"""Reads a folder of images and a folder of masks, under any of their usual names."""

from pathlib import Path

from zoo.data.readers.classes.class_lists import ClassList, find_class_list
from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.pairing import (
    MASK_MARK,
    LabelKind,
    PairedReader,
    find_split_files,
    whole_above,
)
from zoo.data.records import Listing, Record

MASKS = LabelKind(
    is_image, lambda path: bool(MASK_MARK.search(path.stem)) and is_image(path), may_be_several=True
)


class MaskFolders(PairedReader):
    name = "images and masks"

    @classmethod
    def recognise(cls, root: Path) -> "MaskFolders | None":
        return cls(root, split_files) if (split_files := find_split_files(root, MASKS)) else None

    def class_list(self) -> ClassList | None:
        split_files = [files for files in self.split_files.values() if files.has_pairs()]
        own = (path.parent for files in split_files for path in files.label_files)
        near = dict.fromkeys([self.root, *(files.labels for files in split_files), *own])
        return find_class_list(near) or find_class_list(whole_above(self.root))

    def listing(self, split: str) -> Listing:
        files = self.split_files[split]
        pairs, notes = files.pairs()
        records = [
            Record(name, image, mask or files.labels / f"{name}.png", more_masks=more)
            for name, image, mask, more in pairs
        ]
        return Listing(records, notes=notes)
