"""Turns a request's image and options into its JSON, for any kind of model."""

import copy
import dataclasses
import functools
import hashlib
from typing import Any

import numpy as np
from PIL import Image

from zoo.errors import UserError
from zoo.models import Selection
from zoo.reporting.embedding import to_data_url
from zoo.runs import TrainedModel
from zoo.serving.results.base import Result
from zoo.web import uploads
from zoo.web.options import Options, coordinates

_PICTURE_SIDE = 1600


@dataclasses.dataclass
class InferenceWorker:
    """Runs the model for one request at a time.

    Call it from one thread. `check` may run on another.
    """

    model: TrainedModel
    _latest: tuple[object, Result] | None = None

    @functools.cached_property
    def options(self) -> set[str]:
        """The options that mean something to this model, besides those that all models take."""
        if self.model.takes_prompts:
            return {"box", "point", "exclude"}
        if not self.model.takes_images:
            return {"seed", "class_name"}
        if self.model.class_thresholds:
            return {"threshold", "threshold_shift"}
        return set() if self.model.threshold is None else {"threshold"}

    def warm_up(self) -> None:
        """Traces the model, which the first client would otherwise wait for."""
        if self.model.takes_images and not self.model.takes_prompts:
            self.model.predict(np.zeros((64, 64, 3), np.uint8))

    def check(self, options: Options) -> None:
        """Refuses options that do not suit the model, before the request joins the queue."""
        given = options.for_the_model()
        for name in given - self.options:
            raise UserError(f"This model has no use for {name}. Leave it out.")
        if {"threshold", "threshold_shift"} <= given:
            raise UserError("Give threshold or threshold_shift, and not both.")
        if self.model.takes_prompts and not (options.box or options.point):
            raise UserError("SAM needs a prompt: add ?box=left,top,right,bottom or ?point=x,y.")

    def predict(self, body: bytes, options: Options) -> dict[str, Any]:
        """Returns the response of `/predict` for an image file."""
        result = self._result(body, options)
        # Subclasses add what grows with the image: masks, depth maps and generated pictures.
        response = Result.to_dict(result) if options.compact else result.to_dict()
        return response | ({"overlay": _for_a_screen(result.plot())} if options.overlay else {})

    def preview(self, body: bytes) -> dict[str, Any]:
        """Returns an image file's size, and its pixels as the model gets them, for a browser."""
        picture = Image.fromarray(self._pixels(body))
        size = {"height": picture.height, "width": picture.width}
        return size | {"preview": _for_a_screen(picture)}

    def _result(self, body: bytes, options: Options) -> Result:
        if not self.model.takes_images:
            if body:
                raise UserError("This model samples from noise. Send no body, and choose a ?seed=.")
            classes = [options.class_name] if options.class_name else []
            return self.model.sample(1, options.seed or 0, classes)[0]
        if self.model.takes_prompts:
            return self.model.predict(self._pixels(body), **_prompt(options))
        if options.threshold is not None:
            return self._down_to(options.threshold, body).above(options.threshold)
        if options.threshold_shift is not None:
            own, names = self.model.class_thresholds, self.model.class_names
            stored = np.array([own.get(name, self.model.threshold) for name in names])
            thresholds = (stored + options.threshold_shift).clip(0, 1).astype(np.float32)
            return _above_per_class(self._down_to(thresholds.min(), body), thresholds)
        return self.model.predict(self._pixels(body))

    def _down_to(self, threshold: float, body: bytes) -> Result:
        """Predicts with weak objects and keeps the result, so moving a threshold runs no model."""
        floor = Selection.score_threshold if threshold >= Selection.score_threshold else 0
        key = hashlib.sha256(body).digest(), floor
        if self._latest is None or self._latest[0] != key:
            self._latest = None  # It holds a decoded image.
            self._latest = key, self.model.predict(self._pixels(body), floor)
        return self._latest[1]

    def _pixels(self, body: bytes) -> np.ndarray:
        return uploads.decoded(body, self.model.decoding)


def _prompt(options: Options) -> dict[str, Any]:
    """Returns the arguments of SAM's `predict`, for one object."""
    prompt: dict[str, Any] = {"boxes": coordinates(*options.box)} if options.box else {}
    if points := options.point + options.exclude:
        prompt["points"] = [coordinates(each) for each in points]
        prompt["point_labels"] = [1] * len(options.point) + [0] * len(options.exclude)
    return prompt


def _above_per_class(detections: Result, thresholds: np.ndarray) -> Result:
    is_kept = detections["scores"] > thresholds[detections["classes"]]
    kept = copy.copy(detections)
    kept.update({key: array[is_kept] for key, array in detections.items()})
    return kept


def _for_a_screen(picture: Image.Image) -> str:
    picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    return to_data_url(picture)
