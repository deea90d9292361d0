"""Turns any Keras loss into a sum and a count, which can be averaged over replicas exactly."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import keras
from keras import ops

from zoo.engine import keras_hooks
from zoo.errors import UserError
from zoo.losses.term import LossTerm, TermLoss
from zoo.ops import replicas
from zoo.ops.backend import Tensor, tf
from zoo.ops.precision import at_least_float32


def by_name(losses: Any) -> dict[str, keras.Loss]:
    """Names the `loss` argument of `compile`: one loss, a list or a dict."""
    if isinstance(losses, Mapping):
        return {name: keras.losses.get(loss) for name, loss in losses.items()}
    if losses is None:
        return {}
    if isinstance(losses, list | tuple):
        return {f"output_{index}": keras.losses.get(loss) for index, loss in enumerate(losses)}
    loss = keras.losses.get(losses)
    return {getattr(loss, "name", None) or getattr(loss, "__name__", "data"): loss}


def weights_by_name(weights: Any, names: list[str]) -> dict[str, float]:
    """Names the `loss_weights` argument of `compile`: one weight, a list or a dict."""
    if weights is None or isinstance(weights, Mapping):
        return dict(weights or {})
    listed = weights if isinstance(weights, list | tuple) else [weights]
    if len(listed) != len(names):
        raise UserError(
            f"There are {len(listed)} loss_weights for {len(names)} losses. Give them as a dict."
        )
    return dict(zip(names, listed, strict=True))


def takes_logits(loss: keras.Loss | Callable[..., Tensor]) -> bool:
    """Returns whether a loss expects logits. From Keras 3.16, only its config says so."""
    if hasattr(loss, "from_logits"):
        return loss.from_logits
    return isinstance(loss, keras.losses.Loss) and loss.get_config().get("from_logits", False)


def ignored_labels(losses: Iterable[keras.Loss | Callable[..., Tensor]]) -> set[int] | None:
    """Returns the labels that all the losses on class ids ignore, or None if none takes ids.

    The labels of any other loss may mean anything.
    """
    ignored = []
    for loss in losses:
        if hasattr(loss, "ignore_label"):
            ignored.append({loss.ignore_label})
        elif isinstance(loss, keras.losses.SparseCategoricalCrossentropy):
            ignored.append({loss.get_config()["ignore_class"]} - {None})
        elif loss is keras.losses.sparse_categorical_crossentropy:
            ignored.append(set())
    return set.intersection(*ignored) if ignored else None


def loss_term(
    loss: keras.Loss | Callable[..., Tensor],
    y_true: Tensor,
    y_pred: Tensor,
    sample_weight: Tensor | None = None,
) -> LossTerm:
    """Returns the scalar sum and count of a Keras loss on this replica's `[b, ...]`.

    Their mean over all replicas is what `loss` returns for the whole batch on one device.
    """
    if isinstance(loss, TermLoss):
        return loss.term(y_true, y_pred, sample_weight)

    input_mask = keras_hooks.mask_of(y_pred)
    y_pred = at_least_float32(y_pred)
    y_true = ops.cast(y_true, y_pred.dtype)
    if isinstance(loss, keras.losses.Loss):
        values = loss.call(y_true, y_pred)
    else:
        values = loss(_match_rank(y_true, y_pred), y_pred)

    if values.shape.rank == 0 and replicas.count() > 1:
        warnings.warn(
            f"{loss} reduces each replica's batch by itself, so its value depends on the number "
            "of replicas. Use a loss from zoo.losses, or return one value per sample.",
            stacklevel=2,
        )
    # `ignore_class` arrives here, as a mask on the values.
    counts = ops.ones_like(values)
    for mask in input_mask, keras_hooks.mask_of(values):
        if mask is not None:
            counts *= _match_rank(ops.cast(mask, values.dtype), values)
    weights = counts
    if sample_weight is not None:
        weights *= _match_rank(ops.cast(sample_weight, values.dtype), values)

    total = ops.sum(values * weights)
    reduction = getattr(loss, "reduction", "mean")
    if reduction in ("sum", "none", None):
        return LossTerm(total, 1 / replicas.count())
    return LossTerm(total, ops.sum(weights if reduction == "mean_with_sample_weight" else counts))


def _match_rank(tensor: tf.Tensor, reference: tf.Tensor) -> tf.Tensor:
    """Drops a last axis of size 1, or adds such axes, until the ranks agree."""
    if tensor.shape.rank == reference.shape.rank + 1 and tensor.shape[-1] == 1:
        return tensor[..., 0]
    while tensor.shape.rank < reference.shape.rank:
        tensor = tensor[..., None]
    return tensor
