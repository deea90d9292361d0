"""Shares validation images out over all devices and workers, and merges what they find."""

import collections
import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import tensorflow as tf
from PIL import Image

from zoo import console
from zoo.data import Record, validation_samples
from zoo.engine.cluster import Cluster
from zoo.errors import Interrupted
from zoo.evaluation.protocol import Evaluator, Scores

_PICTURES = 8


class Scorer:
    """Scores a model on `records`, as often as asked. On a cluster, every worker must ask.

    Each device takes whole images in turn, at its own pace. So no batch is padded or dropped, and
    the images need not share a size.

    Attributes:
        pictures: Of the first few images of the latest call, by name.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        records: Sequence[Record],
        strategy: tf.distribute.Strategy | None = None,
    ) -> None:
        strategy = strategy or tf.distribute.get_strategy()
        self.evaluator = evaluator
        self.pictures: dict[str, Image.Image] = {}
        self._cluster = Cluster(strategy)
        self._records = records[self._cluster.index :: self._cluster.size]
        self._samples = validation_samples(self._records)
        devices = _devices(strategy) if self._records else []  # A worker may be left no image.
        self._measures = [self._measure_on(device, strategy) for device in devices]

    def __call__(self, pending_signal: Callable[[], int] = lambda: 0) -> Scores:
        """Raises `Interrupted` on all workers once `pending_signal` is not 0 on any of them."""
        self.evaluator.reset()
        self.pictures = {}
        measured = console.track(self._measure_all(), "Evaluating", len(self._records))
        for (sample, measurement), record in zip(measured, self._records, strict=True):
            if pending_signal():
                break
            self.evaluator.update(record, sample, measurement)
            if len(self.pictures) < _PICTURES:
                self.pictures[record.name] = self.evaluator.draw(record, sample, measurement)

        shares = self._cluster.gather(
            [pending_signal(), len(self._records), self.evaluator.state()]
        )
        signals, counts, states = zip(*shares, strict=True)
        if any(signals):
            raise Interrupted(max(signals))
        self.evaluator.reset()
        for state in states:
            self.evaluator.merge(state)
        return {**self.evaluator.result(), "images": sum(counts)}

    def _measure_on(
        self, device: str | None, strategy: tf.distribute.Strategy
    ) -> Callable[[Any], Any]:
        def measure(sample: dict[str, tf.Tensor]) -> Any:
            # In the scope, a mirrored variable is read from this device's copy and not the first.
            with strategy.scope() if device else contextlib.nullcontext(), tf.device(device):
                return sample, self.evaluator.measure(sample)

        traced = tf.function(measure, autograph=False).get_concrete_function(
            self._samples.element_spec
        )
        return lambda sample: tf.nest.map_structure(lambda tensor: tensor.numpy(), traced(sample))

    def _measure_all(self) -> Iterator[Any]:
        """Keeps each device busy, and yields in the records' order."""
        waiting: collections.deque[Future[Any]] = collections.deque()
        with ThreadPoolExecutor(len(self._measures) or 1) as pool:
            for index, sample in enumerate(self._samples):
                waiting.append(pool.submit(self._measures[index % len(self._measures)], sample))
                if len(waiting) > len(self._measures):
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)


def _devices(strategy: tf.distribute.Strategy) -> Sequence[str | None]:
    mirrored = (tf.distribute.MirroredStrategy, tf.distribute.MultiWorkerMirroredStrategy)
    # A TPU runs fixed shapes only, so there, as with one device, TensorFlow chooses: the host.
    return strategy.extended.worker_devices if isinstance(strategy, mirrored) else [None]
