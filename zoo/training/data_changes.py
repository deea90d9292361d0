"""Notices that a stored run's data has changed on disk, as it does when labels are corrected."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any, Self

from zoo import remote
from zoo.data import Dataset
from zoo.data.check.hashes import Hashes, describe_changes
from zoo.errors import counted, first_few
from zoo.reporting.run_files import fingerprint_of
from zoo.runs.checkpoints import Checkpoint
from zoo.runs.directory import RunDirectory

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class StoredData:
    """What a run has recorded of its data: its `hashes`, and the training split's `counts`."""

    hashes: Hashes
    counts: Mapping[str, Any]

    @classmethod
    def read(cls, directory: RunDirectory) -> Self:
        return cls(directory.data_hashes(), directory.keep_data_counts())

    def changes_in(self, split: str, dataset: Dataset, hashes: Hashes) -> list[str]:
        """Describes how "train" or "val" has changed, if it has hashes from both times."""
        if split not in self.hashes or split not in hashes:
            return []
        return describe_changes(self.hashes[split], hashes[split], getattr(dataset, split))

    def training_changes(
        self, checkpoint: Checkpoint, dataset: Dataset, hashes: Hashes, counts: Mapping[str, Any]
    ) -> list[str]:
        """Describes how the classes and the training split differ from what the run learnt from."""
        changes = _changes_of_classes(checkpoint.class_names, list(dataset.class_names))
        if self.hashes or not self.counts:
            return changes + self.changes_in("train", dataset, hashes)
        # A run of release 0.1.0 has only its counts to go by.
        before, now = ({"all images": c["images"], **c["classes"]} for c in (self.counts, counts))
        return changes + [
            f"the count of {name} was {before[name]}, and is now {count}"
            for name, count in now.items()
            if before.get(name, count) != count
        ]


def make_way(directory: RunDirectory, checkpoint: Checkpoint, changes: list[str]) -> None:
    """Clears the directory for a new run, and loses nothing that the stored one has learnt."""
    if not checkpoint.position.step:
        remote.remove(directory.checkpoints.path_of(0))
        return
    _log.warning(
        "The training data has changed: %s.\nSo training starts anew. The earlier run is now in %s",
        "; ".join(changes[:5]),
        directory.set_aside(),
    )


def forget_outdated_best_values(checkpoint: Checkpoint, val_fingerprint: str | None) -> None:
    """Keeps early stopping and its like from comparing new scores with those of old labels."""
    scores = checkpoint.callbacks.get("Evaluation#1", {}).get("scores") or {}
    if val_fingerprint is None or fingerprint_of(scores) in (None, val_fingerprint):
        return
    for state in checkpoint.callbacks.values():
        if "wait" in state:
            state.pop("best", None)
            state["wait"] = 0


def _changes_of_classes(before: list[str], now: list[str]) -> list[str]:
    changes = []
    if added := sorted(set(now) - set(before)):
        changes.append(f"it has gained {_classes(added)}")
    if removed := sorted(set(before) - set(now)):
        changes.append(f"it has lost {_classes(removed)}")
    return changes or (["its classes are in another order"] if before != now else [])


def _classes(names: list[str]) -> str:
    return f"{counted(len(names), 'class', 'classes')} ({first_few(names)})"
