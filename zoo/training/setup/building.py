"""The backbone, the task model and its loss, from the config."""

import logging
import math
from typing import Any

import keras

from zoo import losses, models
from zoo.config.sections.model import BackboneModelConfig, ModelConfig
from zoo.config.tasks.base import PixelLoss
from zoo.data import Dataset
from zoo.engine import keras_hooks
from zoo.engine.names import matching, named_layers, named_variables, own_variables
from zoo.errors import UserError
from zoo.layers.norm import freeze_norm
from zoo.models.registry import find, keywords

_log = logging.getLogger(__name__)


def create_backbone(
    config: BackboneModelConfig, *, weights: str | None, output_stride: int | None = None
) -> models.Backbone:
    """Builds the backbone, with `output_stride` unless the config names one.

    Without either, the stride is the one that suits dense prediction.
    """
    kind = find(config.backbone, models.Backbone, "backbone")
    stride = config.output_stride or output_stride or kind.dense_output_stride
    norm = config.norm or (kind.pretrained_norm if config.backbone_weights else "batch")
    arguments = {"weights": weights, "output_stride": stride, "norm": norm}
    accepted = keywords(kind)
    for key in "output_stride", "norm":  # A ViT has neither, and says so if the user sets one.
        if accepted is not None and key not in accepted and getattr(config, key) is None:
            del arguments[key]
    return _create(config.backbone, arguments, config.backbone_kwargs, "model.backbone_kwargs")


def create_model(config: ModelConfig, **arguments: Any) -> keras.Model:
    """Builds the task model from `arguments` and `--model_kwargs`, and freezes what is listed."""
    model = _create(config.name, arguments, config.kwargs, "--model_kwargs")
    for pattern in config.freeze:
        freeze(model, pattern)
    trainable = sum(math.prod(variable.shape) for variable in model.trainable_variables)
    _log.info(
        "Model: %s%s, %s parameters, %s of them trained",
        config.name,
        f" on {config.backbone}" if isinstance(config, BackboneModelConfig) else "",
        f"{model.count_params():,}",
        f"{trainable:,}",
    )
    return model


def cross_entropy(
    config: PixelLoss, dataset: Dataset, class_pixels: list[int]
) -> keras.losses.Loss:
    """Builds the loss that the `loss` settings describe. `class_pixels` is `run.class_counts`."""
    weights = config.class_weights
    if weights == "balanced":
        weights = losses.balanced_weights(class_pixels)
    return losses.PixelCrossEntropy(dataset.ignore_label, weights, config.hard_fraction)


def freeze(model: keras.Model, pattern: str) -> None:
    """Fixes the weights whose names match. A norm layer that matches whole stops learning too."""
    variables = named_variables(model)
    frozen = {id(variables[name]) for name in matching(pattern, variables)}
    for _, layer in named_layers(model):
        own = own_variables(layer)
        if own and not keras_hooks.sublayers(layer) and all(id(each) in frozen for each in own):
            layer.trainable = False
            freeze_norm(layer)
    for variable in variables.values():
        if id(variable) in frozen:
            variable.trainable = False


def _create(name: str, arguments: dict[str, Any], extra: dict[str, Any], source: str) -> Any:
    for key in arguments.keys() & extra.keys():
        raise UserError(f"{source} cannot set {key}, which has a setting of its own. Use that.")
    try:
        return models.create(name, **arguments, **extra)
    except (TypeError, ValueError) as error:
        if isinstance(error, UserError) or not extra:
            raise
        raise UserError(f"{name} cannot be built with {source} {extra}: {error}") from error
