"""Reads what a run has written of itself. It loads no model, and imports none of the run's code."""

import contextlib
import csv
import dataclasses
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from zoo import config, files
from zoo.config import yaml_files
from zoo.config.dotted import Settings, flatten
from zoo.config.trust import SIGNATURE
from zoo.errors import UserError

_NOT_COMPARED = ("format_version", SIGNATURE, "output.model_dir", "initial.chosen_because")
_LOGGED_EPOCH = re.compile(r"Epoch (\d+)/\d+ .*\((\d+) s\)")
_WHICH_DATA = "data.dir", "data.dataset", "data.images", "data.labels", "data.val_split"
_HOW_SCORED = (
    "recipe",
    "data.ignore_label",
    "data.crowds_as_objects",
    "data.vpq_windows",
    "data.reverse",
)


class ValidationData(NamedTuple):
    """What a run's scores were measured on.

    Attributes:
        conditions: The task, the number of images, and the settings that decide what is right.
        place: Where the data was, and its count of each class, which edited labels change.
        fingerprint: A hash of its images and of the labels that the model needed. An older run has
            none.
    """

    conditions: Sequence[object]
    place: Sequence[object]
    fingerprint: str | None


@dataclasses.dataclass(frozen=True)
class RunSummary:
    """What a comparison shows of one run. Whatever the run lacks is None or empty.

    Attributes:
        scores: The headlines of its best model, and `epoch` that model's.
        settings: By dotted key.
        directions: As its evaluator had them.
    """

    name: str
    scores: Mapping[str, float]
    epoch: int | None
    history: Sequence[Mapping[str, float]]
    seconds: float | None
    model_bytes: int | None
    settings: Mapping[str, Any]
    main_score: str
    directions: Mapping[str, str]
    scored_on: ValidationData


def history(folder: Path) -> list[dict[str, float]]:
    """Returns the rows that training wrote, and those of a second process that scored it."""
    rows = read_rows(folder / "training.csv")
    for row in read_rows(folder / "evaluation.csv"):
        rows.append({(key if key == "epoch" else f"val_{key}"): each for key, each in row.items()})
    figures = [{name: float(each) for name, each in row.items() if each} for row in rows]
    return sorted(figures, key=lambda row: row["epoch"])


def read_rows(path: Path) -> list[dict[str, Any]]:
    return list(csv.DictReader(io.StringIO(files.read_text(path)))) if path.exists() else []


def contents(path: Path) -> dict[str, Any]:
    """Reads a JSON file, and returns an empty dict if it is missing or damaged."""
    with contextlib.suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def changes_behind(scores: dict[str, Any]) -> Settings:
    """Returns the dotted settings in which the scores' evaluation differed from the run's own."""
    return scores.get("provenance", {}).get("changed", {})


def fingerprint_of(scores: dict[str, Any]) -> str | None:
    """Returns the hash of the images and labels behind the scores. Release 0.1.0 kept none."""
    return scores.get("provenance", {}).get("fingerprint")


def summary(folder: Path, name: str) -> RunSummary:
    """Reads what `zoo compare` shows of the run in `folder`, which it calls `name`."""
    stored = yaml_files.read(path) if (path := folder / "config.yaml").is_file() else None
    if not (isinstance(stored, dict) and "recipe" in stored):
        raise UserError(f"{folder} has no config.yaml of a run. Name the folder of a run.")
    files.require_known_format(stored.get("format_version"), path)
    try:
        rows = history(folder)
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"The CSV files in {folder} are not as the run wrote them.") from error

    # In a stored run, the latest scores may be of other data, with the run's own kept aside.
    latest = contents(folder / "metrics.json")
    if changes_behind(latest):
        latest = contents(folder / "evaluations" / "own" / "metrics.json")
    scores = contents(folder / "best.json") or latest
    details, settings = contents(folder / "details.json"), flatten(_with_defaults(stored))
    models = (folder / each for each in ("best.keras", "last.keras"))
    return RunSummary(
        name,
        {key: scores[key] for key in details.get("headlines", []) if scores.get(key) is not None},
        scores.get("epoch"),
        rows,
        _seconds(folder, rows),
        next((each.stat().st_size for each in models if each.is_file()), None),
        {key: value for key, value in settings.items() if key not in _NOT_COMPARED},
        details.get("main_score", ""),
        details.get("directions", {}),
        _scored_on(folder, settings, scores),
    )


def _scored_on(folder: Path, settings: Settings, scores: dict[str, Any]) -> ValidationData:
    settings = settings | changes_behind(scores)
    split = contents(folder / "data_report.json").get("splits", {}).get("val", {})
    return ValidationData(
        [*map(settings.get, _HOW_SCORED), scores.get("images"), scores.get("method")],
        [*map(settings.get, _WHICH_DATA), split.get("classes")],
        fingerprint_of(scores),
    )


def _with_defaults(stored: dict[str, Any]) -> dict[str, Any]:
    """Adds the settings that are newer than the run, so that they do not count as differences."""
    keys = "recipe", "format_version", "versions", SIGNATURE
    header = {key: stored[key] for key in keys if key in stored}
    for schema in (getattr(config, name) for name in config.__all__):
        if getattr(schema, "recipe", None) == stored["recipe"]:
            with contextlib.suppress(ValueError):
                own = {key: each for key, each in stored.items() if key not in header}
                return header | schema.model_validate(own).stored()
    return stored


def _seconds(folder: Path, rows: list[dict[str, float]]) -> float | None:
    """Returns the time of all epochs with their evaluations, or None if one was not timed."""
    by_epoch = contents(folder / "timing.json").get("seconds_by_epoch", {})
    epochs = {str(int(row["epoch"])) for row in rows}
    if not epochs <= by_epoch.keys() and (log := folder / "run.log").is_file():
        # Release 0.1.0 stored the times in its log alone.
        logged = _LOGGED_EPOCH.findall(files.read_text(log, errors="replace"))
        by_epoch = {epoch: int(seconds) for epoch, seconds in logged} | by_epoch
    times = [by_epoch.get(epoch) for epoch in epochs]
    return sum(times) if times and None not in times else None
