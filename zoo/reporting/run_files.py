"""Reads what a run has written of itself. It loads no model, and imports none of the run's code."""

import contextlib
import csv
import io
import json
import re
from pathlib import Path
from typing import Any

from zoo import config, files
from zoo.config import yaml_files
from zoo.config.dotted import flatten
from zoo.errors import UserError
from zoo.reporting.comparison import RunSummary

_EPOCH_LINE = re.compile(r"Epoch (\d+)/\d+ .*\((\d+) s\)")
_NOT_COMPARED = ("format_version", "output.model_dir", "initial.chosen_because")


def history(folder: Path) -> list[dict[str, float]]:
    """Training's own rows, and those of a second process that scores it."""
    rows = read_rows(folder / "training.csv")
    for row in read_rows(folder / "evaluation.csv"):
        rows.append({(key if key == "epoch" else f"val_{key}"): each for key, each in row.items()})
    figures = [{name: float(each) for name, each in row.items() if each} for row in rows]
    return sorted(figures, key=lambda row: row["epoch"])


def read_rows(path: Path) -> list[dict[str, Any]]:
    return list(csv.DictReader(io.StringIO(files.read_text(path)))) if path.exists() else []


def contents(path: Path) -> dict[str, Any]:
    """Of a JSON file. Empty if that is missing or damaged."""
    with contextlib.suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def summary(folder: Path, name: str) -> RunSummary:
    stored = yaml_files.read(path) if (path := folder / "config.yaml").is_file() else None
    if not (isinstance(stored, dict) and "recipe" in stored):
        raise UserError(f"{folder} has no config.yaml of a run. Name the folder of a run.")
    files.require_known_format(stored.get("format_version"), path)
    try:
        rows = history(folder)
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"The CSV files in {folder} are not as the run wrote them.") from error

    # The latest scores may be of other data. The run's own are then kept aside.
    latest = contents(folder / "metrics.json")
    if latest.get("provenance", {}).get("changed"):
        latest = contents(folder / "evaluations" / "own" / "metrics.json")
    scores = contents(folder / "best.json") or latest
    headlines = contents(folder / "details.json").get("headlines", [])
    models = (folder / each for each in ("best.keras", "last.keras"))
    return RunSummary(
        name,
        {key: scores[key] for key in headlines if scores.get(key) is not None},
        scores.get("epoch"),
        rows,
        _seconds(folder / "run.log"),
        next((each.stat().st_size for each in models if each.is_file()), None),
        {k: v for k, v in flatten(_with_defaults(stored)).items() if k not in _NOT_COMPARED},
    )


def _with_defaults(stored: dict[str, Any]) -> dict[str, Any]:
    """So that a setting which is newer than one of the runs is no difference."""
    header = {key: stored[key] for key in ("recipe", "format_version", "versions") if key in stored}
    for schema in (getattr(config, name) for name in config.__all__):
        if getattr(schema, "recipe", None) == stored["recipe"]:
            with contextlib.suppress(ValueError):
                own = {key: each for key, each in stored.items() if key not in header}
                return header | schema.model_validate(own).stored()
    return stored


def _seconds(log: Path) -> float | None:
    """The log has it, as the other files must be the same however long a run took."""
    text = files.read_text(log, errors="replace") if log.is_file() else ""
    by_epoch = dict(_EPOCH_LINE.findall(text))
    return sum(map(int, by_epoch.values())) if by_epoch else None
