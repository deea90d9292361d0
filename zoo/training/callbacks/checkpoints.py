"""Saves the whole run at safe moments, and stops it at one when it must stop."""

import contextlib
import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from zoo.engine.loop.loops import sync_interval
from zoo.engine.names import named_variables
from zoo.errors import Interrupted, UserError, first_few
from zoo.runs import model_files
from zoo.runs.checkpoints import Checkpoint, Position
from zoo.training.callbacks import state
from zoo.training.run import Run

_log = logging.getLogger(__name__)


class Checkpoints(keras.callbacks.Callback):
    """Saves before step 1, after each epoch, every `checkpoints.every_steps` and on a signal.

    It comes after `others`, whose state it saves and restores, so that a checkpoint marks a
    moment at which all of them have done their work. It never saves a model that is not finite.
    """

    accepts_stale_logs = True

    def __init__(self, run: Run, others: Sequence[keras.callbacks.Callback]) -> None:
        super().__init__()
        self._run = run
        self._others = list(others)
        self._position = run.start
        self._saved: Position | None = run.start if run.resumed else None

    def on_train_begin(self, logs: Any = None) -> None:
        run = self._run
        run.exits.enter_context(run.signals.deferred())
        run.exits.enter_context(self._saving_on_interruption())
        if run.resumed is None:
            self._save()
        else:  # Only now, because Keras' callbacks reset themselves when training begins.
            state.restore(self._others, run.resumed.callbacks, run.resumed.arrays)

    def on_train_batch_end(self, batch: int, logs: dict[str, Any]) -> None:
        before, step = self._position.step, self.model.trainer.step
        self._position = Position(step, self._position.epoch, batch + 1)
        losses = {name: value for name, value in logs.items() if name.endswith("loss")}
        if broken := [f"{name} is {v}" for name, v in losses.items() if not math.isfinite(v)]:
            self._diverged(", ".join(broken))

        interval = self._run.config.checkpoints.every_steps
        if batch + 1 == self.params["steps"]:
            self._require_finite_weights()  # Before the other callbacks score and save them.
        elif interval and step // interval > before // interval:
            self._save()
        # Workers agree on a signal through their devices, and so wait for them.
        every = sync_interval() if self._run.cluster.size > 1 else 1
        is_due = step // every > before // every
        if is_due and (number := max(self._run.cluster.gather(self._run.signals.received))):
            raise Interrupted(number)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._position = Position(self.model.trainer.step, epoch + 1)
        self._save(finished=epoch + 1 == self.params["epochs"] or self.model.stop_training)

    @contextlib.contextmanager
    def _saving_on_interruption(self) -> Iterator[None]:
        try:
            yield
        except Interrupted:
            if self._saved != self._position:
                self._save()
            last = self._run.directory.last_model
            self._run.on_chief(lambda: model_files.save_model(self.model, last))
            _log.info(
                "Stopped and saved at step %d. The same command resumes.", self._position.step
            )
            raise

    def _save(self, finished: bool = False) -> None:
        run, trainer = self._run, self.model.trainer
        self._require_finite_weights()
        states, arrays = state.collect(self._others)
        checkpoint = Checkpoint(
            arrays=trainer.state() | arrays,
            position=self._position,
            steps_per_epoch=run.steps_per_epoch,
            finished=finished,
            settings=run.config.stored(),
            class_names=run.class_names,
            model=model_files.describe(self.model),
            trained=trainer.trained_names(),
            callbacks=states,
        )
        run.on_chief(lambda: run.directory.checkpoints.add(checkpoint, run.config.checkpoints.keep))
        run.on_chief(lambda: run.directory.push(wait=False))
        self._saved = self._position

    def _require_finite_weights(self) -> None:
        variables = named_variables(self.model)
        if broken := [name for name, v in variables.items() if not np.isfinite(v.numpy()).all()]:
            self._diverged(f"{first_few(broken, 2)} are not finite")

    def _diverged(self, cause: str) -> None:
        kept = f" The checkpoint of step {self._saved.step} is intact." if self._saved else ""
        raise UserError(
            f"Training diverged at step {self._position.step}: {cause}.{kept} Lower "
            "--learning_rate, set optimizer.global_clipnorm, or try --nomixed_precision."
        )
