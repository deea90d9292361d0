"""Times the parts of a rehearsal, and then ends it."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import keras

from zoo.runs.model_files import save_model
from zoo.training.callbacks.evaluation import Evaluation
from zoo.training.rehearsal import Timed, Timing
from zoo.training.run import Run

_WARM_UP_CALLS, _MIN_CALLS, _SECONDS = 3, 3, 4.0
_FILES_PER_EPOCH = 4  # The last model, the best, and a checkpoint of about twice their size.


class Stopwatch(keras.callbacks.Callback):
    """Raises `Timed` after a few seconds of steps."""

    def __init__(self, run: Run, evaluation: Evaluation) -> None:
        super().__init__()
        self._run, self._evaluation = run, evaluation
        self._calls: list[tuple[float, int]] = []

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._calls.append((time.monotonic(), batch))
        timed = self._calls[_WARM_UP_CALLS - 1 :]
        is_enough = len(timed) > _MIN_CALLS and timed[-1][0] - timed[0][0] > _SECONDS
        is_last = batch + 1 == self.params["steps"]
        if self._run.cluster.from_chief(lambda: is_enough or is_last):
            (began, first), (ended, last) = timed[0], timed[-1]
            raise Timed(self._timing(step=(ended - began) / (last - first)))

    def _timing(self, step: float) -> Timing:
        run = self._run
        images = len(run.dataset.val[: run.config.evaluation.max_images])
        first_score = score = 0.0
        if images:
            first_score, score = (_seconds(self._evaluation.measure) for _ in range(2))
        save = _seconds(lambda: save_model(self.model, run.directory.last_model))
        encodings = run.feature_cache.encodings if run.feature_cache else [(0.0, 0)]
        encode, view_bytes = map(statistics.median, zip(*encodings, strict=True))
        start = self._calls[0][0] - run.began + first_score - score
        start -= encode * (len(run.dataset.train) + images)
        stride = getattr(getattr(self.model, "to_training_scale", None), "stride", 1)
        per_image, save = score / max(images, 1), _FILES_PER_EPOCH * save
        return Timing(max(start, 0), step, per_image, encode, save, stride, view_bytes)


def _seconds(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began
