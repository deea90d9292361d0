"""The Keras callbacks that the config asks for."""

import inspect
from collections.abc import Iterator
from typing import Any

import keras

from zoo.errors import UserError, suggestion
from zoo.training.callbacks.evaluation import Evaluation
from zoo.training.callbacks.stopwatch import Stopwatch
from zoo.training.run import Run

_WRITERS = (keras.callbacks.CSVLogger, keras.callbacks.ModelCheckpoint, keras.callbacks.TensorBoard)
_REFUSED = {
    "BackupAndRestore": "a run resumes from its own checkpoints",
    "SwapEMAWeights": "with optimizer.ema, the averages are scored and saved already",
}


class StopOnPlateau(keras.callbacks.EarlyStopping):
    """Counts evaluations, and passes in silence over the epochs between them."""

    def get_monitor_value(self, logs: dict[str, Any]) -> Any:
        return logs.get(self.monitor)


def from_config(run: Run, evaluation: Evaluation) -> list[keras.callbacks.Callback]:
    """Creates early stopping, and a callback for each entry of `train.callbacks`.

    While `--minutes` rehearses the run, it creates the stopwatch instead.
    """
    if run.rehearsal:
        return [Stopwatch(run, evaluation)]
    settings = run.config.train
    callbacks = [_create(entry.name, entry.kwargs, evaluation) for entry in settings.callbacks]
    has_schedule = run.config.schedule.name != "constant" or run.config.schedule.warmup_steps
    if has_schedule and any(isinstance(c, keras.callbacks.ReduceLROnPlateau) for c in callbacks):
        raise UserError(
            "ReduceLROnPlateau cannot change a scheduled rate. "
            "Set schedule.name=constant and schedule.warmup_steps=0."
        )
    if settings.early_stopping_patience:
        monitor = f"val_{evaluation.main_score}"
        callbacks.append(
            StopOnPlateau(
                monitor,
                mode=evaluation.direction_of(monitor),
                patience=settings.early_stopping_patience,
            )
        )
    return [each for each in callbacks if run.cluster.is_chief or not isinstance(each, _WRITERS)]


def _create(
    name: str, arguments: dict[str, Any], evaluation: Evaluation
) -> keras.callbacks.Callback:
    """Finds one of Keras' callbacks, or a subclass that the user's script has defined."""
    classes = {each.__name__: each for each in _subclasses(keras.callbacks.Callback)}
    if name not in classes:
        raise UserError(
            f"Unknown callback {name!r} in train.callbacks. {suggestion(name, classes)}"
        )
    if name in _REFUSED:
        raise UserError(f"Take {name} out of train.callbacks: {_REFUSED[name]}.")
    if arguments.get("restore_best_weights"):
        raise UserError(f"Take restore_best_weights out of {name}: best.keras holds those weights.")
    has_mode = "mode" in inspect.signature(classes[name]).parameters
    if has_mode and "monitor" in arguments and "mode" not in arguments:
        # Keras cannot tell which way a score that is not its own should go.
        arguments = {"mode": evaluation.direction_of(str(arguments["monitor"])), **arguments}
    try:
        return classes[name](**arguments)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"The kwargs of {name} in train.callbacks do not suit it: {error}"
        ) from error


def _subclasses(base: Any) -> Iterator[type]:
    for subclass in base.__subclasses__():
        if not subclass.__module__.startswith("zoo."):
            yield subclass
        yield from _subclasses(subclass)
