"""Average precision of boxes and masks, in each image's own pixels."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo.data import Record, rle
from zoo.data.instances import Instance, to_instances
from zoo.data.readers.objects.shapes import box_around
from zoo.errors import counted
from zoo.evaluation import mistakes
from zoo.evaluation.metrics.average_precision import (
    CocoAccumulator,
    CocoScores,
    Document,
    coco_scores,
    key_of,
)
from zoo.evaluation.metrics.matching import Overlaps, box_overlaps
from zoo.evaluation.metrics.thresholds import OperatingPoint, Pair, score_limits
from zoo.evaluation.protocol import Arrays, Evaluator, Offer, Scores
from zoo.models import Detector, Selection
from zoo.reporting.drawing.detections import DrawShapes, draw_boxes, draw_objects
from zoo.reporting.drawing.overlays import with_legend
from zoo.reporting.drawing.resizing import for_report


class Geometry(NamedTuple):
    """One way of locating an object, which gets its own AP.

    Attributes:
        iou_type, key: What COCO's scorer calls it, and its key in a COCO entry.
        name: What its file of results is called, and any of the model's `own_outputs` for it.
    """

    iou_type: str
    key: str
    name: str


BOXES, _MASKS = Geometry("bbox", "bbox", "boxes"), Geometry("segm", "segmentation", "masks")


class DetectionEvaluator(Evaluator):
    """Scores a `Detector`. With masks, their AP is the main score.

    Attributes:
        geometries: By the prefix of their scores. The last one has the main score.
        overlaps: Matches detections to true objects, for precision and recall.
    """

    image_score = "F1"
    directions = dict.fromkeys(
        ["ap", "ap50", "mask_ap", "mask_ap50", "precision", "recall", "f1"], "max"
    ) | {"count_error": "min"}
    geometries: ClassVar[Mapping[str, Geometry]] = {"": BOXES}
    overlaps: Overlaps = staticmethod(box_overlaps)
    draw_shapes: DrawShapes = staticmethod(draw_boxes)

    def __init__(self, model: Detector, selection: Selection | None = None) -> None:
        self._model = model
        self._selection = selection or model.selection
        self._geometries = {
            **self.geometries,
            **({"mask_": _MASKS} if model.predicts_instance_masks else {}),
        }
        self._prefixes = list(self._geometries)
        self._keys = {e.name: e.key for e in self.geometries.values() if e is not BOXES}
        self.main_score = f"{self._prefixes[-1]}ap"
        self.headlines = [prefix + name for prefix in self._prefixes for name in ("ap", "ap50")]
        self.reset()

    def measure(self, sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        lowest = min([self._selection.score_threshold, *self._fixed_limits])
        selection = dataclasses.replace(self._selection, score_threshold=lowest)
        detections = self._model.detect(sample["image"][None], selection)
        return {name: each[0] for name, each in detections.items()}

    def reset(self) -> None:
        self._coco = CocoAccumulator()
        self._precision: dict[str, list[float]] = {}
        self._point = OperatingPoint([], self._model.category_ids, 0)

    def update(self, record: Record, sample: Arrays, measured: Arrays) -> float | None:
        size = sample["image"].shape[:2]
        detections, truth = to_instances(measured, size, self._keys), self._truth(record, size)
        found, more = [self._entry(each) for each in detections], {}
        if (fixed := self.fixed_thresholds) is not None:
            classes = measured["classes" if fixed.labels is None else "own_classes"][: len(found)]
            limits, pairs = self._fixed_limits, zip(found, classes, strict=True)
            more["kept"] = [each for each, label in pairs if each["score"] > limits[label]]
            if min(limits) < (floor := np.float32(self._selection.score_threshold)):
                found = [each for each in found if each["score"] > floor]  # AP keeps its floor.
        self._coco.add(record, size, truth, found, **more)
        return None  # An image's F1 depends on the thresholds, and so waits for `review`.

    def state(self) -> Any:
        return self._coco.images

    def merge(self, state: Any) -> None:
        self._coco.images += state

    def result(self) -> Scores:
        names = dict(zip(self._model.category_ids, self._model.class_names, strict=True))
        truth, results = self._documents(own_ids=False)
        scores: Scores = {}
        for prefix, geometry in self._geometries.items():
            figures, by_id, curves = self._coco_scores(truth, results[prefix], geometry.iou_type)
            scores |= {prefix + name: value for name, value in figures.items()}
            key = "per_class" if prefix == self._prefixes[-1] else "box_per_class"
            scores[key] = {name: by_id[each] for each, name in names.items()}
        self._precision = {name: curves[each] for each, name in names.items()}
        scores[self.main_score] = scores[self.main_score] or 0.0
        missed = {each["category_id"] for each in truth["annotations"] if not each["iscrowd"]}
        missed -= {each["category_id"] for each in results[""]}
        floor = self._selection.score_threshold
        self._point = OperatingPoint(
            self._coco.images, [*names], floor, self.fixed_thresholds, self.overlaps
        )
        scores |= self._point.scores(self._model.class_names)
        return scores | {"never_predicted": [names[each] for each in names if each in missed]}

    def details(self) -> dict[str, Any]:
        confusion = {**self._point.confusion.details(), "has_background": True}
        return {"unit": "objects", "precision": self._precision, **confusion}

    def documents(self) -> dict[str, Any]:
        truth, results = self._documents(own_ids=True)
        files = {f"coco/{each.name}.json": results[key] for key, each in self._geometries.items()}
        return {"coco/truth.json": truth} | files

    def review(self, records: Sequence[Record], offer: Offer) -> dict[str, Any]:
        """Scores and draws each image, and the mistakes, at the thresholds of `result`."""
        pairs: dict[str, list[Pair]] = collections.defaultdict(list)
        for pair in self._point.pairs:
            pairs[pair.key].append(pair)
        by_key = {key_of(record): record for record in records}
        for key, record in by_key.items():
            hits, true, predicted = self._point.count(pairs[key]).sum(axis=1).tolist()
            draw = functools.partial(self._draw, record, hits, true, predicted)
            offer(record, 2 * hits / (true + predicted) if true + predicted else None, draw)
        return {"mistakes": mistakes.gallery(self._point, by_key, self._model.class_names)}

    @property
    def _fixed_limits(self) -> list[float]:
        """The fixed threshold of each of the model's own classes. Empty if none are fixed."""
        if (fixed := self.fixed_thresholds) is None:
            return []
        return score_limits(fixed.thresholds, len(fixed.labels or self._model.class_names))

    def _draw(self, record: Record, hits: int, true: int, predicted: int) -> Image.Image:
        """Draws the truth beside the detections that are kept, under the image's own counts."""
        original, names = record.read_image(), self._model.class_names
        image, size = for_report(original), original.shape[:2]
        truth = list(_true_objects(record, size).values())
        detections = list(map(self._instance, self._point.kept[key_of(record)]))

        def ignored(count: int) -> str:  # Crowds and difficult objects, and the boxes on them.
            return f", {count} not scored" * bool(count)

        titles = (
            f"{record.labels_title}: {counted(true, 'object')}, {true - hits} missed"
            + ignored(len(truth) - true),
            f"prediction: {hits} right, {counted(predicted - hits, 'false alarm')}"
            + ignored(len(detections) - predicted),
        )
        panels = {
            title: draw_objects(image, objects, names, size, self.draw_shapes)
            for title, objects in zip(titles, (truth, detections), strict=True)
        }
        shown = sorted({each.label for each in truth + detections})
        return with_legend(panels, shown, names, has_background=False)

    def _instance(self, entry: Document) -> Instance:
        left, top, width, height = entry["bbox"]
        box = np.array([left, top, left + width, top + height])
        fields = {name: np.array(entry[key]) for name, key in self._keys.items()}
        label, mask = self._point.label_of(entry), entry.get("segmentation")
        return Instance(box, label, entry["score"], mask, fields=fields)

    def _entry(self, instance: Instance) -> Document:
        left, top, right, bottom = instance.box.tolist()
        return {
            "category_id": self._model.category_ids[instance.label],
            "bbox": [left, top, right - left, bottom - top],
            **({} if instance.score is None else {"score": instance.score}),
            **({} if instance.mask is None else {"segmentation": instance.mask}),
            **{key: instance.fields[name].ravel().tolist() for name, key in self._keys.items()},
        }

    def _area(self, entry: Document) -> float:
        """Returns the area of a true object whose labels state none."""
        mask = entry.get("segmentation")
        return rle.area(mask) if mask else entry["bbox"][2] * entry["bbox"][3]

    def _region(self, corners: np.ndarray) -> Instance:
        """Makes an object of a region in which nothing counts, from its `[4, 2]` corners."""
        return Instance(np.array(box_around([corners])), 0, None, None)

    def _coco_scores(self, truth: Document, results: list[Document], kind: str) -> CocoScores:
        return coco_scores(truth, results, kind, self._selection.max_detections)

    def _truth(self, record: Record, size: tuple[int, int]) -> list[Document]:
        assert record.objects is not None
        objects, entries = record.objects, []
        for index, each in _true_objects(record, size).items():
            entry = self._entry(each)
            if not np.isfinite(area := objects.areas[index]):
                area = self._area(entry)
            is_ignored = objects.is_crowd[index] or objects.is_difficult[index]
            entries.append(entry | {"area": float(area), "iscrowd": int(is_ignored)})
        for corners in () if objects.hidden is None else objects.hidden:
            entry = self._entry(self._region(corners))
            entry |= {"area": self._area(entry), "iscrowd": 1}
            entries += [entry | {"category_id": each} for each in self._model.category_ids]
        return entries

    def _documents(self, *, own_ids: bool) -> tuple[Document, dict[str, list[Document]]]:
        """Returns the truth and each kind's results. Images are numbered unless `own_ids`."""
        names = dict(zip(self._model.category_ids, self._model.class_names, strict=True))
        truth, results = self._coco.documents(names, own_ids=own_ids)
        # Given both, COCO's scorer would take a mask's size from its box.
        shared = "image_id", "category_id", "score"
        return truth, {
            prefix: [{key: entry[key] for key in (*shared, geometry.key)} for entry in results]
            for prefix, geometry in self._geometries.items()
        }


def _true_objects(record: Record, size: tuple[int, int]) -> dict[int, Instance]:
    """Returns each usable object, by its index."""
    objects = record.objects
    assert objects is not None
    masks = objects.masks_at(size) if objects.masks else None
    return {
        index: Instance(
            objects.boxes[index],
            int(objects.classes[index]),
            None,
            masks[index] if masks else None,
            fields={name: values[index] for name, values in objects.fields.items()},
        )
        for index in np.flatnonzero(objects.is_scored(size, masks)).tolist()
    }
