"""Segments images, and writes COCO's panoptic format and an overlay for each."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.data.writers.panoptic import write_segments
from zoo.errors import UserError
from zoo.models import Grouping
from zoo.models.panoptic.base import PanopticTaskModel
from zoo.serving.predictors.base import IMAGES, IMAGES_IN_WORDS, OVERLAY, ImagePredictor, Signature
from zoo.serving.results.base import Arrays, Input, Result
from zoo.serving.results.panoptic import PanopticResult
from zoo.spool import write_document


class PanopticPredictor(ImagePredictor):
    """The predictor of a panoptic model. `divisor` replaces the model's."""

    suffixes: tuple[str, ...] = (".png", OVERLAY)
    summary: str = "panoptic.json"
    counts_objects = True

    def __init__(
        self, model: PanopticTaskModel, grouping: Grouping | None = None, divisor: int | None = None
    ) -> None:
        self.model, self.formats = model, model.export_formats
        self._grouping = grouping
        self._divisor = divisor or model.divisor

    def predict_batch(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        return self.model.segment(images, self._grouping)

    def result(self, item: Input, prediction: Arrays) -> Result:
        return PanopticResult(prediction, item, self.model)

    def write(self, name: str, paths: list[Path], image: np.ndarray, prediction: Arrays) -> None:
        model, labels, instances = self.model, prediction["labels"], prediction["instances"]
        scores, infos = prediction["scores"].tolist(), []
        for segment in write_segments(paths[0], labels, instances, model.ignore_label):
            score = {"score": scores[segment.instance - 1]} if segment.instance else {}
            infos.append(segment.info(category_id=model.category_ids[segment.label], **score))
        frame = {"frame": int(prediction["frame"])} if "frame" in prediction else {}
        below = paths[0].parts[-1 - len(frame) :]  # A frame's map is in its video's folder.
        file = PurePosixPath(name).parent.joinpath(*below)
        image_id = _image_id(str(file).removesuffix(".png"))
        height, width = labels.shape
        entry = {"id": image_id, "file_name": name, **frame, "height": height, "width": width}
        annotation = {"image_id": image_id, "file_name": str(file), "segments_info": infos}
        self.rows.append({"images": entry, "annotations": annotation})
        self.save_overlay(paths, image, prediction)

    def finish(self, output_dir: Path) -> None:
        model = self.model
        categories = [
            {"id": model.category_ids[label], "name": name, "isthing": int(label in model.things)}
            for label, name in enumerate(model.class_names)
        ]

        def column(key: str) -> Iterator[Any]:
            yield from (row[key] for row in self.rows)

        lists = {key: column(key) for key in ("images", "annotations")}
        write_document(output_dir / self.summary, lists | {"categories": categories})

    def signatures(self) -> dict[str, Signature]:
        def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
            return with_panoptic_ids(self.predict_batch(images), self._divisor)

        return {"serving_default": Signature(serve, [IMAGES])}

    def expected_outputs(self, image: np.ndarray, call: Sequence[np.ndarray]) -> Arrays:
        prediction = self.predict_image(image)
        return {"panoptic": (prediction["labels"] * self._divisor + prediction["instances"])[None]}

    def metadata(self) -> dict[str, Any]:
        return {
            "input": IMAGES_IN_WORDS,
            **label_metadata(self.model, self._divisor, self._grouping),
        }


def with_panoptic_ids(prediction: dict[str, tf.Tensor], divisor: int) -> dict[str, tf.Tensor]:
    """Adds "panoptic": class times `divisor` plus instance. Too many instances are an error."""
    fits = tf.Assert(tf.reduce_max(prediction["ids"]) < divisor, [str(too_many_instances(divisor))])
    with tf.control_dependencies([fits]):
        return prediction | {"panoptic": prediction["labels"] * divisor + prediction["instances"]}


def too_many_instances(divisor: int, where: object = "The input") -> UserError:
    return UserError(
        f"{where} has more than the {divisor - 1} instances that the divisor {divisor} allows. "
        "Raise data.divisor, up to 65536."
    )


def label_metadata(
    model: PanopticTaskModel, divisor: int, grouping: Grouping | None
) -> dict[str, Any]:
    """Returns the part of `model.json` that says how to read panoptic outputs."""
    grouping = grouping or getattr(model, "grouping", None)
    return {
        "conventions": {
            "labels": "positions in class_names, or ignore_label, at the input's size",
            "instances": "from 1, as in ids; 0 for stuff and void",
            "panoptic": "labels * divisor + instances",
            "count": "how many of ids, classes and scores are real; the rest is padding",
            **({"depth": "metres"} if model.max_depth else {}),
        },
        "thresholds": {
            name.removesuffix("_threshold"): getattr(grouping, name)
            for name in model.grouping_settings
            if grouping and name.endswith("_threshold")
        },
        "things": list(model.things),
        "ignore_label": model.ignore_label,
        "divisor": divisor,
        "category_ids": list(model.category_ids),
    }


def _image_id(stem: str) -> int | str:
    """Names an image as the benchmarks do: COCO by number, and Cityscapes without its folder."""
    if stem.endswith("_leftImg8bit"):
        return PurePosixPath(stem).name.removesuffix("_leftImg8bit")
    is_number = stem.isascii() and stem.isdecimal() and (len(stem) == 12 or stem == str(int(stem)))
    return int(stem) if is_number else stem
