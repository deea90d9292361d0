"""Lets the worker processes of a strategy talk between steps. A lone process is a cluster too."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from zoo.errors import UserError
from zoo.ops.backend import tf

Result = TypeVar("Result")


class Cluster:
    """Exchanges values between the workers of a strategy.

    Every worker must call the same methods in the same order. Values travel as JSON.
    """

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self._strategy = strategy
        self.index, self.size = 0, 1
        if isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
            resolver = strategy.cluster_resolver
            jobs = resolver.cluster_spec().as_dict()
            chiefs = len(jobs.get("chief", []))
            self.size = max(chiefs + len(jobs.get("worker", [])), 1)
            self.index = chiefs + resolver.task_id if resolver.task_type == "worker" else 0
        self._concatenate = tf.function(
            self._concatenate_words, [tf.TensorSpec([None], tf.int64)], autograph=False
        )

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def gather(self, value: Any) -> list[Any]:
        """Returns every worker's `value`, the chief's first."""
        if self.size == 1:
            return [value]
        line = json.dumps(value).encode()
        line += b" " * (-(len(line) + 1) % 8) + b"\n"
        words = self._concatenate(np.frombuffer(line, np.int64))
        return [json.loads(text) for text in words.numpy().tobytes().splitlines()]

    def from_chief(self, action: Callable[[], Result]) -> Result:
        """Runs `action` on the chief alone. All workers get its result, or its `UserError`."""
        if self.size == 1:
            return action()
        try:
            outcome = {"result": action() if self.is_chief else None}
        except UserError as error:
            outcome = {"error": str(error)}  # type: ignore[dict-item]
        chiefs = self.gather(outcome)[0]
        if "error" in chiefs:
            raise UserError(chiefs["error"])
        return chiefs["result"]

    def _concatenate_words(self, words: tf.Tensor) -> tf.Tensor:
        per_worker = self._strategy.num_replicas_in_sync // self.size
        once_per_worker = self._strategy.experimental_distribute_values_from_function(
            lambda replica: words[:0] if replica.replica_id_in_sync_group % per_worker else words
        )
        return self._strategy.gather(once_per_worker, axis=0)
