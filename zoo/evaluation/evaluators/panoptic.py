"""PQ, SQ and RQ, mean IoU, mask AP and the errors of depth, in each image's own pixels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo.data import Record, rle
from zoo.evaluation.metrics import depth
from zoo.evaluation.metrics.average_precision import CocoAccumulator, Document, coco_scores
from zoo.evaluation.metrics.confusion import ConfusionMatrix
from zoo.evaluation.metrics.overlaps import Overlaps, Segment, areas, count_overlaps
from zoo.evaluation.metrics.quality import Classes, match_segments, mean_of_known, qualities
from zoo.evaluation.protocol import Arrays, Evaluator, Scores
from zoo.models import Grouping
from zoo.models.panoptic.base import PanopticTaskModel
from zoo.reporting.drawing.overlays import with_legend
from zoo.reporting.drawing.resizing import for_report, resize_map
from zoo.reporting.drawing.segments import depth_colors, overlay_segments


class PanopticEvaluator(Evaluator):
    """Scores a panoptic model."""

    main_score = "pq"
    directions: Mapping[str, str] = {
        **dict.fromkeys(["pq", "mean_iou", "stq", "vpq", "dvpq", "depth_inliers"], "max"),
        **dict.fromkeys(["abs_rel", "sq_rel", "silog"], "min"),
    }
    headlines: Sequence[str] = ("pq", "mean_iou")
    image_score = "PQ"

    def __init__(self, model: PanopticTaskModel, grouping: Grouping | None = None) -> None:
        self._model = model
        self._grouping = grouping
        self._classes = Classes(model.num_classes, frozenset(model.things), model.ignore_label)
        self.reset()

    def measure(self, sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Segments the sample's "image", `[H, W, 3]`."""
        outputs = self._model.segment(sample["image"][None], self._grouping)
        return {name: value[0] for name, value in outputs.items()}

    def reset(self) -> None:
        count = self._classes.count
        self._coco = CocoAccumulator()
        self._pixels = ConfusionMatrix(count + 1)  # The last class is void.
        self._sums: Arrays = {
            "segments": np.zeros((count, 3)),
            "depth": np.zeros(depth.SUMS),
        }

    def update(self, record: Record, sample: Arrays, measured: Arrays) -> float | None:
        overlaps = count_overlaps(
            sample["mask"], sample["instances"], measured["labels"], measured["instances"]
        )
        before = self._sums["segments"].copy()
        self._add(record, sample, measured, overlaps)
        image_pq = mean_of_known(qualities(self._sums["segments"] - before)["pq"])
        return image_pq and round(image_pq, 9)

    def state(self) -> Any:
        sums = {name: sums.tolist() for name, sums in self._sums.items()}
        return {"sums": sums, "pixels": self._pixels.cells(), "objects": self._coco.images}

    def merge(self, state: Any) -> None:
        self._coco.images += state["objects"]
        self._pixels.add(state["pixels"])
        for name, sums in state["sums"].items():
            self._sums[name] += sums

    def result(self) -> Scores:
        names, things = self._model.class_names, self._classes.things
        by_class = qualities(self._sums["segments"]) | {"iou": self._ious()[:-1]}
        scores: Scores = {}
        for suffix, kinds in ("", (True, False)), ("_things", (True,)), ("_stuff", (False,)):
            for name in "pq", "sq", "rq":
                values = [score for n, score in enumerate(by_class[name]) if (n in things) in kinds]
                scores[name + suffix] = mean_of_known(values)
        scores |= {"pq": scores["pq"] or 0.0, "mean_iou": mean_of_known(by_class["iou"]) or 0.0}

        truth, results = self._coco.documents(dict(enumerate(names)))
        figures, *_ = coco_scores(truth, results, "segm")
        tables = {name: dict(zip(names, row, strict=True)) for name, row in by_class.items()}
        return {
            **scores,
            **{f"mask_{name}": figures[name] for name in ("ap", "ap50")},
            **depth.depth_scores(self._sums["depth"]),
            "per_class_score": "pq",
            "per_class": tables.pop("pq"),
            **{f"{name}_per_class": table for name, table in tables.items()},
            "never_predicted": [names[label] for label in self._pixels.never_predicted()],
        }

    def details(self) -> dict[str, Any]:
        void = self._classes.count
        confusion = ConfusionMatrix(void)
        confusion.add([cell for cell in self._pixels.cells() if cell[1] != void])
        return confusion.details() if self._classes.count > 1 else {}

    def draw(self, record: Record, sample: Arrays, measured: Arrays) -> Image.Image:
        image, names = for_report(sample["image"]), self._model.class_names
        size, things, void = image.shape[:2], self._classes.things, self._classes.void
        sides = {"truth": sample | {"labels": sample["mask"]}, "prediction": measured}
        panels, shown = {}, set()
        for title, maps in sides.items():
            labels, instances = (resize_map(maps[key], size) for key in ("labels", "instances"))
            panels[title] = overlay_segments(
                image, labels, instances, names, things, void, are_tracks=self.is_stateful
            )
            shown.update(np.unique(labels).tolist())
        if "depth" in sample and self._model.max_depth:
            for title, maps in sides.items():
                metres = resize_map(maps["depth"], size)
                panels[f"{title} of depth"] = depth_colors(metres, self._model.max_depth)
        return with_legend(panels, sorted(shown - {void}), names, has_background=0 not in things)

    def _add(self, record: Record, sample: Arrays, measured: Arrays, overlaps: Overlaps) -> None:
        classes = self._classes
        self._sums["segments"] += match_segments(overlaps, classes, spare_crowds=True)
        cells = [
            (truth.label, predicted.label if predicted.label in classes else classes.count, pixels)
            for (truth, predicted), pixels in overlaps.items()
            if truth.label in classes
        ]
        self._pixels.add(cells)
        if "depth" in sample and "depth" in measured:
            self._sums["depth"] += depth.depth_sums(sample["depth"], measured["depth"])

        true_objects = [
            _entry(segment, sample["mask"], sample["instances"])
            | {"area": area, "iscrowd": int(classes.is_crowd(segment))}
            for segment, area in areas(overlaps)[0].items()
            if segment.label in classes.things
        ]
        listed = (
            measured[key][: measured["count"]].tolist() for key in ("classes", "ids", "scores")
        )
        predicted_objects = [
            _entry(Segment(label, number), measured["labels"], measured["instances"])
            | {"score": score}
            for label, number, score in zip(*listed, strict=True)
        ]
        self._coco.add(record, sample["mask"].shape, true_objects, predicted_objects)

    def _ious(self) -> list[float | None]:
        """Returns each class's IoU, and last void's, which is 0 if it was ever predicted."""
        return self._pixels.iou()


def _entry(segment: Segment, labels: np.ndarray, instances: np.ndarray) -> Document:
    mask = (labels == segment.label) & (instances == segment.instance)
    return {"category_id": segment.label, "segmentation": rle.encode(mask)}
