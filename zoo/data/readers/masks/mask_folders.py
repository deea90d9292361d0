"""A folder of images and one of masks, under any of their usual names."""

import dataclasses
from pathlib import Path

from zoo.data.readers.classes.class_lists import ClassList, find_class_list
from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.pairing import MASK_MARK, LabelKind, Place, find_places, parts_of
from zoo.data.records import Listing, Record

MASKS = LabelKind(
    is_image, lambda path: bool(MASK_MARK.search(path.stem)) and is_image(path), may_be_several=True
)


@dataclasses.dataclass(frozen=True)
class MaskFolders:
    root: Path
    places: dict[str, Place]
    name = "images and masks"

    @classmethod
    def recognise(cls, root: Path) -> "MaskFolders | None":
        return cls(root, places) if (places := find_places(root, MASKS)) else None

    @property
    def parts(self) -> list[str]:
        return parts_of(self.root, self.places.values())

    def paired_places(self) -> list[Place]:
        return list(self.places.values())[:1]

    def splits(self) -> list[str]:
        return list(self.places)

    def class_list(self) -> ClassList | None:
        places = [each for each in self.places.values() if each.has_pairs()]
        own = (path.parent for each in places for path in each.label_files)
        return find_class_list(dict.fromkeys([self.root, *(each.labels for each in places), *own]))

    def listing(self, split: str) -> Listing:
        place = self.places[split]
        pairs, notes = place.pairs()
        records = [
            Record(name, image, mask or place.labels / f"{name}.png", more_masks=more)
            for name, image, mask, more in pairs
        ]
        return Listing(records, notes=notes)
