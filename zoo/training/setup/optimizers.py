"""The optimizer and its schedule, from the config."""

import inspect
import logging
from typing import Any

import keras

from zoo.config import RecipeConfig
from zoo.engine.optimization.muon import ConvMuon
from zoo.errors import UserError, suggestion
from zoo.training.setup.schedules import create_schedule

_log = logging.getLogger(__name__)

# These define weight decay apart from the gradient. For the rest it is L2, as in their recipes.
_DECOUPLED = {"adamw", "adafactor", "convmuon", "lamb", "lion", "muon", "schedulefreeadamw"}
_WRAPPERS = {"Optimizer", "LossScaleOptimizer", "MultiOptimizer"}


def create_optimizer(config: RecipeConfig, steps_per_epoch: int) -> keras.optimizers.Optimizer:
    """Builds the Keras optimizer that `config.optimizer` names, with the whole run's schedule."""
    settings = config.optimizer
    optimizer_class = find_optimizer(settings.name)
    updates = config.train.epochs * steps_per_epoch // settings.accumulation_steps
    batch_ratio = 1.0
    if settings.reference_batch_size:
        batch = config.train.batch_size * settings.accumulation_steps
        batch_ratio = batch / settings.reference_batch_size
        _log.info(
            "Learning rate: %g x %d/%d",
            settings.learning_rate,
            batch,
            settings.reference_batch_size,
        )

    if config.schedule.warmup_steps / batch_ratio > updates / 2:
        _log.warning(
            "Warm-up takes over half of the %d updates. Lower schedule.warmup_steps.", updates
        )
    if max(config.schedule.boundaries, default=0) / batch_ratio >= max(updates, 1):
        _log.warning("The run's %d updates end before the last of schedule.boundaries.", updates)

    arguments: dict[str, Any] = {
        "learning_rate": create_schedule(
            config.schedule, settings.learning_rate, updates, batch_ratio
        ),
        "clipnorm": settings.clipnorm,
        "global_clipnorm": settings.global_clipnorm,
    }
    if settings.name.lower() in _DECOUPLED:
        arguments["weight_decay"] = settings.weight_decay
    if settings.momentum is not None or optimizer_class is keras.optimizers.SGD:
        arguments["momentum"] = 0.9 if settings.momentum is None else settings.momentum
    if settings.accumulation_steps > 1:
        arguments["gradient_accumulation_steps"] = settings.accumulation_steps
    if settings.ema is not None:
        arguments |= {"use_ema": True, "ema_momentum": settings.ema}
    try:
        return optimizer_class(**arguments, **settings.kwargs)
    except (TypeError, ValueError) as error:
        raise UserError(f"The optimizer settings do not suit {settings.name}: {error}") from error


def optimization_options(config: RecipeConfig) -> dict[str, Any]:
    """Returns the arguments of `compile` that the shared settings decide."""
    settings = config.optimizer
    scale, jit_compile = settings.backbone_rate_scale, config.devices.jit_compile
    return {
        "seed": config.seed,
        "l2": 0.0 if settings.name.lower() in _DECOUPLED else settings.weight_decay,
        "learning_rate_scales": ({} if scale == 1 else {"^backbone/": scale})
        | settings.rate_scales,
        "steps_per_execution": config.train.steps_per_call,
        "jit_compile": "auto" if jit_compile is None else jit_compile,
    }


def find_optimizer(name: str) -> type[keras.optimizers.Optimizer]:
    classes = {
        key.lower(): value
        for key, value in inspect.getmembers(keras.optimizers, inspect.isclass)
        if issubclass(value, keras.optimizers.Optimizer) and key not in _WRAPPERS
    } | {"convmuon": ConvMuon}
    if name.lower() not in classes:
        raise UserError(f"Unknown optimizer.name {name!r}. {suggestion(name, classes)}")
    return classes[name.lower()]
