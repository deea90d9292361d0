"""COCO's twelve figures, from documents in COCO's own formats."""

from collections.abc import Sequence
from typing import Any

import hotcoco
import numpy as np

_SIZES = ("small", "medium", "large")
_AT_50, _AT_75 = 0, 5  # Among the overlaps 0.50, 0.55 and so on.

Document = dict[str, Any]


def coco_scores(
    truth: Document, results: Sequence[Document], kind: str, max_detections: int = 100
) -> tuple[dict[str, float | None], dict[int, float | None]]:
    """Returns the twelve figures, and the AP of each category id. None where there is no truth.

    Args:
        kind: "bbox" or "segm".
        max_detections: Takes the place of COCO's 100, in every figure.
    """
    objects = hotcoco.COCO(truth)
    evaluation = hotcoco.COCOeval(objects, objects.load_res(list(results)), kind)
    limits = sorted({min(1, max_detections), min(10, max_detections), max_detections})
    evaluation.params.max_dets = limits
    evaluation.evaluate()
    evaluation.accumulate()
    assert evaluation.eval is not None
    precision = np.asarray(evaluation.eval["precision"])[..., -1]  # [overlap, recall, class, size]
    recall = np.asarray(evaluation.eval["recall"])  # [overlap, class, size, limit]

    figures = {
        "ap": precision[..., 0],
        "ap50": precision[_AT_50, ..., 0],
        "ap75": precision[_AT_75, ..., 0],
        **{f"ap_{size}": precision[..., band] for band, size in enumerate(_SIZES, 1)},
        **{f"ar{limit}": recall[..., 0, index] for index, limit in enumerate(limits)},
        **{f"ar_{size}": recall[..., band, -1] for band, size in enumerate(_SIZES, 1)},
    }
    by_category = {
        category: _mean(precision[:, :, index, 0])
        for index, category in enumerate(evaluation.params.cat_ids)
    }
    return {name: _mean(values) for name, values in figures.items()}, by_category


def _mean(values: np.ndarray) -> float | None:
    known = values[values >= 0]
    return float(known.mean()) if known.size else None
