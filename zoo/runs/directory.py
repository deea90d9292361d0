"""The files of a run."""

import contextlib
import json
import logging
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import keras
import tensorflow as tf

import zoo
from zoo import files, remote
from zoo.config import RecipeConfig, yaml_files
from zoo.errors import UserError
from zoo.evaluation import Scorer
from zoo.reporting.tables import per_class_csv
from zoo.runs.checkpoints import CheckpointFolder


class _LogFile(logging.FileHandler):
    """On a full disk it stays silent, and leaves the next checkpoint to name the cause."""

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        pass


class RunDirectory:
    """Names and writes what `--model_dir` holds. On a cluster, only the chief may write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = CheckpointFolder(path / "checkpoints")
        self.best_model = path / "best.keras"
        self.last_model = path / "last.keras"
        self.scores = path / "metrics.json"
        self.evaluations = path / "evaluations"
        self.overlays = path / "overlays"
        self.details = path / "details.json"
        self.data_report = path / "data_report.json"
        self.data_samples = path / "data_samples.jpg"
        self._best_scores = path / "best.json"

    @contextlib.contextmanager
    def locked(self, role: str) -> Iterator[None]:
        """Refuses a second process in `role`. The system frees the lock when its holder dies."""
        lock = filelock.FileLock(self.path / f".{role}.lock", timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise UserError(
                f"Another {role} is running in {self.path}. Stop it, or use another --model_dir."
            ) from None
        except OSError as error:
            raise files.write_error(self.path, error) from error
        try:
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def logging(self, name: str = "run.log") -> Iterator[None]:
        """Appends the package's log to that file. A run in a bucket is sent there at the end."""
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
            remote.push(self.path)

    def model_file(self, choice: str | None = None) -> Path:
        """The file that `--checkpoint` names; by default the best model, or else the last."""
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
        document = {**header, "versions": versions, **config.stored()}
        files.write_text(self.path / "config.yaml", yaml_files.as_text(document))

    def write_scores(self, scores: dict[str, Any], scorer: Scorer) -> None:
        for name, document in scorer.evaluator.documents().items():
            files.write_text(self.path / name, json.dumps(document))
        for name, picture in scorer.pictures.items():
            with files.atomic(self.overlays / f"{name.replace('/', '_')}.png") as draft:
                picture.save(draft, compress_level=1)
        if scores["per_class"]:
            table = per_class_csv(scores, scorer.evaluator.main_score)
            files.write_text(self.path / "per_class.csv", table)
        files.write_json(self.details, scorer.details)
        files.write_json(self.scores, scores)

    def keep_own_scores(self) -> None:
        """Copies them aside, before those of other data or another checkpoint become the latest."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            if not json.loads(self.scores.read_bytes()).get("provenance", {}).get("changed"):
                for name in self.scores.name, "per_class.csv", self.details.name, "report.html":
                    if (self.path / name).is_file():
                        with files.atomic(self.evaluations / "own" / name) as draft:
                            shutil.copyfile(self.path / name, draft)

    def best_scores(self) -> dict[str, Any] | None:
        """The scores of `best.keras`."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            if self.best_model.exists():
                return json.loads(self._best_scores.read_bytes())
        return None

    def write_best_scores(self, scores: dict[str, Any]) -> None:
        files.write_json(self._best_scores, scores)
