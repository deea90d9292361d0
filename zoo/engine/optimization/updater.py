"""Turns one replica's gradients into an update that every replica applies alike."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import keras

from zoo.engine import keras_hooks
from zoo.engine.optimization.loss_scale import LossScale
from zoo.engine.optimization.momentum import update_step_of
from zoo.engine.options import CompileOptions
from zoo.engine.phase import Phase
from zoo.errors import UserError
from zoo.ops import replicas
from zoo.ops.backend import tf


class Updater:
    """Sums gradients over replicas, accumulates and unscales them, and runs a phase's optimizer.

    Args:
        names: The name of each of the model's variables, by its `id`.
        rate_scales: Factors on the learning rate, by variable name.
    """

    def __init__(
        self,
        phase: Phase,
        names: Mapping[int, str],
        rate_scales: Mapping[str, float],
        options: CompileOptions,
    ) -> None:
        if not phase.variables:
            raise UserError(
                f"Every weight of the phase {phase.name!r} is frozen, so there is nothing to "
                "train. Unfreeze some."
            )
        self.phase = phase
        self.names = [names[id(variable)] for variable in phase.variables]
        self._names = names
        self.variables = list(phase.variables)
        self.optimizer = phase.optimizer
        self.loss_scale = LossScale() if options.scale_loss else None
        if isinstance(self.optimizer, keras.optimizers.LossScaleOptimizer):
            wrapper, self.optimizer = self.optimizer, self.optimizer.inner_optimizer
            self.loss_scale = LossScale(wrapper.initial_scale, wrapper.dynamic_growth_steps)

        keras_hooks.expect_summed_gradients(self.optimizer)
        self._accumulation_steps = keras_hooks.take_over_accumulation(self.optimizer)
        self._accumulated = [
            tf.Variable(tf.zeros(variable.shape, variable.dtype), trainable=False)
            for variable in (self.variables if self._accumulation_steps > 1 else [])
        ]
        self._statistics = [
            (weight, keras.Variable(weight.numpy(), dtype=weight.dtype, trainable=False))
            for weight in (phase.statistics if self.optimizer.use_ema else ())
        ]
        if not self.optimizer.built:
            self.optimizer.build(self.variables)
            for variable, average in self.averages():
                average.assign(variable)
        self._adjust_per_variable([rate_scales.get(name, 1.0) for name in self.names], options.l2)

    def scale(self, loss: tf.Tensor) -> tf.Tensor:
        """Multiplies a scalar loss by the loss scale, if there is one."""
        loss = self.optimizer.scale_loss(loss)
        if self.loss_scale is None:
            return loss
        return loss * tf.cast(self.loss_scale.factor, loss.dtype)

    def apply(self, gradients: Sequence[tf.Tensor | None], step: tf.Tensor) -> None:
        """Applies this replica's gradients of the scaled loss, each in its variable's shape."""
        used = [index for index, gradient in enumerate(gradients) if gradient is not None]
        if not used:
            raise UserError(f"No loss of the phase {self.phase.name!r} depends on its variables.")
        summed = replicas.total([tf.convert_to_tensor(gradients[index]) for index in used])

        is_due: bool | tf.Tensor = True
        if self._accumulated:
            is_due = (step + 1) % self._accumulation_steps == 0
            stores = [self._accumulated[index] for index in used]
            summed = [s + g / self._accumulation_steps for s, g in zip(stores, summed, strict=True)]
            for store, gradient in zip(stores, summed, strict=True):
                store.assign(tf.where(is_due, tf.zeros_like(gradient), gradient))
        if self.loss_scale is not None:
            summed = [g / tf.cast(self.loss_scale.factor, g.dtype) for g in summed]
            is_finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(g)) for g in summed])
            self.loss_scale.adjust(is_due, is_finite)
            is_due = tf.logical_and(is_due, is_finite)

        def update(gradients: list[tf.Tensor]) -> None:
            # Or what needs no gradient would be made first, and held all through the step.
            with tf.control_dependencies([tf.group(gradients)]):
                self.optimizer.apply(gradients, [self.variables[index] for index in used])
            for latest, average in self._statistics:
                average.assign_add((1 - self.optimizer.ema_momentum) * (latest - average))

        _on_all_replicas_if(is_due, update, summed)

    def averages(self) -> list[tuple[keras.Variable, keras.Variable]]:
        """Pairs each variable with its moving average, if the optimizer has `use_ema`."""
        trained = zip(self.variables, keras_hooks.moving_averages(self.optimizer), strict=False)
        return [*trained, *self._statistics]

    def state(self) -> dict[str, keras.Variable]:
        """Returns the variables that a checkpoint must hold, by name."""
        state = {f"average/{self._names[id(var)]}": average for var, average in self.averages()}
        if isinstance(rate := self.optimizer.learning_rate, keras.Variable):
            state[f"learning_rate/{self.phase.name}"] = rate  # A callback may have changed it.
        named = {id(variable) for variable in state.values()}
        slots = [variable for variable in self.optimizer.variables if id(variable) not in named]
        state |= {f"optimizer/{self.phase.name}/{index}": v for index, v in enumerate(slots)}
        for name, store in zip(self.names, self._accumulated, strict=False):
            state[f"accumulated/{self.phase.name}/{name}"] = store
        if self.loss_scale is not None:
            state[f"loss_scale/{self.phase.name}/factor"] = self.loss_scale.factor
            state[f"loss_scale/{self.phase.name}/good_updates"] = self.loss_scale.good_updates
        return state

    def _adjust_per_variable(self, rate_scales: Sequence[float], l2: float) -> None:
        """Gives each variable its own learning rate, and spares norms and biases from decay."""
        optimizer = self.optimizer
        rules = {
            keras_hooks.variable_key(optimizer, variable): (
                scale,
                variable.ndim > 1 and keras_hooks.allows_decay(optimizer, variable),
            )
            for variable, scale in zip(self.variables, rate_scales, strict=True)
        }

        def rule(variable: keras.Variable) -> tuple[float, bool]:
            return rules[keras_hooks.variable_key(optimizer, variable)]

        def update_step(
            gradient: tf.Tensor, variable: keras.Variable, learning_rate: tf.Tensor
        ) -> None:
            scale, decays = rule(variable)
            if scale != 1:
                learning_rate = tf.cast(learning_rate, variable.dtype) * scale
                if decays and optimizer.weight_decay:  # Keras would decay at the unscaled rate.
                    variable.assign_sub(variable * learning_rate * optimizer.weight_decay)
            if decays and l2:
                gradient += l2 * variable
            update_step_of(optimizer)(optimizer, gradient, variable, learning_rate)

        optimizer.update_step = update_step
        keras_hooks.limit_decay(optimizer, lambda variable: rule(variable) == (1, True))


def _on_all_replicas_if(
    condition: bool | tf.Tensor,
    action: Callable[[list[tf.Tensor]], None],
    argument: list[tf.Tensor],
) -> None:
    """Runs `action` if `condition`, on which all replicas agree, is true."""
    if condition is True:
        action(argument)
    elif not keras_hooks.replicas_meet_in_merge_calls():
        tf.cond(condition, lambda: action(argument), lambda: None)
    else:

        def branch_once(
            strategy: tf.distribute.Strategy, condition: bool | tf.Tensor, argument: list[tf.Tensor]
        ) -> None:
            tf.cond(
                strategy.experimental_local_results(condition)[0],
                lambda: strategy.extended.call_for_each_replica(action, args=(argument,)),
                lambda: None,
            )

        tf.distribute.get_replica_context().merge_call(branch_once, args=(condition, argument))
