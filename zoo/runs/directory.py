"""The files of a run."""

import contextlib
import itertools
import json
import logging
import os
import platform
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

import zoo
from zoo import files, remote
from zoo.config import RecipeConfig, trust, yaml_files
from zoo.config.config_files import is_run_config
from zoo.data.check.hashes import Hashes
from zoo.errors import UserError
from zoo.evaluation import Scorer
from zoo.reporting.run_files import contents
from zoo.reporting.tables import more_tables, per_class_csv, table_rows
from zoo.runs.checkpoints import CheckpointFolder

_LOGS = ("run.log", "evaluation.log")
_DOCUMENTS = (
    *("config.yaml", "metrics.json", "best.json", "details.json", "timing.json", "report.html"),
    *("training.csv", "evaluation.csv", "per_class.csv", "teacher.json"),
)
# As patterns. Predictions and exports are not among them, since those have folders of their own.
_OF_ONE_TRAINING = (
    *(*_DOCUMENTS, "data_samples.jpg", "*.weights.h5"),
    *("best.keras", "best_at_step_*.keras", "last.keras", "evaluations/**/*", "overlays/*.png"),
    *("coco/truth.json", "coco/boxes.json", "coco/masks.json", "samples/epoch_*.png"),
    *("samples/training.gif", "tensorboard/**/*", "data_hashes.npz", "data_counts.json"),
    "checkpoints/**/*.npz",
)


class _LogFile(logging.FileHandler):
    """A log file that stays silent on a full disk, so that the next checkpoint names the cause."""

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        pass


