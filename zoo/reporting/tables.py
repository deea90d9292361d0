"""Scores as text."""

from collections.abc import Mapping
from typing import Any

_BAR_LENGTH = 25


def score_table(scores: Mapping[str, Any], main_score: str) -> str:
    """One line per class, then the overall figures. A class that never occurs shows a dash."""
    per_class = scores["per_class"]
    overall = {name: value for name, value in scores.items() if isinstance(value, float)}
    masks = {
        name: overall.pop(f"mask_{name}") for name in list(overall) if f"mask_{name}" in overall
    }
    width = max(map(len, [*per_class, *overall]))
    heading = scores.get("per_class_score", main_score.removeprefix("mean_"))
    lines = [f"{'class':<{width}}  {heading:>6}"] * bool(per_class)
    for name, value in per_class.items():
        figure = (
            f"{'-':>6}" if value is None else f"{value:6.3f}  {'#' * round(value * _BAR_LENGTH)}"
        )
        note = "never predicted" if name in scores.get("never_predicted", ()) else ""
        lines.append(f"{name:<{width}}  {figure}{note}".rstrip())
    lines += ["", *[f"{'':<{width}}  {'box':>6}  {'mask':>6}"] * bool(masks)]
    for name, value in overall.items():
        beside = f"  {masks[name]:6.3f}" if name in masks else ""
        lines.append(f"{name:<{width}}  {value:6.3f}{beside}")
    return "\n".join([*lines, *([f"({scores['method']})"] if "method" in scores else [])])
