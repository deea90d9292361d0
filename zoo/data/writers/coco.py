"""Writes data sets in COCO's layouts, for objects and for panoptic segments."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo import files
from zoo.data import rle
from zoo.data.instances import Instance
from zoo.data.writers import polygons
from zoo.data.writers.base import DESCRIPTION, SPLIT, Categories, DatasetWriter, LabelledImage
from zoo.data.writers.panoptic import write_segments
from zoo.spool import Spool, write_document

Document = dict[str, Any]


class CocoFile:
    """Collects the images and annotations of one JSON file on disk, as labelling tools need them.

    CVAT reads the category 0 as no label, so if there is one, all ids are raised by 1. Label Studio
    reads no RLE, so masks become polygons that cover the same pixels.
    """

    def __init__(self, categories: Iterable[Mapping[str, Any]], description: str) -> None:
        listed = list(categories)
        self._shift = int(any(category["id"] == 0 for category in listed))
        self._images, self._annotations = Spool(), Spool()
        self._image_ids, self._ids = itertools.count(1), itertools.count(1)
        self._head = {
            "format_version": files.FORMAT_VERSION,
            "info": {"description": description},
            "licenses": [],
            "categories": [self._shifted(category, "id") for category in listed],
        }

    @classmethod
    def of_shapes(cls, categories: Categories) -> "CocoFile":
        """Makes a file for a model's objects."""
        listed = ({"id": category.id, "name": category.name} for category in categories.of_shapes)
        return cls(listed, DESCRIPTION)

    def add(self, file_name: str, size: Sequence[int], annotations: Iterable[Document]) -> None:
        """Adds an image with its objects, whose masks are RLE, or with its `segments_info`."""
        image_id = next(self._image_ids)
        self._images.append(
            {"id": image_id, "file_name": file_name, "height": size[0], "width": size[1]}
        )
        for annotation in annotations:
            ids = {"id": next(self._ids), "image_id": image_id}
            self._annotations.append(ids | self._as_stored(annotation))

    def write(self, path: Path) -> None:
        lists = {"images": self._images, "annotations": self._annotations}
        write_document(path, self._head | lists)

    def _as_stored(self, annotation: Document) -> Document:
        if "segments_info" in annotation:
            infos = [self._shifted(info, "category_id") for info in annotation["segments_info"]]
            return annotation | {"segments_info": infos}
        mask = annotation.get("segmentation")
        parts = polygons.outlines(mask, exact=True) if mask else []
        segmentation = [points.ravel().tolist() for points in parts]
        return self._shifted(annotation, "category_id") | {"segmentation": segmentation}

    def _shifted(self, entry: Mapping[str, Any], key: str) -> Document:
        return {**entry, key: entry[key] + self._shift}


def annotation_of(shape: Instance, categories: Categories) -> Document:
    """Returns an object's entry for `CocoFile.add`."""
    return {
        "category_id": categories.all[shape.label].id,
        "bbox": shape.bbox,
        "area": rle.area(shape.mask) if shape.mask else round(shape.bbox[2] * shape.bbox[3], 2),
        "iscrowd": 0,
        **({} if shape.score is None else {"score": shape.score}),
        "segmentation": shape.mask,
    }


class CocoWriter(DatasetWriter):
    """Writes COCO's instances format."""

    images = f"images/{SPLIT}"

    def __init__(self, root: Path, categories: Categories) -> None:
        super().__init__(root, categories)
        self._file = CocoFile.of_shapes(categories)

    def _write(self, image: Path, labelled: LabelledImage) -> None:
        annotations = (annotation_of(shape, self.categories) for shape in self._shapes(labelled))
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
