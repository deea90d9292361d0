"""Turns a request's image and options into its JSON, for any kind of model."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from zoo import limits
from zoo.data.readers.images.decoder import HeldPicture, open_picture, pixels_of
from zoo.data.readers.images.decoding import PLAIN, Decoding
from zoo.data.readers.images.tiffs import is_tiff
from zoo.errors import UserError
from zoo.models import Selection
from zoo.reporting.embedding import to_data_url
from zoo.runs import TrainedModel
from zoo.serving.results.base import Result

MOST_PIXELS = 40_000_000
_OVERLAY_SIDE = 1600
_NUMBER = r"-?\d{1,6}(\.\d{1,20})?"


class Options(BaseModel):
    """The query of `POST /predict`."""

    model_config = ConfigDict(extra="forbid")

    threshold: float | None = Field(None, ge=0, le=1, description="Replaces the model's.")
    overlay: bool = Field(False, description="Adds the overlay, as a data: address.")
    box: str | None = Field(
        None, pattern=rf"^({_NUMBER},){{3}}{_NUMBER}$", description="SAM: left,top,right,bottom."
    )
    point: str | None = Field(None, pattern=rf"^{_NUMBER},{_NUMBER}$", description="SAM: x,y.")
    seed: int | None = Field(None, ge=0, lt=2**31, description="For a GAN that samples.")
    class_name: str | None = Field(None, description="For a conditional one.")


class RefusedError(UserError):
    """A refused request, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclasses.dataclass
class InferenceWorker:
    """Runs the model for one request at a time.

    Call it from one thread. `check` may run on another.
    """

    model: TrainedModel
    _latest: tuple[object, Result] | None = None

    @functools.cached_property
    def options(self) -> set[str]:
        """The options that mean something to this model, besides the overlay."""
        if self.model.takes_prompts:
            return {"box", "point"}
        if not self.model.takes_images:
            return {"seed", "class_name"}
        return set() if self.model.threshold is None else {"threshold"}

    @functools.cached_property
    def _decoding(self) -> Decoding:
        return Decoding.of(self.model.config.data)

    def warm_up(self) -> None:
        """Traces the model, which the first client would otherwise wait for."""
        if self.model.takes_images and not self.model.takes_prompts:
            self.model.predict(np.zeros((64, 64, 3), np.uint8))

    def check(self, body: bytes, options: Options) -> None:
        """Refuses what it can without decoding, so that a mistake need not wait in the queue."""
        given = options.model_dump(exclude_none=True).keys() - {"overlay"}
        for name in given - self.options:
            raise UserError(f"This model has no use for {name}. Leave it out.")
        if "box" in self.options and not given:
            raise UserError("SAM needs a prompt: add ?box=left,top,right,bottom or ?point=x,y.")
        if "seed" not in self.options:
            if not (self._decoding != PLAIN or is_tiff(body)):  # Those are decoded when opened.
                with _opened(body, PLAIN):
                    pass
        elif body:
            raise UserError("This model samples from noise. Send no body, and choose a ?seed=.")

    def __call__(self, body: bytes, options: Options) -> dict[str, Any]:
        result = self._result(body, options)
        if not options.overlay:
            return result.to_dict()
        (picture := result.plot()).thumbnail((_OVERLAY_SIDE, _OVERLAY_SIDE))
        return result.to_dict() | {"overlay": to_data_url(picture)}

    def _result(self, body: bytes, options: Options) -> Result:
        if self.model.takes_prompts:
            box, point = (each and each.split(",") for each in (options.box, options.point))
            return self.model.predict(_decoded(body, self._decoding), boxes=box, points=point)
        if not self.model.takes_images:
            classes = [options.class_name] if options.class_name else []
            return self.model.sample(1, options.seed or 0, classes)[0]
        if options.threshold is None:
            return self.model.predict(_decoded(body, self._decoding))
        # The latest result keeps its weak objects, so moving the threshold runs no model.
        floor = Selection.score_threshold if options.threshold >= Selection.score_threshold else 0
        key = hashlib.sha256(body).digest(), floor
        if self._latest is None or self._latest[0] != key:
            self._latest = key, self.model.predict(_decoded(body, self._decoding), floor)
        return self._latest[1].above(options.threshold)


def _decoded(body: bytes, decoding: Decoding) -> np.ndarray:
    with _opened(body, decoding) as picture:
        return pixels_of(picture, "The body")


@contextlib.contextmanager
def _opened(body: bytes, decoding: Decoding) -> Iterator[Image.Image]:
    if not body:
        raise RefusedError(
            400, "The body is empty. Send an image, as curl --data-binary @photo.jpg."
        )
    try:
        with open_picture(HeldPicture(body, "The body"), decoding, MOST_PIXELS) as picture:
            yield picture
    except limits.TooManyPixelsError as error:
        message = f"The image has over {MOST_PIXELS // 10**6} million pixels. Shrink it."
        raise RefusedError(413, message) from error
    except UserError as error:
        raise RefusedError(400, str(error).removesuffix(" Replace it, or leave it out.")) from error
