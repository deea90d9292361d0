"""Finds regions of a mask that a segmenter is sure are of another class."""

from collections.abc import Sequence

import numpy as np
import scipy.ndimage
from PIL import Image, ImageDraw

from zoo.data import Record
from zoo.evaluation.auditors.base import Auditor, Prediction, Suspicion
from zoo.evaluation.protocol import Arrays
from zoo.reporting.drawing.overlays import overlay, with_legend
from zoo.reporting.drawing.resizing import fitted, resize_map

_MEASURED_SIDE, _DRAWN_SIDE = 256, 580
_EDGE = 2  # Pixels at the measured size. People and models never quite agree on an outline.
_SMALL_AREA = 0.01  # Of the image. A region of this size counts half.
_PAIRS = 3


class SegmentationAuditor(Auditor):
    """A suspicion is of all pixels that have one class in the mask, and one other predicted.

    Its score rises with the model's confidence there, with their area, and with the share of
    either class that they are. So a wholly wrong or missing object outranks a ragged edge.
    """

    def suspicions(
        self, records: Sequence[Record], predictions: Sequence[Prediction]
    ) -> list[list[Suspicion]]:
        pairs = zip(records, predictions, strict=True)
        return [self._of_image(record.read()["mask"], read()) for record, read in pairs]

    def draw(
        self, record: Record, prediction: Arrays, suspicions: Sequence[Suspicion]
    ) -> Image.Image:
        sample, ignored = record.read(), self.dataset.ignore_label
        image = fitted(sample["image"], _DRAWN_SIDE)
        maps = {"label": sample["mask"], "model": prediction["labels"]}
        maps = {title: resize_map(each, image.shape[:2]) for title, each in maps.items()}
        panels = {}
        for title, labels in maps.items():
            pen = ImageDraw.Draw(picture := Image.fromarray(overlay(image, labels, ignored)))
            for suspicion in suspicions:
                box = np.multiply(suspicion.place, np.tile(picture.size, 2))
                pen.rectangle(box.tolist(), outline="white", width=3)
            panels[title] = np.asarray(picture)
        shown = sorted(set(np.union1d(*maps.values()).tolist()) - {ignored})
        return with_legend(panels, shown, self.names)

    def _of_image(self, mask: np.ndarray, prediction: Arrays) -> list[Suspicion]:
        step = -(-max(mask.shape) // _MEASURED_SIDE)
        mask, labels, percent = (
            each[::step, ::step] for each in (mask, prediction["labels"], prediction["percent"])
        )
        is_known = (mask != self.dataset.ignore_label) & (labels != self.dataset.ignore_label)
        is_wrong = is_known & (mask != labels)
        pairs, counts = np.unique(np.stack([mask, labels])[:, is_wrong], axis=1, return_counts=True)
        suspicions = []
        for own, other in pairs.T[np.argsort(-counts)[:_PAIRS]]:
            region = is_wrong & (mask == own) & (labels == other)
            if not (region := scipy.ndimage.binary_opening(region, iterations=_EDGE)).any():
                continue
            area, confidence = region.mean(), percent[region].mean() / 100
            share = area / min(np.mean(mask == own), np.mean(is_known & (labels == other)))
            score = confidence * share**0.5 * area / (area + _SMALL_AREA)
            reason = (
                f"Wrong mask? {area:.1%} of the image is labelled {self.names[own]}, and looks "
                f"like {self.names[other]} ({confidence:.0%})."
            )
            ((rows, columns),) = scipy.ndimage.find_objects(region.astype(int))
            box = np.array([columns.start, rows.start, columns.stop, rows.stop])
            suspicions.append(Suspicion(float(score), reason, box / np.tile(mask.shape[::-1], 2)))
        return suspicions
