"""Plots the history of one run, or of several."""

import io
from collections.abc import Mapping, Sequence

from zoo.reporting.embedding import data_url

Row = Mapping[str, float]

_WIDTH, _HEIGHT, _LEGEND_LINE = 4.4, 2.9, 0.2  # Inches.
_LEGEND_CHARACTERS = 56


def plot(rows: Sequence[Row], names: Sequence[str]) -> str:
    """Plots the columns `names` against "epoch", and returns an SVG data URL."""
    return plot_curves({name: curve_of(rows, name) for name in names})


def curve_of(rows: Sequence[Row], name: str) -> list[tuple[float, float]]:
    return [(row["epoch"], row[name]) for row in rows if name in row]


def plot_curves(curves: Mapping[str, Sequence[tuple[float, float]]]) -> str:
    """Plots named curves of (epoch, value) as an SVG data URL. An empty curve keeps its colour."""
    from matplotlib.figure import Figure  # Slow to import. Without pyplot, it opens no window.
    from matplotlib.ticker import MaxNLocator

    names = [name[-_LEGEND_CHARACTERS:] for name, points in curves.items() if points]
    columns = min(max(_LEGEND_CHARACTERS // (max(map(len, names)) + 7), 1), len(names))
    below = _LEGEND_LINE * -(-len(names) // columns) + 0.1
    figure = Figure((_WIDTH, height := _HEIGHT + below))
    figure.subplots_adjust(0.16, (0.46 + below) / height, 0.97, 1 - 0.1 / height)
    axes = figure.subplots()
    for number, points in enumerate(curves.values()):
        if points:
            marker = "." if len(points) < 40 else ""
            axes.plot(*zip(*points, strict=True), marker=marker, color=f"C{number}")
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    legend = figure.legend(axes.lines, names, loc="lower center", ncols=columns, fontsize=9)
    legend.set_frame_on(False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata=dict.fromkeys(["Creator", "Date"]))
    return data_url(content.getvalue(), "image/svg+xml")
