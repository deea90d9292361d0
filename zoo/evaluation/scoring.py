"""Shares validation images out over all devices and workers, and merges what they find."""

import collections
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo import console
from zoo.data import Record, validation_samples
from zoo.engine.cluster import Cluster
from zoo.errors import Interrupted
from zoo.evaluation.extremes import BestAndWorst
from zoo.evaluation.protocol import Draw, Evaluator, Scores
from zoo.ops.accelerators import without_tf32
from zoo.reporting.tables import per_class_score

_PICTURES, _LARGE_PIXELS = 8, 2**22


class Scorer:
    """Scores a model on `records`, as often as asked. On a cluster, every worker must ask.

    Each device takes whole images or clips in turn. So no batch is padded or dropped, and the
    images need not share a size.

    >>> model = models.Classifier(2, models.ResNetMini(), image_size=32)
    >>> records = [data.Record(path.stem, path, label=0) for path in photos[:3]]
    >>> evaluation.Scorer(evaluation.ClassificationEvaluator(model), records)()["images"]
    3

    Attributes:
        pictures: Of the first few images of the latest call, by name.
        details: What the report shows of that call beyond its scores.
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
        self.details: dict[str, Any] = {}
        self._cluster = Cluster(strategy)
        self._all_records = records
        groups = _groups(records, evaluator.is_stateful)[self._cluster.index :: self._cluster.size]
        devices = _devices(strategy)[: len(groups)]  # A worker may be left no image.
        shares = [
            itertools.chain(*groups[device_index :: len(devices)])
            for device_index in range(len(devices))
        ]
        turns = [
            (device_index, record)
            for row in itertools.zip_longest(*shares)
            for device_index, record in enumerate(row)
            if record is not None
        ]
        self._records = [record for _, record in turns]
        self._turns = [device_index for device_index, _ in turns]
        self._samples = validation_samples(self._records)
        self._workers = [
            _DeviceWorker(evaluator, self._samples, each, strategy) for each in devices
        ]

    @without_tf32()
    def __call__(self, pending_signal: Callable[[], int] = lambda: 0) -> Scores:
        """Returns the scores, or raises `Interrupted` once any worker has a `pending_signal`."""
        self.evaluator.reset()
        self.pictures, extremes = {}, BestAndWorst(self.evaluator.worst_shown)
        with contextlib.closing(self._measure_all()) as measured:
            for record in console.track(self._records, "Evaluating", len(self._records)):
                if pending_signal():
                    break
                self._take(record, extremes, *next(measured))

        shares = self._cluster.gather(
            [pending_signal(), len(self._records), self.evaluator.state(), extremes.entries()]
        )
        signals, counts, states, entries = zip(*shares, strict=True)
        if any(signals):
            raise Interrupted(max(signals))
        self.evaluator.reset()
        for state in states:
            self.evaluator.merge(state)
        scores = {**self.evaluator.result(), "images": sum(counts)}
        reviewed, more_details = BestAndWorst(self.evaluator.worst_shown), {}
        if self._cluster.is_chief:
            offer = functools.partial(self._offer, reviewed)
            more_details = self.evaluator.review(self._all_records, offer)
        self.details = {
            "main_score": self.evaluator.main_score,
            "headlines": list(self.evaluator.headlines),
            "directions": dict(getattr(self.evaluator, "directions", {})),
            "image_score": self.evaluator.image_score,
            "per_class_score": per_class_score(scores, self.evaluator.main_score),
            **self.evaluator.details(),
            **extremes.both_ends([*entries, reviewed.entries()]),
            **more_details,
        }
        return scores

    def _take(self, record: Record, extremes: BestAndWorst, sample: Any, measurement: Any) -> None:
        score = self.evaluator.update(record, sample, measurement)
        draw = functools.partial(self.evaluator.draw, record, sample, measurement)
        self._offer(extremes, record, score, draw, at_once=_is_large(sample))

    def _offer(
        self,
        extremes: BestAndWorst,
        record: Record,
        score: float | None,
        draw: Draw,
        at_once: bool = False,
    ) -> None:
        if score is not None:
            extremes.offer(record.name, score, draw, at_once=at_once)
        if len(self.pictures) < _PICTURES and (picture := draw()) is not None:
            self.pictures[record.name] = picture

    def _measure_all(self) -> Generator[Any, None, None]:
        """Keeps each device busy, and yields in the records' order."""
        waiting: collections.deque[Future[Any]] = collections.deque()
        with contextlib.ExitStack() as stack:
            threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in self._workers]
            clips: dict[int, str | None] = {}
            for sample, record, device_index in zip(
                self._samples, self._records, self._turns, strict=True
            ):
                is_first = record.clip is None or clips.get(device_index) != record.clip
                clips[device_index] = record.clip
                waiting.append(
                    threads[device_index].submit(self._workers[device_index], sample, is_first)
                )
                while len(waiting) > len(self._workers) - _is_large(sample):
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)


class _DeviceWorker:
    """Measures on one device, and there carries an evaluator's memory from frame to frame."""

    def __init__(
        self,
        evaluator: Evaluator,
        samples: tf.data.Dataset,
        device: str | None,
        strategy: tf.distribute.Strategy,
    ) -> None:
        def measure(sample: dict[str, tf.Tensor], memory: dict[str, tf.Tensor]) -> Any:
            # In the scope, a mirrored variable is read from this device's copy and not the first.
            with strategy.scope() if device else contextlib.nullcontext(), tf.device(device):
                measured = evaluator.measure(sample | ({"memory": memory} if memory else {}))
            return measured.pop("memory", {}), (sample, measured)

        self._memory = self._first_memory = evaluator.first_memory()
        traced = tf.function(measure, autograph=False)
        self._measure = traced.get_concrete_function(samples.element_spec, evaluator.memory_spec())

    def __call__(self, sample: dict[str, tf.Tensor], is_first: bool) -> Any:
        self._memory, pair = self._measure(sample, self._first_memory if is_first else self._memory)
        # A view is read-only, and an evaluator may write into what it is given.
        return tf.nest.map_structure(np.asarray if _is_large(sample) else _copied, pair)


def _copied(tensor: tf.Tensor) -> Any:
    return tensor.numpy()


def _is_large(sample: dict[str, Any]) -> bool:
    """Returns whether a sample is too large to be held any longer than needed."""
    return math.prod(sample["image"].shape[:2]) > _LARGE_PIXELS


def _groups(records: Sequence[Record], by_clip: bool) -> list[list[Record]]:
    """Groups the records that must stay on one device: a clip, or else a single image."""
    groups: dict[object, list[Record]] = {}
    for index, record in enumerate(records):
        groups.setdefault((by_clip and record.clip) or index, []).append(record)
    return list(groups.values())


def _devices(strategy: tf.distribute.Strategy) -> Sequence[str | None]:
    mirrored = (tf.distribute.MirroredStrategy, tf.distribute.MultiWorkerMirroredStrategy)
    # A TPU runs fixed shapes only, so there, as with one device, TensorFlow chooses: the host.
    return strategy.extended.worker_devices if isinstance(strategy, mirrored) else [None]
