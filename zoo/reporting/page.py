"""A run's report as one HTML page, which loads nothing and runs no script."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
from scipy import sparse

from zoo.errors import first_few
from zoo.reporting import curves, glossary
from zoo.reporting.tables import lowest, more_columns, more_tables

_MAX_LISTED_CLASSES, _MAX_CURVES, _MAX_CONFUSED_CLASSES = 1000, 100, 40
_NOT_PLOTTED = ("epoch", "step")


def render(template: str, values: Mapping[str, Any]) -> str:
    """Fills one of `templates/`. Whatever text the values hold stays text."""
    loader = jinja2.PackageLoader("zoo.reporting")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.globals |= {
        "meaning": glossary.meaning,
        "meanings_of": glossary.meanings,
        "first_few": first_few,
    }
    return environment.get_template(template).render(values)


@dataclasses.dataclass(frozen=True)
class Page:
    """What the page shows. Whatever a run lacks is empty.

    Attributes:
        history: The figures of each epoch.
        scores, details, data: From `metrics.json`, `details.json` and `data_report.json`.
        pictures: Data URLs, by title.
        teacher: From `teacher.json`.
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
    teacher: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def html(self) -> str:
        per_class = self.scores.get("per_class", {})
        derived = {
            "plots": self._plots(),
            "confusion": self._confusion(),
            "columns": more_columns(self.scores),
            "tables": more_tables(self.scores),
            "listed_classes": lowest(per_class, _MAX_LISTED_CLASSES),
            "plotted_classes": lowest(per_class, _MAX_CURVES),
            "missed": dict.fromkeys(self.scores.get("never_predicted", ())),
        }
        return render("report.html", vars(self) | derived)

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
        has_background = self.details.get("has_background", False)
        names = [*self.scores.get("per_class", ()), *["(background)"] * has_background]
        if "confusion" in self.details:
            counts = sparse.csr_array(np.array(self.details["confusion"]))
        elif "confusion_cells" in self.details:
            true, predicted, values = (
                np.array(self.details["confusion_cells"], int).reshape(-1, 3).T
            )
            counts = sparse.csr_array((values, (true, predicted)), (len(names),) * 2)
        else:
            return None
        totals = counts.sum(axis=1)
        present = np.flatnonzero(totals + counts.sum(axis=0))
        kept = _most_confused(counts, present)
        shown = counts[kept][:, kept].toarray()
        shares = shown / np.maximum(totals[kept], 1)[:, None]
        # Objects are few enough to count, and false alarms are no share of anything.
        figures = shown if has_background else (100 * shares).round()
        cells = np.stack([shares, figures], axis=-1).tolist()
        rows = dict(zip((names[label] for label in kept), cells, strict=True))
        return {"rows": rows, "is_whole": len(kept) == len(present)}


def _most_confused(counts: sparse.csr_array, present: np.ndarray) -> np.ndarray:
    """Returns the `present` classes that fit on the page: first those of the largest mistakes.

    It takes both classes of a mistake, or among thousands the table would show none of them.
    """
    cells = counts.tocoo()
    falling = np.argsort(-cells.data, kind="stable")
    mistakes = np.column_stack(cells.coords)[falling]
    ranked = np.append(mistakes[mistakes[:, 0] != mistakes[:, 1]], present)
    return np.sort(list(dict.fromkeys(ranked.tolist()))[:_MAX_CONFUSED_CLASSES]).astype(int)
