"""Tracks through frames, and exports a tracker whose caller holds the state."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.data.clips import size_change
from zoo.data.writers.masks import write_mask
from zoo.data.writers.panoptic import write_step
from zoo.errors import UserError
from zoo.models import Grouping, Tracker
from zoo.serving.predictors.base import IMAGES, Predictor, Signature, traced
from zoo.serving.predictors.panoptic import label_metadata, too_many_instances, with_panoptic_ids
from zoo.serving.results.base import Arrays, Input, Result
from zoo.serving.results.panoptic import PanopticResult

Tensors = dict[str, tf.Tensor]

_FRAME = tf.TensorSpec([None, None, 3], tf.uint8, name="image")
_STATE = "state_"


class VideoPredictor(Predictor):
    """The predictor of a `Tracker`, which takes the frames of a clip in turn.

    Args:
        divisor: Replaces the model's.
        format: Of the maps: "step", with classes and tracks, or "davis", with tracks alone.
    """

    is_stateful = True

    def __init__(
        self,
        model: Tracker,
        grouping: Grouping | None = None,
        divisor: int | None = None,
        format: str = "step",
    ) -> None:
        if format not in ("step", "davis"):
            raise UserError(f"format must be step or davis, not {format!r}.")
        self.model = model
        self._grouping, self._format = grouping, format
        self._divisor = divisor or model.divisor
        self._track = traced(
            lambda frame, state: model.track(frame, state, grouping), [_FRAME, model.state_spec()]
        )

    def follower(self) -> Callable[[np.ndarray], Arrays]:
        """Returns a function that predicts the uint8 `[H, W, 3]` frames of one clip in turn."""
        state = self.model.initial_state()

        def follow(frame: np.ndarray) -> Arrays:
            nonlocal state
            prediction, state = self._track(frame, state)
            return {name: keras.ops.convert_to_numpy(each) for name, each in prediction.items()}

        return follow

    def predict_stream(
        self, inputs: Iterable[Input], *, is_clip: bool = False
    ) -> Iterator[tuple[Input, Arrays]]:
        """Takes all the inputs for one clip."""
        follow, shape = self.follower(), None
        for number, each in enumerate(inputs):
            if (shape := shape or each.image.shape) != each.image.shape:
                place = each.source if each.frame is None and each.source else f"Frame {number}"
                raise UserError(size_change(str(place), each.image.shape, shape))
            yield each, follow(each.image)

    def result(self, item: Input, prediction: Arrays) -> Result:
        return PanopticResult(prediction, item, self.model)

    def write_map(self, path: Path, prediction: Arrays, clip: object) -> None:
        """Saves one frame's prediction in the chosen format. `clip` is for messages."""
        highest = prediction["ids"].max()
        if self._format == "davis":
            if highest > 254:
                raise UserError(f"{clip} has more tracks than DAVIS' 254. Use the format step.")
            write_mask(path, prediction["instances"])
        elif highest >= self._divisor:
            raise too_many_instances(self._divisor, clip)
        else:
            write_step(path, prediction["labels"], prediction["instances"])

    def signatures(self) -> dict[str, Signature]:
        specs = self.model.state_spec()
        state_inputs = [
            tf.TensorSpec(each.shape, each.dtype, _STATE + n) for n, each in specs.items()
        ]

        def whole_clip(images: tf.Tensor) -> Tensors:
            return with_panoptic_ids(self.model.track_clip(images, self._grouping), self._divisor)

        def next_frame(image: tf.Tensor, *state: tf.Tensor) -> Tensors:
            prediction, after = self._track(image, dict(zip(specs, state, strict=True)))
            states = {_STATE + name: each for name, each in after.items()}
            return with_panoptic_ids(prediction, self._divisor) | states

        def first_frame(image: tf.Tensor) -> Tensors:
            return next_frame(image, *self.model.initial_state().values())

        return {
            "serving_default": Signature(whole_clip, [IMAGES]),
            "first_frame": Signature(first_frame, [_FRAME]),
            "next_frame": Signature(next_frame, [_FRAME, *state_inputs]),
        }

    def expected_outputs(self, image: np.ndarray, call: Sequence[np.ndarray]) -> Arrays:
        predictions = map(self.follower(), call[0])
        return {
            "panoptic": np.stack(
                [a["labels"] * self._divisor + a["instances"] for a in predictions]
            )
        }

    def metadata(self) -> dict[str, Any]:
        frames = "uint8 RGB [frames, height, width, 3] of one clip, upright"
        return {"input": frames, **label_metadata(self.model, self._divisor, self._grouping)}
