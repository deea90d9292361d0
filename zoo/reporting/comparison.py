"""Sets runs side by side: their scores, time and size, and the settings that differ."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

from zoo.console import duration
from zoo.reporting import curves
from zoo.reporting.page import render

_LACKING = "-"
_WIDEST_CELL = 40

Table = dict[str, list[str]]


@dataclasses.dataclass(frozen=True)
class RunSummary:
    """What a comparison shows of one run. Whatever the run lacks is None or empty.

    Attributes:
        scores: The headlines of its best model, and `epoch` that model's.
        settings: By dotted key.
    """

    name: str
    scores: Mapping[str, float]
    epoch: int | None
    history: Sequence[curves.Row]
    seconds: float | None
    model_bytes: int | None
    settings: Mapping[str, Any]


def tables(runs: Sequence[RunSummary]) -> dict[str, Table]:
    """Returns the comparison's tables by title. Each row has a cell for each run."""
    headlines = dict.fromkeys(name for run in runs for name in run.scores)
    results = {name: [_cell(run.scores.get(name), "{:.3f}") for run in runs] for name in headlines}
    results |= {
        "best epoch": [_cell(run.epoch) for run in runs],
        "epochs done": [_cell(r.history[-1]["epoch"] if r.history else 0, "{:.0f}") for r in runs],
        "training time": [_cell(None if r.seconds is None else duration(r.seconds)) for r in runs],
        "model size": [_cell(r.model_bytes and r.model_bytes / 1e6, "{:.1f} MB") for r in runs],
    }
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    settings = {key: [_setting(run.settings, key) for run in runs] for key in keys}
    # Between tasks, a setting that only one of them has is no difference to speak of.
    is_one_task = len({run.settings.get("recipe") for run in runs}) == 1
    differing = {
        key: cells
        for key, cells in settings.items()
        if len(set(cells) - (set() if is_one_task else {_LACKING})) > 1
    }
    return {"Results": results, "Settings that differ": differing}


def as_text(runs: Sequence[RunSummary]) -> str:
    """Formats the comparison for a terminal."""
    rows = [["", *(run.name for run in runs)]]
    for table in filter(None, tables(runs).values()):
        rows += [[key, *map(_shortened, cells)] for key, cells in table.items()] + [
            [""] * len(rows[0])
        ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows[:-1])


def as_page(runs: Sequence[RunSummary]) -> str:
    """Formats the comparison as an HTML page."""
    columns = dict.fromkeys([*(f"val_{name}" for run in runs for name in run.scores), "loss"])
    by_column = {c: {run.name: curves.curve_of(run.history, c) for run in runs} for c in columns}
    plots = {c: curves.plot_curves(lines) for c, lines in by_column.items() if any(lines.values())}
    values = {"title": "Runs compared", "runs": runs, "tables": tables(runs), "plots": plots}
    return render("comparison.html", values)


def _cell(value: object, form: str = "{}") -> str:
    return _LACKING if value is None else form.format(value)


def _setting(settings: Mapping[str, Any], key: str) -> str:
    if key not in settings:
        return _LACKING
    value = settings[key]
    is_plain = isinstance(value, str) and value.isprintable()
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _shortened(cell: str) -> str:
    """Cuts the start off a long cell, because paths and lists differ most often at their ends."""
    return cell if len(cell) <= _WIDEST_CELL else f"...{cell[3 - _WIDEST_CELL :]}"
