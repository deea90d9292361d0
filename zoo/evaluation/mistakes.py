"""A gallery of a detector's misses and false alarms, by class."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from zoo.data import Record
from zoo.evaluation.metrics.thresholds import OperatingPoint, Pair
from zoo.reporting.drawing.colors import class_colors
from zoo.reporting.drawing.detections import crop_around
from zoo.reporting.embedding import to_data_url

_MAX_CLASSES, _SHOWN_PER_KIND = 20, 6


def gallery(
    point: OperatingPoint, records: Mapping[str, Record], class_names: Sequence[str]
) -> list[dict[str, Any]]:
    """Lists the largest misses and most confident false alarms of the worst classes."""
    wrong: dict[int, dict[str, list[Pair]]] = collections.defaultdict(
        lambda: {"misses": [], "false_alarms": []}
    )
    for pair in point.pairs:
        true, predicted = point.label_of(pair.truth), point.label_of(pair.detection)
        if true != predicted and pair.truth:
            wrong[true]["misses"].append(pair)
        if true != predicted and pair.detection:
            wrong[predicted]["false_alarms"].append(pair)

    colors = class_colors(len(class_names), has_background=False)

    def shown(kind: str, pairs: list[Pair]) -> list[dict[str, str]]:
        is_miss, figures = kind == "misses", []
        sides = [
            (p.key, p.truth, p.detection) if is_miss else (p.key, p.detection, p.truth)
            for p in pairs
        ]
        sides.sort(key=lambda side: (-(side[1] or {})["area" if is_miss else "score"], side[0]))
        for key, entry, other in sides[:_SHOWN_PER_KIND]:
            assert entry is not None
            words = [] if is_miss else [f"{entry['score']:.2f}"]
            if other:
                name = class_names[point.label_of(other)]
                words.append(f"taken for {name}" if is_miss else f"labelled {name}")
            color = colors[point.label_of(entry)].tolist()
            picture = crop_around(records[key].read_image(), entry["bbox"], color)
            figure = {"name": records[key].name, "caption": ", ".join(words)}
            figures.append(figure | {"picture": to_data_url(picture)})
        return figures

    worst = sorted(wrong, key=lambda label: (-sum(map(len, wrong[label].values())), label))
    return [
        {
            "class": class_names[label],
            **{k: {"count": len(v), "shown": shown(k, v)} for k, v in wrong[label].items()},
        }
        for label in worst[:_MAX_CLASSES]
    ]
