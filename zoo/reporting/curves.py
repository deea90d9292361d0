"""Plots a run's history."""

import io
from collections.abc import Mapping, Sequence

from zoo.reporting.embedding import address_of

Row = Mapping[str, float]


def plot(rows: Sequence[Row], names: Sequence[str]) -> str:
    """The columns `names` against "epoch", as the address of an SVG picture."""
    from matplotlib.figure import Figure  # Slow to import. Without pyplot, it opens no window.
    from matplotlib.ticker import MaxNLocator

    figure = Figure((4.4, 2.9))
    figure.subplots_adjust(0.16, 0.16, 0.97, 0.96)
    axes = figure.subplots()
    for name in names:
        points = [(row["epoch"], row[name]) for row in rows if name in row]
        axes.plot(*zip(*points, strict=True), marker="." if len(points) < 40 else "", label=name)
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    for text in axes.legend(frameon=False, fontsize=9).get_texts():
        text.set_parse_math(False)
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata=dict.fromkeys(["Creator", "Date"]))
    return address_of(content.getvalue(), "image/svg+xml")
