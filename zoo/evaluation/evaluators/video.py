"""STQ and VPQ, and with depth DSTQ and DVPQ, on top of the scores of single frames."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.data import Record
from zoo.evaluation.evaluators.panoptic import PanopticEvaluator
from zoo.evaluation.metrics.overlaps import Overlaps, count_overlaps
from zoo.evaluation.metrics.quality import associate_tubes, match_segments, mean_of_known, qualities
from zoo.evaluation.protocol import Arrays, Scores
from zoo.models import Grouping, Tracker

_DEPTH_TOLERANCES = (0.5, 0.25, 0.1)
_UNSCORED = -1


@dataclasses.dataclass
class _Clip:
    """A clip's overlaps. `recent` has each frame's, then those left by each depth tolerance."""

    recent: collections.deque[list[Overlaps]]
    whole: Overlaps = dataclasses.field(default_factory=Overlaps)


class VideoEvaluator(PanopticEvaluator):
    """Scores a `Tracker`. Of a clip it keeps only counts of pixels, not frames.

    The main score is STQ, or with a depth head DVPQ. For a single class of stuff there is nothing
    to segment, and depth alone is scored.

    Args:
        windows: The numbers of frames over which VPQ is averaged. By default the model's.
    """

    _model: Tracker
    is_stateful = True

    def __init__(
        self, model: Tracker, grouping: Grouping | None = None, windows: Sequence[int] | None = None
    ) -> None:
        self._windows = list(windows or model.vpq_windows)
        super().__init__(model, grouping)
        self._is_depth_alone = bool(model.max_depth and model.num_classes == 1 and not model.things)
        if self._is_depth_alone:
            self.headlines = "depth_inliers", "abs_rel"
        elif model.max_depth:
            self.headlines = "dvpq", "vpq", "stq", "abs_rel"
        else:
            self.headlines = "stq", "vpq", "pq"
        self.main_score = self.headlines[0]

    def first_memory(self) -> dict[str, tf.Tensor]:
        return self._model.initial_state()

    def memory_spec(self) -> dict[str, tf.TensorSpec]:
        return self._model.state_spec()

    def measure(self, sample: dict[str, Any]) -> dict[str, Any]:
        outputs, memory = self._model.track(sample["image"], sample["memory"], self._grouping)
        return outputs | {"memory": memory}

    def reset(self) -> None:
        super().reset()
        shape = 1 + len(_DEPTH_TOLERANCES), len(self._windows), self._classes.count, 3
        self._sums |= {"windows": np.zeros(shape), "tubes": np.zeros(2)}
        self._clips: dict[str, _Clip] = {}

    def state(self) -> Any:
        state = super().state()
        state["sums"]["tubes"] = self._tubes().tolist()
        return state

    def result(self) -> Scores:
        scores = super().result()
        if self._is_depth_alone:
            kept = {
                k: v
                for k, v in scores.items()
                if k not in ("pq", "mean_iou") and isinstance(v, float)
            }
            return kept | {"per_class": {}}
        total, tubes = self._tubes().tolist()
        association, iou = total / max(tubes, 1), mean_of_known(self._ious()) or 0.0
        plain, *within_tolerance = (
            [mean_of_known(qualities(tally)["pq"]) for tally in by_window]
            for by_window in self._sums["windows"]
        )
        video = {
            "stq": (association * iou) ** 0.5,
            "aq": association,
            "stq_iou": iou,
            "vpq": mean_of_known(plain) or 0.0,
            **{f"vpq_{length}": vpq for length, vpq in zip(self._windows, plain, strict=True)},
        }
        if "dq" in scores:
            video["dstq"] = (association * iou * scores["dq"]) ** (1 / 3)
        if self._model.max_depth:
            by_tolerance = [mean_of_known(vpqs) for vpqs in within_tolerance]
            video["dvpq"] = mean_of_known(by_tolerance) or 0.0
            video |= zip((f"dvpq_{n}" for n in _DEPTH_TOLERANCES), by_tolerance, strict=True)
        return video | scores

    def _add(self, record: Record, sample: Arrays, measured: Arrays, overlaps: Overlaps) -> None:
        super()._add(record, sample, measured, overlaps)
        fresh = _Clip(collections.deque(maxlen=max(self._windows)))
        clip = self._clips.setdefault(record.clip or record.name, fresh)
        clip.whole.update(overlaps)
        clip.recent.append([overlaps, *_within_tolerance(sample, measured)])
        for kind in range(len(clip.recent[-1])):
            joined = Overlaps()
            for length, frame in enumerate(reversed(clip.recent), 1):
                joined.update(frame[kind])
                if length in self._windows:
                    tally = match_segments(joined, self._classes, spare_crowds=False)
                    self._sums["windows"][kind, self._windows.index(length)] += tally

    def _tubes(self) -> np.ndarray:
        per_clip = (associate_tubes(clip.whole, self._classes) for clip in self._clips.values())
        return sum(map(np.array, per_clip), self._sums["tubes"])


def _within_tolerance(sample: Arrays, measured: Arrays) -> list[Overlaps]:
    """Returns the overlaps at each depth tolerance, where pixels beyond it lose their class."""
    if "depth" not in measured:
        return []
    truth, overlaps = np.asarray(sample.get("depth", 0), np.float64), []
    for tolerance in _DEPTH_TOLERANCES:
        is_wrong = (truth > 0) & (np.abs(measured["depth"] - truth) > tolerance * truth)
        labels = np.where(is_wrong, _UNSCORED, measured["labels"])
        overlaps.append(
            count_overlaps(sample["mask"], sample["instances"], labels, measured["instances"])
        )
    return overlaps
