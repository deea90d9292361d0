"""Runs a replica step on every replica: traced, compiled, and several times per call."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import keras

from zoo.engine import keras_hooks, label_errors
from zoo.engine.loop.empty_batches import guard_empty_batches
from zoo.engine.phase import Batch
from zoo.engine.step import Sums
from zoo.errors import UserError, first_line
from zoo.ops import accelerators
from zoo.ops.backend import tf
from zoo.ops.kernels import xla_kernels


def check_xla(strategy: tf.distribute.Strategy, steps_per_call: int) -> None:
    """Raises a `UserError` if XLA cannot compile the step under this strategy."""
    if strategy.num_replicas_in_sync == 1 or isinstance(strategy, tf.distribute.TPUStrategy):
        return
    if "CPU" in strategy.extended.worker_devices[0]:
        raise UserError(
            "XLA cannot compile a step that spans several CPU replicas. "
            "Turn off jit_compile, or use one device."
        )
    if steps_per_call > 1:
        raise UserError(
            "On several GPUs, TensorFlow cannot loop over a compiled step. "
            "Turn off jit_compile, or run one step per call."
        )


class StepRunner:
    """Calls `replica_step(batch, step_number, seed)` under the model's strategy and options.

    Attributes:
        loss_names: The names of the rows of the table that a step returns.
    """

    def __init__(self, model: keras.Model, replica_step: Callable[..., Sums]) -> None:
        strategy = self._strategy = model.distribute_strategy
        if strategy.num_replicas_in_sync > 1:
            guard_empty_batches(model)
        self._seed = tf.constant(model.compile_options.seed, tf.int64)
        self._is_eager = model.run_eagerly
        self._per_shape = model.compile_options.trace_per_shape
        self.steps_per_call = 1 if self._is_eager else model.steps_per_execution
        if self._per_shape and self.steps_per_call > 1:
            warnings.warn(
                "With aspect-ratio buckets each step is a call of its own, so steps_per_execution "
                "only makes callbacks run less often.",
                stacklevel=2,
            )
        self.loss_names: list[str] = []
        self._uncompiled = replica_step
        self._tries_xla = _suits_xla(model)
        self._build(
            model.jit_compile or model.compile_options.jit_compile is True or self._tries_xla
        )

    def __call__(
        self,
        batches: tf.data.Iterator,
        first: int,
        limit: int,
        watch: Callable[[Batch], None] | None = None,
    ) -> tuple[int, tf.Tensor]:
        """Runs up to `limit` steps. Returns how many had data, and their summed `[losses, 2]`.

        Args:
            watch: Is shown each replica's part of each batch, so the loop is then Python's.
        """
        if self.steps_per_call > 1 and not (watch or self._per_shape or self._tries_xla):
            done, table = self._steps(batches, *(tf.constant(n, tf.int64) for n in (first, limit)))
            return int(done), table
        done, table = 0, None
        while done < limit and (batch := next(batches, None)) is not None:
            for part in self._strategy.experimental_local_results(batch) if watch else ():
                watch(part)  # type: ignore[misc]
            sums = self._take_step(batch, batches.element_spec, first + done)
            done, table = done + 1, sums if table is None else self._added(table, sums)
        return done, table

    def traced(self, spec: Any) -> Callable[..., tf.Tensor]:
        """Returns the traced step for batches of `spec`, which also serves a smaller last batch."""
        for known, step in self._traces:
            if known == spec:
                return step
        step = self.step.get_concrete_function(spec, tf.TensorSpec([], tf.int64))
        self._traces.append((spec, step))
        return step

    def _build(self, jit_compile: bool) -> None:
        # XLA compiles for one device, and a TPU strategy compiles by itself.
        on_tpu = isinstance(self._strategy, tf.distribute.TPUStrategy)
        step = xla_kernels()(self._uncompiled) if jit_compile or on_tpu else self._uncompiled
        compiles = jit_compile and not on_tpu
        self._compiles_whole = compiles and self._strategy.num_replicas_in_sync == 1
        if compiles and not self._compiles_whole:
            step = tf.function(step, jit_compile=True, autograph=False)
        self._replica_step = tf.autograph.experimental.do_not_convert(step)
        self.step = tf.function(self._run, jit_compile=self._compiles_whole, autograph=False)
        self._steps = tf.function(self._run_several, autograph=False)
        self._traces: list[tuple[Any, Any]] = []

    def _take_step(self, batch: Batch, spec: Any, count: int) -> tf.Tensor:
        number = tf.constant(count, tf.int64)
        if self._is_eager:
            return self._run(batch, number)
        if self._per_shape:
            spec = tf.nest.map_structure(tf.type_spec_from_value, batch)
        if self._tries_xla:
            try:
                if _is_static(spec):  # Or it would compile for every size that comes.
                    table = self.traced(spec)(batch, number)
                    self._tries_xla = False
                    return table
            except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) as error:
                reason = first_line(error)  # Nothing has run, so no variable has changed.
                warnings.warn(f"Training without XLA, which failed: {reason}", stacklevel=5)
            self._tries_xla = False
            self._build(jit_compile=False)
        return self.traced(spec)(batch, number)

    def _run(self, batch: Batch, number: tf.Tensor) -> tf.Tensor:
        """Returns the sums as a `[losses, 2]` table, which a loop adds up without their names."""
        sums = self._strategy.run(self._replica_step, args=(batch, number, self._seed))
        sums = self._strategy.experimental_local_results(sums)[0]
        self.loss_names = list(sums)
        return tf.stack([tf.cast(pair, tf.float64) for pair in sums.values()])

    def _added(self, table: tf.Tensor, sums: tf.Tensor) -> tf.Tensor:
        """Adds a step's losses to `table`. Of an error, it keeps the highest value."""
        is_error = [[label_errors.is_error(name)] for name in self.loss_names]
        return tf.where(is_error, tf.maximum(table, sums), table + sums)

    def _run_several(
        self, batches: tf.data.Iterator, first: tf.Tensor, limit: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        # Inside a loop, a nested tf.function loses the keys of its collectives: trace it in place.
        step = self.step if self._compiles_whole else self._run

        def advance(done: tf.Tensor, table: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
            batch = batches.get_next_as_optional()
            done, table = tf.cond(
                batch.has_value(),
                lambda: (done + 1, self._added(table, step(batch.get_value(), first + done))),
                lambda: (done, table),
            )
            return done, table, batch.has_value()

        done, table, _ = tf.while_loop(
            lambda done, _, has_data: has_data & (done < limit),
            advance,
            (tf.constant(0, tf.int64), tf.zeros([1, 2], tf.float64), tf.constant(True)),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, 2]), tf.TensorShape([])),
            parallel_iterations=1,
        )
        return done, table


def _suits_xla(model: keras.Model) -> bool:
    """Returns whether "auto" should try XLA. As in Keras, it does not on several GPUs."""
    return (
        model.compile_options.jit_compile == "auto"
        and accelerators.on_gpu()
        and model.distribute_strategy.num_replicas_in_sync == 1
        and not model.run_eagerly
        and all(map(keras_hooks.supports_jit, keras_hooks.sublayers(model)))
    )


def _is_static(spec: Any) -> bool:
    """Returns whether all shapes are static, apart from the batch size."""
    parts = tf.nest.flatten(spec)
    return all(isinstance(p, tf.TensorSpec) and p.shape[1:].is_fully_defined() for p in parts)
