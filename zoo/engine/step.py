"""What one replica does with its part of a batch."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import keras

from zoo.engine import keras_hooks, label_errors
from zoo.engine.optimization.updater import Updater
from zoo.engine.phase import Batch, Losses
from zoo.errors import UserError, suggestion
from zoo.losses import LossTerm
from zoo.ops import random, replicas
from zoo.ops.backend import Tensors, tf
from zoo.ops.precision import at_least_float32

Sums = Tensors
"""For each loss, its total and its count over the global batch: `[2]`. Label errors join them."""

REGULARIZATION = "reg"


def train_step(
    model: keras.Model,
    updaters: Sequence[Updater],
    batch: Batch,
    number: tf.Tensor,
    seed: tf.Tensor,
) -> Sums:
    """Runs each phase on one replica's batch. Returns each loss's global sum and count, `[2]`."""
    sums: Sums = {}
    with _randomness(batch, number, seed), label_errors.collecting() as errors:
        begun = {}
        for updater in updaters:
            if updater.phase.ahead:
                begun[updater] = _ForwardPass(model, updater)
                with begun[updater].recording():
                    batch = updater.phase.ahead(batch)
        for updater in updaters:
            parts = updater.phase.parts(batch) if updater.phase.parts else [batch]
            each_part = [
                _update(model, updater, part, number * len(parts) + index, begun.get(updater))
                for index, part in enumerate(parts)
            ]
            _merge(sums, tf.nest.map_structure(lambda *pairs: tf.add_n(pairs), *each_part))

    for name, weight in model.compile_options.loss_weights.items():
        is_turned_off = weight == 0 and name in model.default_loss_weights
        if name not in sums and not is_turned_off:
            advice = suggestion(name, sums)
            raise UserError(f"A weight is given for an unknown loss, {name}. {advice}")
    return sums | errors


class _ForwardPass:
    """A phase's tape, and the losses that layers have added while it recorded."""

    def __init__(self, model: keras.Model, updater: Updater) -> None:
        self._model = model
        self._watched = [variable.value for variable in updater.variables]
        self._tape = tf.GradientTape(watch_accessed_variables=False)
        self.added_losses: list[tf.Tensor] = []

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        keras_hooks.clear_added_losses(self._model)
        with self._tape:
            self._tape.watch(self._watched)
            yield
        self.added_losses += keras_hooks.added_losses(self._model)

    def gradients(self, loss: tf.Tensor) -> list[tf.Tensor | None]:
        return self._tape.gradient(loss, self._watched)


def _update(
    model: keras.Model,
    updater: Updater,
    batch: Batch,
    number: tf.Tensor,
    begun: _ForwardPass | None,
) -> Sums:
    forward = begun or _ForwardPass(model, updater)
    with forward.recording():
        losses = updater.phase.losses(batch)
    with forward.recording():
        terms = _terms(losses, forward.added_losses, updater.variables, batch)
        sums = _global_sums(terms)
        # Dividing by the global count makes the replicas' shares add up to the true mean.
        share = sum(
            model.loss_weight(name) * tf.math.divide_no_nan(term.total, sums[name][1])
            for name, term in terms.items()
        )
        scaled_share = updater.scale(share)
    updater.apply(forward.gradients(scaled_share), number)
    return sums


def test_step(model: keras.Model, batch: Batch, number: tf.Tensor, seed: tf.Tensor) -> Sums:
    """Evaluates one replica's batch, and returns each loss's global sum and count, `[2]`."""
    with _randomness(batch, number, seed), label_errors.collecting() as errors:
        keras_hooks.clear_added_losses(model)
        losses = model.compute_losses(batch, training=False)
        added = keras_hooks.added_losses(model)
        sums = _global_sums(_terms(losses, added, model.trainable_variables, batch))
    return sums | errors


@contextlib.contextmanager
def _randomness(batch: Batch, number: tf.Tensor, seed: tf.Tensor) -> Iterator[None]:
    with random.step_scope(seed, number, replicas.first_position(_first_tensor(batch))):
        yield


def _first_tensor(batch: Batch) -> tf.Tensor:
    return next(part for part in tf.nest.flatten(batch) if isinstance(part, tf.Tensor))


def _terms(
    losses: Losses, added: list[tf.Tensor], variables: Sequence[keras.Variable], batch: Batch
) -> dict[str, LossTerm]:
    terms = {name: _as_term(name, loss) for name, loss in losses.items()}
    penalties = added + [weight.regularizer(weight) for weight in variables if weight.regularizer]
    if penalties:
        # Weighted by batch size, a penalty counts once however the batch is shared out.
        penalty = tf.add_n([tf.reduce_sum(at_least_float32(term)) for term in penalties])
        size = tf.cast(tf.shape(_first_tensor(batch))[0], penalty.dtype)
        terms[REGULARIZATION] = LossTerm(tf.math.multiply_no_nan(penalty, size), size)
    if not terms:
        raise UserError("There is no loss. Pass one to `compile`, or override `compute_losses`.")
    return terms


def _as_term(name: str, loss: LossTerm | tf.Tensor) -> LossTerm:
    if not isinstance(loss, LossTerm):
        if not loss.shape.rank:
            raise UserError(
                f"The loss {name!r} is a scalar, which cannot be averaged over replicas exactly. "
                "Return its values per sample, or a zoo.losses.LossTerm(total, count)."
            )
        loss = LossTerm(tf.reduce_sum(at_least_float32(loss)), tf.size(loss))
    total = at_least_float32(loss.total)
    return LossTerm(total, tf.cast(loss.count, total.dtype))


def _global_sums(terms: dict[str, LossTerm]) -> Sums:
    return replicas.total({name: tf.stack(term) for name, term in terms.items()})


def _merge(sums: Sums, phase_sums: Sums) -> None:
    for name, (total, count) in ((name, tf.unstack(pair)) for name, pair in phase_sums.items()):
        if name in sums and name != REGULARIZATION:
            raise UserError(f"Two phases have a loss named {name!r}. Rename one.")
        sums[name] = tf.stack([total + sums[name][0] if name in sums else total, count])
