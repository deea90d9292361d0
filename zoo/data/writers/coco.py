"""Writes data sets in COCO's layouts, for objects and for panoptic segments."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo import files
from zoo.data import rle
from zoo.data.writers.base import DESCRIPTION, SPLIT, Categories, DatasetWriter, LabelledImage
from zoo.data.writers.panoptic import write_segments
from zoo.spool import Spool, write_document

Document = dict[str, Any]


class CocoFile:
    """Collects the images and annotations of one JSON file on disk."""

    def __init__(self, categories: Iterable[Mapping[str, Any]], description: str) -> None:
        self._images, self._annotations = Spool(), Spool()
        self._image_ids, self._ids = itertools.count(1), itertools.count(1)
        self._head = {
            "format_version": files.FORMAT_VERSION,
            "info": {"description": description},
            "categories": list(categories),
        }

    def add(self, file_name: str, size: Sequence[int], annotations: Iterable[Document]) -> None:
        image_id = next(self._image_ids)
        self._images.append(
            {"id": image_id, "file_name": file_name, "height": size[0], "width": size[1]}
        )
        for annotation in annotations:
            ids = {"id": next(self._ids), "image_id": image_id}
            self._annotations.append(ids | annotation)

    def write(self, path: Path) -> None:
        lists = {"images": self._images, "annotations": self._annotations}
        write_document(path, self._head | lists)


class CocoWriter(DatasetWriter):
    """Writes COCO's instances format. Masks are RLE, which loses nothing."""

    images = f"images/{SPLIT}"

    def __init__(self, root: Path, categories: Categories) -> None:
        super().__init__(root, categories)
        listed = ({"id": category.id, "name": category.name} for category in categories.of_shapes)
        self._file = CocoFile(listed, DESCRIPTION)

    def _write(self, image: Path, labelled: LabelledImage) -> None:
        annotations = [
            {
                "category_id": self.categories.all[shape.label].id,
                "bbox": shape.bbox,
                "area": rle.area(shape.mask)
                if shape.mask
                else round(shape.bbox[2] * shape.bbox[3], 2),
                "iscrowd": 0,
                **({} if shape.score is None else {"score": shape.score}),
                **({"segmentation": shape.mask} if shape.mask else {}),
            }
            for shape in self._shapes(labelled)
        ]
        self._file.add(image.name, labelled.size, annotations)

    def finish(self) -> None:
        self._file.write(self.root / "annotations" / f"instances_{SPLIT}.json")


class CocoPanopticWriter(DatasetWriter):
    images = f"images/{SPLIT}"
    names_background = True

    def __init__(self, root: Path, categories: Categories, ignore_label: int) -> None:
        super().__init__(root, categories)
        listed = ({"id": c.id, "name": c.name, "isthing": int(c.is_thing)} for c in categories.all)
        self._file, self._ignore_label = CocoFile(listed, DESCRIPTION), ignore_label
        self._maps = root / "annotations" / f"panoptic_{SPLIT}"
        self._maps.mkdir(parents=True)

    def _write(self, image: Path, labelled: LabelledImage) -> None:
        path = self._maps / f"{image.stem}.png"
        segments = write_segments(
            path, labelled["labels"], labelled["instances"], self._ignore_label
        )
        infos = [
            segment.info(category_id=self.categories.all[segment.label].id) for segment in segments
        ]
        self._file.add(
            image.name, labelled.size, [{"file_name": path.name, "segments_info": infos}]
        )

    def finish(self) -> None:
        self._file.write(self._maps.with_suffix(".json"))
