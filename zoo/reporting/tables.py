"""Scores as text."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

_BAR_LENGTH = 25


def per_class_score(scores: Mapping[str, Any], main_score: str) -> str:
    """Returns the name of the score that "per_class" holds."""
    return scores.get("per_class_score", main_score.removeprefix("mean_"))


def more_columns(scores: Mapping[str, Any]) -> dict[str, Mapping[str, float | None]]:
    """Returns the tables that "per_class_columns" names, to show beside "per_class"."""
    return {name: scores[f"{name}_per_class"] for name in scores.get("per_class_columns", ())}


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Formats rows as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""

    def guarded(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if is_formula else cell

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(guarded, row) for row in rows)
    return text.getvalue()


def per_class_csv(scores: Mapping[str, Any], main_score: str) -> str:
    more, missed = more_columns(scores), scores.get("never_predicted", ())
    rows = [
        [name, value, int(name in missed), *(table[name] for table in more.values())]
        for name, value in scores["per_class"].items()
    ]
    return as_csv([["class", per_class_score(scores, main_score), "never_predicted", *more], *rows])


def count_table(splits: Mapping[str, Any], unit: str) -> str:
    """Formats each class's count in each of the data report's `splits`."""
    names = list(splits["train"]["classes"])
    rows = [[unit, *splits]]
    rows += [
        [name, *(f"{split['classes'][name]:,}" for split in splits.values())] for name in names
    ]
    width = max(len(row[0]) for row in rows)
    return "\n".join(f"{row[0]:<{width}}" + "".join(f"{n:>15}" for n in row[1:]) for row in rows)


def score_table(scores: Mapping[str, Any], main_score: str) -> str:
    """Formats a line per class, then the overall scores. A class that never occurs shows a dash."""
    per_class = scores["per_class"]
    overall = {name: value for name, value in scores.items() if isinstance(value, float)}
    masks = {
        name: overall.pop(f"mask_{name}") for name in list(overall) if f"mask_{name}" in overall
    }
    width = max(map(len, [*per_class, *overall]))
    heading = per_class_score(scores, main_score)
    more = more_columns(scores)
    titles = "".join(f"  {title:>9}" for title in more)
    lines = [f"{'class':<{width}}{titles}  {heading:>6}"] * bool(per_class)
    for name, value in per_class.items():
        figure = (
            f"{'-':>6}" if value is None else f"{value:6.3f}  {'#' * round(value * _BAR_LENGTH)}"
        )
        note = "never predicted" if name in scores.get("never_predicted", ()) else ""
        cells = ("-" if table[name] is None else f"{table[name]:.3f}" for table in more.values())
        before = "".join(f"  {cell:>9}" for cell in cells)
        lines.append(f"{name:<{width}}{before}  {figure}{note}".rstrip())
    lines += ["", *[f"{'':<{width}}  {'box':>6}  {'mask':>6}"] * bool(masks)]
    for name, value in overall.items():
        beside = f"  {masks[name]:6.3f}" if name in masks else ""
        lines.append(f"{name:<{width}}  {value:6.3f}{beside}")
    notes = [f"({scores[key]})" for key in ("method", "note") if key in scores]
    return "\n".join([*lines, *notes])
