"""Average precision of boxes and masks, in each image's own pixels."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo.data import Record, rle
from zoo.data.instances import Instance, to_instances
from zoo.evaluation import mistakes
from zoo.evaluation.metrics.average_precision import CocoAccumulator, Document, coco_scores, key_of
from zoo.evaluation.metrics.matching import f1_score
from zoo.evaluation.metrics.thresholds import OperatingPoint
from zoo.evaluation.protocol import Arrays, Evaluator, Offer, Scores
from zoo.models import Detector, Selection
from zoo.reporting.drawing.detections import draw_objects
from zoo.reporting.drawing.overlays import LONGEST_PICTURE_SIDE, with_legend

_KINDS = {"": "bbox", "mask_": "segmentation"}


class DetectionEvaluator(Evaluator):
    """Scores a `Detector`. With masks, their AP is the main score."""

    image_score = "F1"
    directions = dict.fromkeys(
        ["ap", "ap50", "mask_ap", "mask_ap50", "precision", "recall", "f1"], "max"
    )

    def __init__(self, model: Detector, selection: Selection | None = None) -> None:
        self._model = model
        self._selection = selection or model.selection
        self._prefixes = list(_KINDS)[: 1 + model.predicts_instance_masks]
        self.main_score = f"{self._prefixes[-1]}ap"
        self.headlines = [prefix + name for prefix in self._prefixes for name in ("ap", "ap50")]
        self.reset()

    def measure(self, sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        detections = self._model.detect(sample["image"][None], self._selection)
        return {name: each[0] for name, each in detections.items()}

    def reset(self) -> None:
        self._coco = CocoAccumulator()
        self._precision: dict[str, list[float]] = {}
        self._point = OperatingPoint([], self._model.category_ids, 0)

    def update(self, record: Record, sample: Arrays, measured: Arrays) -> float | None:
        size = sample["image"].shape[:2]
        detections, truth = to_instances(measured, size), self._truth(record, size)
        self._coco.add(record, size, truth, [self._entry(each) for each in detections])
        return None  # An image's F1 depends on the thresholds, and so waits for `review`.

    def state(self) -> Any:
        return self._coco.images

    def merge(self, state: Any) -> None:
        self._coco.images += state

    def result(self) -> Scores:
        names = dict(zip(self._model.category_ids, self._model.class_names, strict=True))
        truth, results = self._documents(own_ids=False)
        scores: Scores = {}
        for prefix in self._prefixes:
            figures, by_id, curves = coco_scores(
                truth, results[prefix], _KINDS[prefix][:4], self._selection.max_detections
            )
            scores |= {prefix + name: value for name, value in figures.items()}
            key = "per_class" if prefix == self._prefixes[-1] else "box_per_class"
            scores[key] = {name: by_id[each] for each, name in names.items()}
        self._precision = {name: curves[each] for each, name in names.items()}
        scores[self.main_score] = scores[self.main_score] or 0.0
        missed = {each["category_id"] for each in truth["annotations"]}
        missed -= {each["category_id"] for each in results[""]}
        self._point = OperatingPoint(self._coco.images, [*names], self._selection.score_threshold)
        scores |= self._point.scores(self._model.class_names)
        return scores | {"never_predicted": [names[each] for each in names if each in missed]}

    def details(self) -> dict[str, Any]:
        confusion = {"confusion": self._point.confusion.tolist(), "has_background": True}
        return {"unit": "objects", "precision": self._precision, **confusion}

    def documents(self) -> dict[str, Any]:
        truth, results = self._documents(own_ids=True)
        files = {"": "coco/boxes.json", "mask_": "coco/masks.json"}
        return {"coco/truth.json": truth} | {files[key]: each for key, each in results.items()}

    def review(self, records: Sequence[Record], offer: Offer) -> dict[str, Any]:
        """Scores and draws each image, and the mistakes, at the thresholds that `result` found."""
        images = {image["key"]: image for image in self._coco.images}
        for record in records:
            image = images[key_of(record)]
            kept = list(filter(self._point.is_kept, image["found"]))
            draw = functools.partial(self._draw, record, kept)
            offer(record, f1_score(image["truth"], kept), draw)
        by_key = {key_of(record): record for record in records}
        return {"mistakes": mistakes.gallery(self._point, by_key, self._model.class_names)}

    def _draw(self, record: Record, entries: Sequence[Document]) -> Image.Image:
        image, names = record.read_image(), self._model.class_names
        size = image.shape[:2]
        truth = list(_true_objects(record, size).values())
        step = -(-max(size) // LONGEST_PICTURE_SIDE)
        panels = {
            "truth": draw_objects(image, truth, names, step),
            "prediction": draw_objects(image, list(map(self._instance, entries)), names, step),
        }
        return with_legend(panels, [], names)

    def _instance(self, entry: Document) -> Instance:
        left, top, width, height = entry["bbox"]
        box = np.array([left, top, left + width, top + height])
        return Instance(box, self._point.label_of(entry), entry["score"], entry.get("segmentation"))

    def _entry(self, instance: Instance) -> Document:
        left, top, right, bottom = instance.box.tolist()
        return {
            "category_id": self._model.category_ids[instance.label],
            "bbox": [left, top, right - left, bottom - top],
            **({} if instance.score is None else {"score": instance.score}),
            **({} if instance.mask is None else {"segmentation": instance.mask}),
        }

    def _truth(self, record: Record, size: tuple[int, int]) -> list[Document]:
        assert record.objects is not None
        objects, entries = record.objects, []
        for index, each in _true_objects(record, size).items():
            entry = self._entry(each)
            if not np.isfinite(area := objects.areas[index]):
                area = rle.area(each.mask) if each.mask else entry["bbox"][2] * entry["bbox"][3]
            is_ignored = objects.is_crowd[index] or objects.is_difficult[index]
            entries.append(entry | {"area": float(area), "iscrowd": int(is_ignored)})
        return entries

    def _documents(self, *, own_ids: bool) -> tuple[Document, dict[str, list[Document]]]:
        """Returns the truth and each kind's results. Images are numbered unless `own_ids`."""
        names = dict(zip(self._model.category_ids, self._model.class_names, strict=True))
        truth, results = self._coco.documents(names, own_ids=own_ids)
        # Given both, COCO's scorer would take a mask's size from its box.
        others = {"": "segmentation", "mask_": "bbox"}
        return truth, {
            prefix: [{k: v for k, v in entry.items() if k != others[prefix]} for entry in results]
            for prefix in self._prefixes
        }


def _true_objects(record: Record, size: tuple[int, int]) -> dict[int, Instance]:
    """Returns each usable object, by its index."""
    objects = record.objects
    assert objects is not None
    masks = objects.masks_at(size) if objects.masks else [None] * len(objects.names)
    return {
        index: Instance(objects.boxes[index], int(objects.classes[index]), None, masks[index])
        for index in np.flatnonzero(objects.is_valid_box(size)).tolist()
    }
