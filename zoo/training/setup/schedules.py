"""Learning rate schedules, counted in updates."""

from typing import Any, TypeAlias

import keras
from keras import ops
from keras.optimizers import schedules

from zoo.config.sections.training import ScheduleConfig
from zoo.ops.backend import Tensor

Schedule: TypeAlias = schedules.LearningRateSchedule | float


class _WithOtherStart(schedules.LearningRateSchedule):
    """A schedule, or a constant rate, whose first `steps` updates are changed."""

    def __init__(self, schedule: Schedule, steps: int) -> None:
        self.schedule: Any = (
            schedules.deserialize(schedule) if isinstance(schedule, dict) else schedule
        )
        self.steps = steps

    def get_config(self) -> dict[str, Any]:
        schedule = schedules.serialize(self.schedule) if callable(self.schedule) else self.schedule
        return {"schedule": schedule, "steps": self.steps}


@keras.saving.register_keras_serializable("zoo")
class WarmUp(_WithOtherStart):
    """Scales a schedule by a ramp that reaches 1 at the last of the first `steps` updates."""

    def __call__(self, step: Tensor) -> Tensor:
        ramp = ops.minimum((ops.cast(step, "float32") + 1) / self.steps, 1.0)
        return ramp * (self.schedule(step) if callable(self.schedule) else self.schedule)


@keras.saving.register_keras_serializable("zoo")
class Delayed(_WithOtherStart):
    """Holds a schedule at its first value for `steps` updates."""

    def __call__(self, step: Tensor) -> Tensor:
        return self.schedule(ops.maximum(ops.cast(step, "float32") - self.steps, 0))


def create_schedule(
    config: ScheduleConfig, rate: float, updates: int, batch_ratio: float = 1.0
) -> Schedule:
    """Returns a Keras schedule, or for a constant rate a number, which callbacks can change.

    Args:
        batch_ratio: The batch size over the one that `rate` and `config` were written for. The
            rate grows with it; warm-up and boundaries shrink, to come after as many images.
    """
    rate *= batch_ratio
    held = round(config.decay_from * updates)
    updates = max(updates - held, 1)
    schedule: Schedule = rate
    if config.name == "poly":
        schedule = schedules.PolynomialDecay(
            rate, updates, rate * config.final_fraction, config.power
        )
    elif config.name == "cosine":
        schedule = schedules.CosineDecay(rate, updates, config.final_fraction)
    elif config.name == "piecewise":
        # Keras keeps the higher rate at the boundary itself.
        last_steps = [round(step / batch_ratio) - 1 for step in sorted(config.boundaries)]
        rates = [rate * config.factor**drops for drops in range(len(last_steps) + 1)]
        schedule = schedules.PiecewiseConstantDecay(last_steps, rates)
    schedule = Delayed(schedule, held) if held else schedule
    warmup_steps = round(config.warmup_steps / batch_ratio)
    return WarmUp(schedule, warmup_steps) if warmup_steps else schedule
