"""A run's report as one HTML page, which loads nothing and runs no script."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np

from zoo.reporting import curves
from zoo.reporting.tables import more_columns

_MAX_CONFUSED_CLASSES = 40
_NOT_PLOTTED = ("epoch", "step")


def render(template: str, values: Mapping[str, Any]) -> str:
    """Fills one of `templates/`. Whatever text the values hold stays text."""
    loader = jinja2.PackageLoader("zoo.reporting")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return environment.get_template(template).render(values)


@dataclasses.dataclass(frozen=True)
class Page:
    """What the page shows. Whatever a run lacks is empty.

    Attributes:
        history: The figures of each epoch.
        scores, details, data: From `metrics.json`, `details.json` and `data_report.json`.
        pictures: Data URLs, by title.
    """

    title: str
    command: str
    settings: str
    history: Sequence[curves.Row]
    scores: Mapping[str, Any]
    best: Mapping[str, Any]
    details: Mapping[str, Any]
    data: Mapping[str, Any]
    pictures: Mapping[str, str]

    def html(self) -> str:
        drawn = {"plots": self._plots(), "confusion": self._confusion()}
        return render("report.html", vars(self) | drawn | {"columns": more_columns(self.scores)})

    def _plots(self) -> dict[str, str]:
        columns = list(dict.fromkeys(name for row in self.history for name in row))
        headlines = [f"val_{name}" for name in self.details.get("headlines", ())]
        scored = [name for name in headlines if name in columns and not name.endswith("loss")]
        is_bounded = {n: all(0 <= row.get(n, 0) <= 1 for row in self.history) for n in scored}
        rest = [n for n in columns if not n.startswith("val_") and n not in _NOT_PLOTTED]
        groups = {
            "Losses": [name for name in columns if name.endswith("loss")],
            "Scores": [name for name in scored if is_bounded[name]],
            **{name: [name] for name in scored if not is_bounded[name]},
            **{name: [name] for name in rest if not name.endswith("loss")},
        }
        return {title: curves.plot(self.history, names) for title, names in groups.items() if names}

    def _confusion(self) -> dict[str, Any] | None:
        """Returns each cell's share of its row and its figure, for the most confused classes."""
        if "confusion" not in self.details:
            return None
        counts, names = np.array(self.details["confusion"]), list(self.scores["per_class"])
        has_background = self.details.get("has_background", False)
        names += ["(background)"] * has_background
        totals = counts.sum(axis=1)
        present = np.flatnonzero(totals + counts.sum(axis=0))
        by_errors = present[np.argsort((np.diag(counts) - totals)[present], kind="stable")]
        kept = np.sort(by_errors[:_MAX_CONFUSED_CLASSES])
        shares = (counts / np.maximum(totals, 1)[:, None])[np.ix_(kept, kept)]
        # Objects are few enough to count, and false alarms are no share of anything.
        figures = counts[np.ix_(kept, kept)] if has_background else (100 * shares).round()
        cells = np.stack([shares, figures], axis=-1).tolist()
        rows = dict(zip((names[label] for label in kept), cells, strict=True))
        return {"rows": rows, "is_whole": len(kept) == len(present)}
