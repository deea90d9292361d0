"""Sets runs side by side: their scores, time and size, and the settings that differ."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from zoo.console import duration
from zoo.reporting import curves, glossary
from zoo.reporting.page import render
from zoo.reporting.run_files import RunSummary
from zoo.reporting.winners import DECIMALS, by_data, deciding_score, leaders, winners

_LACKING = "-"
_WIDEST_CELL = 40


class Cell(NamedTuple):
    text: str
    is_best: bool = False


Table = dict[str, list[Cell]]


def tables(runs: Sequence[RunSummary]) -> dict[str, Table]:
    """Returns the comparison's tables by title. Each row has a cell for each run."""
    groups, results = by_data(runs), {}
    for score in _score_names(runs):
        best = [run.name for rivals in groups for run in leaders(rivals, score)]
        figures = (_cell(run.scores.get(score), f"{{:.{DECIMALS}f}}") for run in runs)
        results[score] = [
            figure._replace(is_best=run.name in best)
            for run, figure in zip(runs, figures, strict=True)
        ]
    if len(groups) > 1:
        numbers = {run.name: n for n, rivals in enumerate(groups, 1) for run in rivals}
        results["scored on"] = [_cell(numbers.get(run.name), "data {}") for run in runs]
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
        key: list(map(Cell, texts))
        for key, texts in settings.items()
        if len(set(texts) - (set() if is_one_task else {_LACKING})) > 1
    }
    return {"Results": results, "Settings that differ": differing}


def verdicts(runs: Sequence[RunSummary]) -> list[str]:
    """Says which run is the best on each set of data, or why none is."""
    groups, lines = by_data(runs), []
    for number, rivals in enumerate(groups, 1):
        if len(rivals) > 1 and (score := deciding_score(rivals)):
            best = winners(rivals) or rivals
            title = "Winner" if len(best) == 1 else "Tie"
            where = f" on data {number}" * (len(groups) > 1)
            names, value = ", ".join(run.name for run in best), best[0].scores[score]
            lines.append(f"{title}{where}: {names}, with {score} {value:.{DECIMALS}f}")
    if len(groups) > 1:
        title = "No overall winner" if lines else "No winner"
        lines.append(f"{title}: the runs were scored on different data, or are of different tasks.")
    return lines


def as_text(runs: Sequence[RunSummary]) -> str:
    """Formats the comparison for a terminal."""
    rows, shown = [["", *(run.name for run in runs)]], tables(runs)
    for table in filter(None, shown.values()):
        for key, cells in table.items():
            rows.append([key, *(_shortened(text) + "*" * is_best for text, is_best in cells)])
        rows.append([""] * len(rows[0]))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines += [f"{name}: {text}" for name, text in glossary.meanings(_score_names(runs)).items()]
    if any(cell.is_best for cells in shown["Results"].values() for cell in cells):
        lines.append("*: The best value among the runs that were scored on the same data.")
    return "\n".join([*lines, "", *verdicts(runs)]).rstrip()


def as_page(runs: Sequence[RunSummary]) -> str:
    """Formats the comparison as an HTML page."""
    columns = [*(f"val_{name}" for name in _score_names(runs)), "loss"]
    by_column = {c: {run.name: curves.curve_of(run.history, c) for run in runs} for c in columns}
    plots = {c: curves.plot_curves(lines) for c, lines in by_column.items() if any(lines.values())}
    values = {
        "title": "Runs compared",
        "runs": runs,
        "verdicts": verdicts(runs),
        "winners": [run.name for rivals in by_data(runs) for run in winners(rivals)],
        "tables": tables(runs),
        "meanings": glossary.meanings([*_score_names(runs), *["loss"] * ("loss" in plots)]),
        "plots": plots,
    }
    return render("comparison.html", values)


def _score_names(runs: Sequence[RunSummary]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run.scores))


def _cell(value: object, form: str = "{}") -> Cell:
    return Cell(_LACKING if value is None else form.format(value))


def _setting(settings: Mapping[str, Any], key: str) -> str:
    if key not in settings:
        return _LACKING
    value = settings[key]
    is_plain = isinstance(value, str) and value.isprintable()
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _shortened(cell: str) -> str:
    """Cuts the start off a long cell, because paths and lists differ most often at their ends."""
    return cell if len(cell) <= _WIDEST_CELL else f"...{cell[3 - _WIDEST_CELL :]}"
