"""COCO's average precision by OKS, and each keypoint's error in pixels."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from zoo.data import Record
from zoo.data.skeletons import sigmas_of
from zoo.errors import UserError
from zoo.evaluation.evaluators.detection import BOXES, DetectionEvaluator, Geometry
from zoo.evaluation.metrics.average_precision import CocoScores, Document, coco_scores
from zoo.evaluation.metrics.matching import match_boxes
from zoo.evaluation.protocol import Scores
from zoo.models import KeypointDetector, Selection
from zoo.reporting.drawing.keypoints import draw_skeletons

_FILLED_SHARE = 0.53  # Of its box, by a person in COCO. It stands in for an area that is not given.
_MOST_IN_COCO = 20
_LOOSE_IOU = 0.1  # So that a badly placed subject counts, and does not just go missing.
_SHOWN_BOX_FIGURES = "ap", "ap50"


class KeypointEvaluator(DetectionEvaluator):
    """Scores a `KeypointDetector`.

    Args:
        sigmas: Of each keypoint, for OKS. By default COCO's for its people, and else 0.07.
    """

    directions = DetectionEvaluator.directions | {
        **dict.fromkeys(["keypoint_ap", "keypoint_ap50"], "max"),
        **dict.fromkeys(["mean_pixel_error", "median_pixel_error", "subjects_missed"], "min"),
    }
    geometries: ClassVar = {"": BOXES, "keypoint_": Geometry("keypoints", "keypoints", "keypoints")}

    def __init__(
        self,
        model: KeypointDetector,
        selection: Selection | None = None,
        sigmas: Sequence[float] | None = None,
    ) -> None:
        super().__init__(model, selection)
        self._names = list(model.keypoint_names)
        self._sigmas = list(sigmas or sigmas_of(self._names))
        if len(self._sigmas) != len(self._names):
            raise UserError(f"data.keypoint_sigmas needs a number for each of {self._names}.")
        self.headlines = ["keypoint_ap", "keypoint_ap50", "mean_pixel_error", "median_pixel_error"]
        self.draw_shapes = functools.partial(draw_skeletons, model.skeleton)

    def result(self) -> Scores:
        scores = {
            name: value
            for name, value in super().result().items()
            if name in _SHOWN_BOX_FIGURES or not name.startswith(("ap", "ar"))
        }
        errors, missed = self._pixel_errors()
        by_name = zip(self._names, errors.T, strict=True)
        return scores | {
            **_summary(errors),
            "subjects_missed": missed,
            "per_keypoint": {k: _summary(e) | {"count": int(np.sum(e >= 0))} for k, e in by_name},
        }

    def details(self) -> dict[str, Any]:
        return super().details() | {"unit": "subjects", "overlap": "OKS"}

    def _coco_scores(self, truth: Document, results: list[Document], kind: str) -> CocoScores:
        if kind == BOXES.iou_type:
            return super()._coco_scores(truth, results, kind)
        most = max([_MOST_IN_COCO, *(len(image["truth"]) for image in self._coco.images)])
        return coco_scores(truth, results, kind, most, self._sigmas)

    def _truth(self, record: Record, size: tuple[int, int]) -> list[Document]:
        entries = super()._truth(record, size)
        return [e | {"num_keypoints": int(np.count_nonzero(e["keypoints"][2::3]))} for e in entries]

    def _area(self, entry: Document) -> float:
        return _FILLED_SHARE * super()._area(entry)

    def _pixel_errors(self) -> tuple[np.ndarray, float]:
        """Returns the errors, `[subjects, K]`, and the share of the subjects that have none.

        Each subject gets the best-scoring detection on it, whatever the thresholds. Every labelled
        keypoint then counts, however unsure the model is of it. An unlabelled one has NaN.
        """
        rows, wanted = [], 0
        for image in self._coco.images:
            truth, found = image["truth"], image["found"]
            wanted += sum(bool(each["num_keypoints"] and not each["iscrowd"]) for each in truth)
            matches = match_boxes(truth, found, min_overlap=_LOOSE_IOU).tolist()
            for entry, match in zip(found, matches, strict=True):
                if match >= 0 and truth[match]["num_keypoints"]:
                    true, own = (np.reshape(e["keypoints"], (-1, 3)) for e in (truth[match], entry))
                    gaps = np.linalg.norm(true[:, :2] - own[:, :2], axis=1)
                    rows.append(np.where(true[:, 2] > 0, gaps, np.nan))
        return np.reshape(rows, (-1, len(self._names))), 1 - len(rows) / wanted if wanted else 0.0


def _summary(errors: np.ndarray) -> dict[str, Any]:
    known = np.sort(errors[errors >= 0])  # So that no sum depends on the order of the images.
    return {
        "mean_pixel_error": float(np.mean(known)) if known.size else None,
        "median_pixel_error": float(np.median(known)) if known.size else None,
    }
