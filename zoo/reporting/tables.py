"""Scores as text."""

from collections.abc import Mapping
from typing import Any

from zoo.files import as_csv
from zoo.reporting.glossary import meanings

_BAR_LENGTH, _CELL = 25, 9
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


def more_tables(scores: Mapping[str, Any]) -> dict[str, Mapping[str, Mapping[str, Any]]]:
    """Returns the tables of other things than classes, as "per_keypoint", by the thing's name."""
    tables = {k.removeprefix("per_"): v for k, v in scores.items() if k.startswith("per_") and v}
    return {
        name: rows
        for name, rows in tables.items()
        if isinstance(rows, Mapping) and all(isinstance(row, Mapping) for row in rows.values())
    }


def table_rows(name: str, table: Mapping[str, Mapping[str, Any]]) -> list[list[Any]]:
    """Lists one of `more_tables`, below a row of headings."""
    return [[name, *next(iter(table.values()))], *([k, *row.values()] for k, row in table.items())]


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
    titles = "".join(f"  {title:>{_CELL}}" for title in more)
    lines = [f"{'class':<{width}}{titles}  {heading:>6}"] * bool(per_class)
    for name, value in per_class.items():
        figure = (
            f"{'-':>6}" if value is None else f"{value:6.3f}  {'#' * round(value * _BAR_LENGTH)}"
        )
        note = "never predicted" if name in missed else ""
        cells = ("-" if table[name] is None else f"{table[name]:.3f}" for table in more.values())
        before = "".join(
            f"  {cell:>{max(len(title), _CELL)}}" for title, cell in zip(more, cells, strict=True)
        )
        lines.append(f"{name:<{width}}{before}  {figure}{note}".rstrip())
    if len(per_class) < len(all_classes):
        lines.append(
            f"(The worst {len(per_class)} of {len(all_classes):,}. per_class.csv has all.)"
        )
    for name, table in more_tables(scores).items():
        lines += ["", *_aligned(table_rows(name, table))]
    lines += ["", *[f"{'':<{width}}  {'box':>6}  {'mask':>6}"] * bool(masks)]
    for name, value in overall.items():
        beside = f"  {masks[name]:6.3f}" if name in masks else ""
        lines.append(f"{name:<{width}}  {value:6.3f}{beside}")
    explained = meanings([main_score, *[heading] * bool(per_class)])
    notes = [f"{name}: {sentence}" for name, sentence in explained.items()]
    notes += [f"({scores[key]})" for key in ("method", "note") if key in scores]
    return "\n".join([*lines, "", *notes]).rstrip()


def _aligned(rows: list[list[Any]]) -> list[str]:
    texts = [
        [f"{e:.2f}" if isinstance(e, float) else "-" if e is None else str(e) for e in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in texts
    ]
