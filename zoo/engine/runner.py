"""Runs a replica step on every replica: traced, compiled, and several times per call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from zoo.engine.empty_shares import guard_empty_batches
from zoo.engine.step import Sums
from zoo.errors import UserError
from zoo.ops import stock_kernels
from zoo.ops.backend import tf


def check_xla(strategy: tf.distribute.Strategy, steps_per_call: int) -> None:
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
    """Calls `replica_step(batch, step_number, seed)` under the model's strategy and options."""

    def __init__(self, model: Any, replica_step: Callable[..., Sums]) -> None:
        strategy = self._strategy = model.distribute_strategy
        if strategy.num_replicas_in_sync > 1:
            guard_empty_batches(model)
        self._seed = tf.constant(model.compile_options.seed, tf.int64)
        self._is_eager = model.run_eagerly
        self.steps_per_call = 1 if self._is_eager else model.steps_per_execution

        if model.jit_compile:
            replica_step = stock_kernels()(replica_step)
        # XLA compiles for one device, and a TPU strategy compiles by itself.
        compiles = model.jit_compile and not isinstance(strategy, tf.distribute.TPUStrategy)
        self._compiles_whole = compiles and strategy.num_replicas_in_sync == 1
        if compiles and not self._compiles_whole:
            replica_step = tf.function(replica_step, jit_compile=True, autograph=False)
        self._replica_step = tf.autograph.experimental.do_not_convert(replica_step)
        self._step = tf.function(self._run, jit_compile=self._compiles_whole, autograph=False)
        self._steps = tf.function(self._run_several, autograph=False)
        self._traced: tuple[Any, Any] = (None, None)
        self._loss_names: list[str] = []

    def __call__(
        self, batches: Any, first: int, limit: int, watch: Callable[[Any], None] | None = None
    ) -> tuple[int, dict[str, np.ndarray]]:
        """Runs up to `limit` steps. Returns how many had data, and their summed `Sums`.

        Args:
            watch: Is shown each replica's part of each batch, so the loop is then Python's.
        """
        if self.steps_per_call > 1 and watch is None:
            done, table = self._steps(batches, *(tf.constant(n, tf.int64) for n in (first, limit)))
        else:
            done, table = 0, None
            while done < limit and (batch := next(batches, None)) is not None:
                for part in self._strategy.experimental_local_results(batch) if watch else ():
                    watch(part)  # type: ignore[misc]
                step = self._run if self._is_eager else self._step_for(batches.element_spec)
                sums = step(batch, tf.constant(first + done, tf.int64))
                done, table = done + 1, sums if table is None else table + sums
        if not done:
            return 0, {}
        return int(done), dict(zip(self._loss_names, table.numpy().astype(np.float64), strict=True))

    def _step_for(self, spec: Any) -> Any:
        """One trace serves a whole data set, its smaller last batch included."""
        if self._traced[0] != spec:
            self._traced = spec, self._step.get_concrete_function(spec, tf.TensorSpec([], tf.int64))
        return self._traced[1]

    def _run(self, batch: Any, number: tf.Tensor) -> tf.Tensor:
        """Returns the sums as a `[losses, 2]` table, which a loop adds up without their names."""
        sums = self._strategy.run(self._replica_step, args=(batch, number, self._seed))
        sums = self._strategy.experimental_local_results(sums)[0]
        self._loss_names = list(sums)
        return tf.stack([tf.cast(pair, tf.float64) for pair in sums.values()])

    def _run_several(
        self, batches: Any, first: tf.Tensor, limit: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        # Inside a loop, a nested tf.function loses the keys of its collectives: trace it in place.
        step = self._step if self._compiles_whole else self._run

        def advance(done: tf.Tensor, table: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
            batch = batches.get_next_as_optional()
            done, table = tf.cond(
                batch.has_value(),
                lambda: (done + 1, table + step(batch.get_value(), first + done)),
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
