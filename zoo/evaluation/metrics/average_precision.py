"""COCO's twelve figures, from documents in COCO's own formats."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import hotcoco
import numpy as np

from zoo.data import Record

_AT_50, _AT_75 = 0, 5  # Among the overlaps 0.50, 0.55 and so on.

Document = dict[str, Any]
CocoScores = tuple[dict[str, float | None], dict[int, float | None], dict[int, list[float]]]


class CocoAccumulator:
    """Collects each image's true objects and detections, in COCO's JSON format."""

    def __init__(self) -> None:
        self.images: list[Document] = []

    def add(
        self,
        record: Record,
        size: tuple[int, int],
        truth: list[Document],
        detections: list[Document],
        **more: list[Document],
    ) -> None:
        """Adds an image. `more` stays with it in `images`, and goes into no document."""
        suffix = record.image.suffix if isinstance(record.image, Path) else ""
        self.images.append(
            {
                "id": record.name if record.id is None else record.id,
                "image": {"file_name": record.name + suffix, "height": size[0], "width": size[1]},
                "key": key_of(record),
                "truth": truth,
                "found": detections,
                **more,
            }
        )

    def documents(
        self, names: Mapping[int, str], *, own_ids: bool = False
    ) -> tuple[Document, list[Document]]:
        """Returns COCO's annotations and results. Images are renumbered unless `own_ids`."""
        ids = [image["id"] for image in self.images]
        are_usable = len(set(ids)) == len(ids) and len(set(map(type, ids))) == 1
        # Ties in score are broken by this order, so it must not depend on who scored what.
        images = sorted(self.images, key=lambda image: (isinstance(image["id"], str), image["id"]))
        by_id = {e["id"] if own_ids and are_usable else n: e for n, e in enumerate(images, 1)}

        def listed(key: str) -> list[Document]:
            return [{"image_id": n, **entry} for n, image in by_id.items() for entry in image[key]]

        truth = {
            "images": [{"id": image_id, **image["image"]} for image_id, image in by_id.items()],
            "annotations": [{"id": n, **entry} for n, entry in enumerate(listed("truth"), 1)],
            "categories": [{"id": category, "name": name} for category, name in names.items()],
        }
        return truth, listed("found")


def key_of(record: Record) -> str:
    """Returns the key by which the chief finds an image that another worker has scored."""
    return f"{record.name} in {record.image}"


def coco_scores(
    truth: Document,
    results: Sequence[Document],
    kind: str,
    max_detections: int = 100,
    sigmas: Sequence[float] | None = None,
) -> CocoScores:
    """Returns the twelve figures, and for each category id its AP and its precision by recall.

    The curves are at an IoU of 0.5. Where there is no truth, a figure is None and a curve empty.

    Args:
        kind: "bbox", "segm", "obb" or "keypoints".
        max_detections: Takes the place of COCO's 100, in every figure.
        sigmas: Of each keypoint, for OKS.
    """
    objects = hotcoco.COCO(truth)
    evaluation = hotcoco.COCOeval(objects, objects.load_res(list(results)), kind)
    limits = sorted({min(1, max_detections), min(10, max_detections), max_detections})
    evaluation.params.max_dets = limits
    if sigmas is not None:
        evaluation.params.kpt_oks_sigmas = list(sigmas)
    sizes = list(enumerate(evaluation.params.area_rng_lbl))[1:]  # The first is "all".
    evaluation.evaluate()
    evaluation.accumulate()
    assert evaluation.eval is not None
    precision = np.asarray(evaluation.eval["precision"])[..., -1]  # [overlap, recall, class, size]
    recall = np.asarray(evaluation.eval["recall"])  # [overlap, class, size, limit]

    figures = {
        "ap": precision[..., 0],
        "ap50": precision[_AT_50, ..., 0],
        "ap75": precision[_AT_75, ..., 0],
        **{f"ap_{size}": precision[..., band] for band, size in sizes},
        **{f"ar{limit}": recall[..., 0, index] for index, limit in enumerate(limits)},
        **{f"ar_{size}": recall[..., band, -1] for band, size in sizes},
    }
    by_category = {
        category: _mean(precision[:, :, index, 0])
        for index, category in enumerate(evaluation.params.cat_ids)
    }
    curves = {
        category: curve[curve >= 0].round(3).tolist()
        for category, curve in zip(by_category, precision[_AT_50, ..., 0].T, strict=True)
    }
    return {name: _mean(values) for name, values in figures.items()}, by_category, curves


def _mean(values: np.ndarray) -> float | None:
    known = values[values >= 0]
    return float(known.mean()) if known.size else None
