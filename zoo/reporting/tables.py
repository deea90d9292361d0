"""Scores as text."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

from zoo.reporting.glossary import meanings

_BAR_LENGTH = 25
_MAX_PRINTED_CLASSES = 200


def per_class_score(scores: Mapping[str, Any], main_score: str) -> str:
    """Returns the name of the score that "per_class" holds."""
    return scores.get("per_class_score", main_score.removeprefix("mean_"))


def more_columns(scores: Mapping[str, Any]) -> dict[str, Mapping[str, float | None]]:
    """Returns the tables that "per_class_columns" names, to show beside "per_class"."""
    columns = {name: scores[f"{name}_per_class"] for name in scores.get("per_class_columns", ())}
    if own := columns.get("threshold"):  # A class that has none takes the overall one.
        overall = scores.get("threshold")
        columns["threshold"] = {name: overall if t is None else t for name, t in own.items()}
    return columns


def lowest(by_class: Mapping[str, float | None], limit: int) -> list[str]:
    """Returns the `limit` classes with the lowest values, in their own order. None counts last."""
    rising = sorted(by_class, key=lambda name: (by_class[name] is None, by_class[name]))
    kept = set(rising[:limit])
    return [name for name in by_class if name in kept]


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
    more, missed = more_columns(scores), set(scores.get("never_predicted", ()))
    rows = [
        [name, value, int(name in missed), *(table[name] for table in more.values())]
        for name, value in scores["per_class"].items()
    ]
    return as_csv([["class", per_class_score(scores, main_score), "never_predicted", *more], *rows])


def count_table(splits: Mapping[str, Any], unit: str) -> str:
    """Formats each class's count in each of the data report's `splits`."""
    names = lowest(classes := splits["train"]["classes"], _MAX_PRINTED_CLASSES)
    if by_model := splits["train"].get("model_labelled"):
        splits = {"train": splits["train"], "model-labelled": by_model, **splits}
    rows = [[unit, *splits]]
    rows += [
        [name, *(f"{split['classes'][name]:,}" for split in splits.values())] for name in names
    ]
    width = max(len(row[0]) for row in rows)
    lines = [f"{row[0]:<{width}}" + "".join(f"{n:>15}" for n in row[1:]) for row in rows]
    if len(names) < len(classes):
        lines.append(f"(The rarest {len(names)} of {len(classes):,}. data_report.json has all.)")
    return "\n".join(lines)


def score_table(scores: Mapping[str, Any], main_score: str) -> str:
    """Formats a line per class, then the overall scores. A class that never occurs shows a dash."""
    all_classes, missed = scores["per_class"], set(scores.get("never_predicted", ()))
    per_class = {name: all_classes[name] for name in lowest(all_classes, _MAX_PRINTED_CLASSES)}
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
        note = "never predicted" if name in missed else ""
        cells = ("-" if table[name] is None else f"{table[name]:.3f}" for table in more.values())
        before = "".join(f"  {cell:>9}" for cell in cells)
        lines.append(f"{name:<{width}}{before}  {figure}{note}".rstrip())
    if len(per_class) < len(all_classes):
        lines.append(
            f"(The worst {len(per_class)} of {len(all_classes):,}. per_class.csv has all.)"
        )
    lines += ["", *[f"{'':<{width}}  {'box':>6}  {'mask':>6}"] * bool(masks)]
    for name, value in overall.items():
        beside = f"  {masks[name]:6.3f}" if name in masks else ""
        lines.append(f"{name:<{width}}  {value:6.3f}{beside}")
    explained = meanings([main_score, *[heading] * bool(per_class)])
    notes = [f"{name}: {sentence}" for name, sentence in explained.items()]
    notes += [f"({scores[key]})" for key in ("method", "note") if key in scores]
    return "\n".join([*lines, "", *notes]).rstrip()
