"""Checkpoint files: NumPy archives of named arrays, whose checksums reveal any damage."""

import dataclasses
import json
import logging
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from zoo import files, remote
from zoo.errors import UserError, first_few

_log = logging.getLogger(__name__)

_METADATA = "facts.json"


class DamagedCheckpointError(UserError):
    pass


@dataclasses.dataclass(frozen=True)
class Position:
    """How far a run is: `epoch` epochs and `batch` steps of the next, or `step` steps in all."""

    step: int = 0
    epoch: int = 0
    batch: int = 0


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """The whole state of a run.

    Attributes:
        arrays: The trainer's state, and under "callbacks/" the arrays that callbacks keep.
        finished: Whether training ended here, at its last epoch or early.
        settings: The run's config.
        model: Keras' description of the model, from which it can be rebuilt.
        trained: The weights that were not frozen, in the order of the optimizer's slots.
    """

    arrays: dict[str, np.ndarray]
    position: Position
    steps_per_epoch: int
    finished: bool
    settings: dict[str, Any]
    class_names: list[str]
    model: dict[str, Any]
    trained: list[str]
    callbacks: dict[str, Any]

    def weights(self) -> dict[str, np.ndarray]:
        """Returns the weights to predict with, by name: the moving averages, if there are any."""
        return {
            name.removeprefix(prefix): value
            for prefix in ("weights/", "average/")
            for name, value in self.arrays.items()
            if name.startswith(prefix)
        }

    def write(self, path: Path) -> None:
        metadata = {key: value for key, value in vars(self).items() if key != "arrays"}
        metadata |= {"position": vars(self.position), "format_version": files.FORMAT_VERSION}
        arrays: dict[str, Any] = {
            **self.arrays,
            _METADATA: np.frombuffer(json.dumps(metadata).encode(), np.uint8),
        }
        with files.atomic(path) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            metadata = json.loads(arrays.pop(_METADATA).tobytes())
        except Exception as error:  # Damage can surface in zipfile, in NumPy's parser or in JSON.
            cause = "not a whole checkpoint" if isinstance(error, zipfile.BadZipFile) else error
            raise DamagedCheckpointError(
                f"The checkpoint {path} cannot be read ({cause})."
            ) from error
        files.require_known_format(metadata.pop("format_version", None), path)
        return cls(arrays=arrays, **{**metadata, "position": Position(**metadata["position"])})


class CheckpointFolder:
    """A run's `checkpoints/`, with one `step_<N>.npz` for each that is kept."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def path_of(self, step: int) -> Path:
        return self.path / f"step_{step:08d}.npz"

    def by_step(self) -> dict[int, Path]:
        """Returns the files by their steps, oldest first."""
        found = (
            (re.fullmatch(r"step_(\d+)\.npz", p.name), p) for p in self.path.glob("step_*.npz")
        )
        return dict(sorted((int(match[1]), path) for match, path in found if match))

    def find(self, choice: str) -> Path:
        """Returns the file that a step number, a name in this folder or a path stands for."""
        kept = self.by_step()
        if choice.isdecimal() and int(choice) in kept:
            return kept[int(choice)]
        for path in self.path / choice, Path(choice).expanduser():
            if path.is_file():
                return path
        steps = first_few(map(str, reversed(kept)), limit=10) or "none"
        raise UserError(
            f"--checkpoint={choice} is not a file or a kept step. Kept in {self.path}: {steps}."
        )

    def newest_readable(self) -> tuple[Path, Checkpoint] | None:
        for path in reversed(self.by_step().values()):
            try:
                return path, Checkpoint.read(path)
            except DamagedCheckpointError as error:
                _log.warning("%s Falling back to the one before.", error)
        if self.by_step():
            raise UserError(
                f"Every checkpoint in {self.path} is damaged. Start a run in another --model_dir, "
                "with --initial_checkpoint on this one's last.keras to keep what it has learnt."
            )
        return None

    def add(self, checkpoint: Checkpoint, keep: int) -> None:
        """Writes the checkpoint, and only then deletes all but the newest `keep`."""
        checkpoint.write(self.path_of(checkpoint.position.step))
        for path in list(self.by_step().values())[:-keep]:
            remote.remove(path)

    def set_aside_after(self, step: int) -> None:
        """Moves later checkpoints out of the way of a run that goes on from `step`."""
        if later := [path for other, path in self.by_step().items() if other > step]:
            aside = self.path / f"set_aside_{len(list(self.path.glob('set_aside_*'))) + 1}"
            for path in later:
                remote.move(path, aside / path.name)
            _log.info("Moved the checkpoints after step %d to %s", step, aside)
