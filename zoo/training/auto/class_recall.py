"""Measures which of a data set's classes a pretrained detector finds already, by any name."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from zoo import console
from zoo.data import Record
from zoo.data.sources.splitting import shuffled
from zoo.ops.detection import boxes as box_ops

_MIN_IMAGES, _MAX_IMAGES = 24, 100
_IMAGES_PER_CLASS = 5
_MIN_IOU = 0.5
_MIN_RECALL = 0.3


@dataclasses.dataclass(frozen=True)
class ClassRecall:
    """How a detector with M classes did on K true objects of the data's N.

    Attributes:
        is_class: Boolean `[K, N]`, each object's class.
        is_found: Boolean `[K, M]`, the classes as which it was detected: a van may be two.
        detections: `[M]`, the number of detected boxes.
    """

    is_class: np.ndarray
    is_found: np.ndarray
    detections: np.ndarray

    @property
    def matches(self) -> np.ndarray:
        """Boolean `[N, M]`: the detector's classes that each of the data's stands for.

        That is the one which finds the most of its objects, as "dog" finds a breed's, and any which
        mostly finds others of them, as "bus" finds vehicles. A single hit may be chance.
        """
        hits = self.is_class.T.astype(int) @ self.is_found
        precision = hits / np.maximum(self.detections, 1)
        matches = np.eye(hits.shape[1], dtype=bool)[np.argmax(hits + precision / 2, axis=1)]
        further = (self.is_class & ~(self.is_found @ matches.T)).T.astype(int) @ self.is_found
        matches |= (2 * further > self.detections) & (further > 1)
        return matches & (self._recalls(matches) >= _MIN_RECALL)[:, None]

    @property
    def mean(self) -> float:
        """The share of a class's objects that its matches find, as a mean over the classes seen."""
        recalls = self._recalls(self.matches)[self.is_class.any(axis=0)]
        return float(recalls.mean()) if recalls.size else 0.0

    @property
    def told_apart(self) -> float:
        """Like `mean`, but a class counts as missed if another stands for one of its matches."""
        is_shared = (self.matches & (self.matches.sum(axis=0) > 1)).any(axis=1)
        recalls = self._recalls(self.matches & ~is_shared[:, None])[self.is_class.any(axis=0)]
        return float(recalls.mean()) if recalls.size else 0.0

    def _recalls(self, matches: np.ndarray) -> np.ndarray:
        is_hit = self.is_class & (self.is_found @ matches.T)
        return is_hit.sum(axis=0) / np.maximum(self.is_class.sum(axis=0), 1)


def covering_sample(records: Sequence[Record], num_classes: int) -> list[Record]:
    """Picks a few images, always the same, with several of each class as far as they go."""
    chosen: list[Record] = []
    counts = np.zeros(num_classes, int)
    for record in shuffled(list(dict.fromkeys(records))):
        if record.objects is None or record.errors:
            continue
        classes = record.objects.classes[~record.objects.is_crowd & ~record.objects.is_difficult]
        if len(chosen) < _MIN_IMAGES or (counts[classes] < _IMAGES_PER_CLASS).any():
            chosen.append(record)
            counts[classes] += 1
    return chosen[:_MAX_IMAGES]


def measure(
    detect: Callable[[np.ndarray], Mapping[str, np.ndarray]],
    records: Sequence[Record],
    shape: tuple[int, int],
) -> ClassRecall:
    """Matches a detector's boxes to the true ones by overlap, whatever their classes are called.

    Args:
        detect: Returns an image's confident "boxes", `[D, 4]`, and their "classes", `[D]`.
        shape: The number of the data's classes, and of the detector's.
    """
    is_class, is_found, detections = [], [], np.zeros(shape[1], int)
    for record in console.track(records, "Trying the pretrained detector", len(records)):
        truth = record.read()
        found = detect(truth["image"])
        overlaps = np.asarray(box_ops.iou(truth["boxes"], found["boxes"]))
        overlaps = np.where(overlaps >= _MIN_IOU, overlaps, 0)
        is_class.append(truth["classes"][:, None] == np.arange(shape[0]))
        is_found.append(np.zeros((len(overlaps), shape[1]), bool))
        for label in np.unique(found["classes"]):
            own = overlaps[:, found["classes"] == label]
            rows, columns = linear_sum_assignment(own, maximize=True)
            is_found[-1][rows, label] = own[rows, columns] > 0
            detections[label] += own.shape[1]
    return ClassRecall(np.concatenate(is_class), np.concatenate(is_found), detections)