class RunDirectory:
    """Names and writes what `--model_dir` holds. On a cluster, only the chief may write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.checkpoints = CheckpointFolder(path / "checkpoints")
        self.best_model = path / "best.keras"
        self.last_model = path / "last.keras"
        self.scores = path / "metrics.json"
        self.history = path / "training.csv"
        self.evaluations = path / "evaluations"
        self.overlays = path / "overlays"
        self.teacher = path / "teacher"
        self.teacher_and_student = path / "teacher.json"
        self.timing = path / "timing.json"
        self.details = path / "details.json"
        self.data_report = path / "data_report.json"
        self.data_samples = path / "data_samples.jpg"
        self._data_hashes = path / "data_hashes.npz"
        self._data_counts = path / "data_counts.json"
        self._best_scores = path / "best.json"

    def locked(self, role: str) -> contextlib.AbstractContextManager[None]:
        """Refuses a second process in `role`."""
        refusal = f"Another {role} is running in {self.path}. Stop it, or use another --model_dir."
        return files.locked(self.path / f".{role}.lock", refusal)

    def has_config(self) -> bool:
        """Returns whether the folder has a `config.yaml` that a run wrote."""
        with contextlib.suppress(UserError):
            return isinstance(read := yaml_files.read(self.config), dict) and is_run_config(read)
        return False

    def push(self, *, wait: bool = True) -> None:
        """Sends a run in a bucket there. `wait` is as in `remote.push`."""
        remote.push(self.path, force=True, wait=wait)

    def set_aside(self) -> Path:
        """Moves the run to `earlier/<n>`, where it still opens, and returns that folder."""
        # The checkpoints go last, so that after a kill the next command fills the same folder.
        folders = (self.path / "earlier" / str(number) for number in itertools.count(1))
        earlier = next(each for each in folders if not (each / "checkpoints").exists())
        with self.locked("evaluator"):
            for pattern in _OF_ONE_TRAINING:
                for file in sorted(filter(Path.is_file, self.path.glob(pattern))):
                    remote.move(file, earlier / file.relative_to(self.path))
                    with contextlib.suppress(OSError):  # Only folders that are now empty go.
                        os.removedirs(file.parent)
        self.push()
        return earlier

    @contextlib.contextmanager
    def logging(self, name: str = "run.log") -> Iterator[None]:
        """Appends the package's log to that file. A run in a bucket is sent there at the end."""
        self._require_own()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            handler = _LogFile(self.path / name, encoding="utf-8", errors="backslashreplace")
        except OSError as error:
            raise files.write_error(self.path / name, error) from error
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        logger = logging.getLogger("zoo")
        level = logger.level
        logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
        logger.addHandler(handler)
        try:
            yield
        except UserError as error:
            handler.handle(logger.makeRecord("zoo", logging.ERROR, "", 0, "%s", (error,), None))
            raise
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)
            with contextlib.suppress(OSError):
                handler.close()
            self.push()

    def model_file(self, choice: str | None = None) -> Path:
        """Returns the file that `--checkpoint` names: by default the best model, else the last."""
        named = {"best": [self.best_model], "last": [self.last_model]}
        if choice is not None and choice not in named:
            return self.checkpoints.find(choice)
        candidates = named[choice] if choice else [self.best_model, self.last_model]
        for path in filter(Path.is_file, candidates):
            return path
        raise UserError(
            f"There is no {' or '.join(path.name for path in candidates)} in {self.path}. "
            "Train for an epoch first, or name a file in checkpoints/."
        )

    def write_config(self, config: RecipeConfig) -> None:
        versions = {module.__name__: module.__version__ for module in (zoo, keras, tf)}
        versions["python"] = platform.python_version()
        header = {"format_version": files.FORMAT_VERSION, "recipe": config.recipe}
        document = {
            **header,
            "versions": versions,
            **trust.sign(config.model.imports),
            **config.stored(),
        }
        files.write_text(self.config, yaml_files.as_text(document))

    def write_scores(self, scores: dict[str, Any], scorer: Scorer) -> None:
        for name, document in scorer.evaluator.documents().items():
            files.write_text(self.path / name, json.dumps(document))
        overlays = self._replace_overlays(scorer.pictures)
        if scores["per_class"]:
            table = per_class_csv(scores, scorer.evaluator.main_score)
            files.write_text(self.path / "per_class.csv", table)
        for name, rows in more_tables(scores).items():
            files.write_text(self.path / f"per_{name}.csv", files.as_csv(table_rows(name, rows)))
        files.write_json(self.details, scorer.details | {"overlays": overlays})
        files.write_json(self.scores, scores)

    def data_hashes(self) -> Hashes:
        """Returns the hashes of the data that the run was trained on. Release 0.1.0 kept none."""
        with (
            contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile),
            self._data_hashes.open("rb") as file,
            np.load(file, allow_pickle=False) as archive,
        ):
            return dict(archive)
        return {}

    def keep_data_counts(self) -> dict[str, Any]:
        """Returns the counts of the training split, for a run that has no hashes.

        They are first copied out of `data_report.json`, because each data check replaces that.
        """
        has_no_record = not (self._data_hashes.exists() or self._data_counts.exists())
        if has_no_record and self.checkpoints.by_step():
            counts = contents(self.data_report).get("splits", {}).get("train", {})
            files.write_json(self._data_counts, {"train": counts})
        return contents(self._data_counts).get("train", {})

    def write_data_hashes(self, hashes: Hashes) -> None:
        arrays: dict[str, Any] = hashes
        with files.atomic(self._data_hashes) as draft:
            np.savez(draft, **arrays)

    def write_epoch_time(self, epoch: int, seconds: float) -> None:
        """Records it apart from the history, which must not depend on how long a run took."""
        remote.restore(self.path)  # Or a cleared cache would lose the earlier epochs.
        by_epoch = contents(self.timing).get("seconds_by_epoch", {}) | {str(epoch): seconds}
        files.write_json(self.timing, {"seconds_by_epoch": by_epoch})

    def best_scores(self) -> dict[str, Any] | None:
        """Returns the scores of `best.keras`, if there is one."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            if self.best_model.exists():
                return json.loads(self._best_scores.read_bytes())
        return None

    def write_best_scores(self, scores: dict[str, Any]) -> None:
        files.write_json(self._best_scores, scores)

    def _replace_overlays(self, pictures: Mapping[str, Image.Image]) -> dict[str, str]:
        """Writes the pictures, and deletes the earlier evaluation's others unless they are edited.

        Returns:
            The hash of each new file by its name, for `details.json`.
        """
        earlier, hashes = contents(self.details).get("overlays", {}), {}
        for name, picture in pictures.items():
            with files.atomic(self.overlays / f"{name.replace('/', '_')}.png") as draft:
                picture.save(draft, compress_level=1)
                hashes[draft.name] = files.sha256(draft)
        for path in self.overlays.glob("*.png"):
            if path.name not in hashes and files.sha256(path) == earlier.get(path.name):
                remote.remove(path)
        return hashes

    def _require_own(self) -> None:
        """Refuses a folder that no run has used, if it has a file that a run would replace."""
        if any((self.path / name).is_file() for name in _LOGS) or self.has_config():
            return
        for path in filter(Path.is_file, (self.path / name for name in _DOCUMENTS)):
            raise UserError(
                f"{path} was not written by Zoo, and would be replaced. Move it away, or choose "
                "another folder."
            )
