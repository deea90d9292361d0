"""The loops behind `fit` and `evaluate`.

Keras' own cannot begin in mid-epoch, overshoot an epoch with several steps per call, and crash
on several workers. These call the same callback hooks in the same order.
"""

import warnings
from collections.abc import Callable
from typing import Any

import keras

from zoo.engine.loop.batches import Batches
from zoo.ops import accelerators

_STEPS_AHEAD = 10


def sync_interval() -> int:
    """Returns after how many steps the host waits for the device, which idles meanwhile."""
    return 1 if accelerators.first() is None else _STEPS_AHEAD


def _needs_fresh_logs(callback: keras.callbacks.Callback) -> bool:
    """Returns whether a callback reads each batch's logs and lacks `accepts_stale_logs`."""
    kind, hooks = keras.callbacks.Callback, ("on_train_batch_end", "on_batch_end")
    looks = any(getattr(getattr(callback, h), "__func__", None) is not vars(kind)[h] for h in hooks)
    is_bar = isinstance(callback, keras.callbacks.ProgbarLogger)
    return looks and not getattr(callback, "accepts_stale_logs", is_bar)


def fit(
    model: keras.Model,
    batches: Batches,
    callbacks: keras.callbacks.CallbackList,
    epochs: range,
    initial_batch: int,
    validate: Callable[[int], dict[str, Any]],
) -> dict[str, Any]:
    """Runs the training loop, and returns the last epoch's logs."""
    logs: dict[str, Any] = {}
    interval = 1 if any(map(_needs_fresh_logs, callbacks.callbacks)) else sync_interval()
    for epoch in epochs:
        done = initial_batch if epoch == epochs.start else 0
        if done == 0:
            model.reset_metrics()
        callbacks.on_epoch_begin(epoch)
        batches.begin_epoch()
        batch_logs = None
        while done != batches.steps and not model.stop_training:
            callbacks.on_train_batch_begin(done)
            limit = None if batches.steps is None else batches.steps - done
            ran = model.trainer.train(batches, limit)
            if not ran and batches.start_over():
                ran = model.trainer.train(batches, limit)
            if not ran:
                if done == 0 or batches.steps is not None:
                    warnings.warn("The training data ran out; stopping.", stacklevel=3)
                    model.stop_training = True
                break
            done += ran
            if not batch_logs or done == batches.steps or model.trainer.step % interval < ran:
                batch_logs = model.get_metrics_result()
            callbacks.on_train_batch_end(done - 1, batch_logs)
        batches.end_epoch()

        logs = model.get_metrics_result()
        logs |= {f"val_{name}": value for name, value in validate(epoch).items()}
        callbacks.on_epoch_end(epoch, logs)
        if model.stop_training:
            break
    return logs


def evaluate(
    model: keras.Model, batches: Batches, callbacks: keras.callbacks.CallbackList
) -> dict[str, Any]:
    """Runs the evaluation loop, and returns its logs."""
    model.stop_evaluating = False
    callbacks.on_test_begin()
    model.reset_metrics()
    batches.iterator = None
    batches.begin_epoch()
    done = 0
    while done != batches.steps and not model.stop_evaluating:
        callbacks.on_test_batch_begin(done)
        limit = None if batches.steps is None else batches.steps - done
        if not (ran := model.trainer.test(batches, done, limit)):
            break
        done += ran
        callbacks.on_test_batch_end(done - 1, model.get_metrics_result())
    batches.end_epoch()
    logs = model.get_metrics_result()
    callbacks.on_test_end(logs)
    return logs
