"""Shows what a generator makes of the same inputs after each epoch."""

import logging
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from PIL import Image

from zoo import files
from zoo.data import Record
from zoo.reporting.drawing.grids import grid
from zoo.training.run import Run

_log = logging.getLogger(__name__)

_COLUMNS = 8
_MAX_FRAMES, _MILLISECONDS_PER_FRAME = 60, 300


class Samples(keras.callbacks.Callback):
    """Writes `samples/epoch_<N>.png`, the same to TensorBoard, and at the end `training.gif`.

    Args:
        records: A translator's inputs are the first of these.
    """

    def __init__(self, run: Run, records: Sequence[Record]) -> None:
        super().__init__()
        self._run = run
        self._records = records[:_COLUMNS]
        self._folder = run.directory.path / "samples"
        self._epochs_done = run.resumed.position.epoch if run.resumed else 0

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._epochs_done = epoch + 1
        with self.model.averaged_weights():
            self._run.on_chief(self._write)

    def on_train_end(self, logs: Any = None) -> None:
        self._run.on_chief(self._animate)

    def _write(self) -> None:
        picture = grid(self._run.task.draw_progress(self.model, self._records), _COLUMNS)
        with files.atomic(self._folder / f"epoch_{self._epochs_done:04d}.png") as draft:
            picture.save(draft)
        self._run.summaries("samples").write(self.model.trainer.step, {}, {"samples": picture})

    def _animate(self) -> None:
        epochs = np.unique(np.linspace(1, max(self._epochs_done, 1), _MAX_FRAMES).round())
        paths = [self._folder / f"epoch_{int(epoch):04d}.png" for epoch in epochs]
        if frames := [Image.open(path).convert("RGB") for path in paths if path.is_file()]:
            timing: dict[str, Any] = {"duration": _MILLISECONDS_PER_FRAME, "loop": 0}
            with files.atomic(self._folder / "training.gif") as draft:
                frames[0].save(draft, save_all=True, append_images=frames[1:], **timing)
            _log.info("Samples: %s", self._folder)
