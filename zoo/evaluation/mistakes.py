"""A gallery of a detector's misses and false alarms, by class."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from zoo.data import Record
from zoo.evaluation.metrics.thresholds import OperatingPoint, Pair
from zoo.reporting.drawing.crops import crop_around
from zoo.reporting.embedding import as_address

_MOST_CLASSES, _EACH_KIND = 20, 6
_COLORS = {"misses": (255, 190, 0), "false_alarms": (255, 0, 90)}


def gallery(
    point: OperatingPoint, records: Mapping[str, Record], class_names: Sequence[str]
) -> list[dict[str, Any]]:
    """The classes with the most mistakes: their largest misses, and most confident false alarms."""
    wrong: dict[int, dict[str, list[Pair]]] = collections.defaultdict(
        lambda: {kind: [] for kind in _COLORS}
    )
    for pair in point.pairs:
        true, found = point.label_of(pair.truth), point.label_of(pair.found)
        if true != found and pair.truth:
            wrong[true]["misses"].append(pair)
        if true != found and pair.found:
            wrong[found]["false_alarms"].append(pair)

    def shown(kind: str, pairs: list[Pair]) -> list[dict[str, str]]:
        is_miss, figures = kind == "misses", []
        sides = [(p.key, p.truth, p.found) if is_miss else (p.key, p.found, p.truth) for p in pairs]
        sides.sort(key=lambda each: (-(each[1] or {})["area" if is_miss else "score"], each[0]))
        for key, own, other in sides[:_EACH_KIND]:
            assert own is not None
            words = [] if is_miss else [f"{own['score']:.2f}"]
            if other:
                name = class_names[point.label_of(other)]
                words.append(f"taken for {name}" if is_miss else f"labelled {name}")
            picture = crop_around(records[key].read_image(), own["bbox"], _COLORS[kind])
            figure = {"name": records[key].name, "caption": ", ".join(words)}
            figures.append(figure | {"picture": as_address(picture)})
        return figures

    worst = sorted(wrong, key=lambda label: (-sum(map(len, wrong[label].values())), label))
    return [
        {
            "class": class_names[label],
            **{k: {"count": len(v), "shown": shown(k, v)} for k, v in wrong[label].items()},
        }
        for label in worst[:_MOST_CLASSES]
    ]
