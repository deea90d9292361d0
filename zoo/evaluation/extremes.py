"""Keeps the images that a model does best and worst on."""

import bisect
from collections.abc import Iterable
from typing import Any

from zoo.evaluation.protocol import Draw
from zoo.reporting.embedding import to_data_url

_BEST_SHOWN = 4
Entry = dict[str, Any]


class BestAndWorst:
    """Keeps the `worst` lowest-scoring images and the best few, and draws only those."""

    def __init__(self, worst: int) -> None:
        self._worst = worst
        self._kept: list[tuple[float, str, Draw]] = []

    def offer(self, name: str, score: float, draw: Draw, *, at_once: bool = False) -> None:
        """Keeps an image if its score is among the lowest or highest so far.

        `draw` holds on to its image until the end, unless it is called `at_once`.
        """
        place = bisect.bisect(self._kept, (score, name), key=lambda kept: kept[:2])
        if self._worst <= place <= len(self._kept) - _BEST_SHOWN:
            return
        picture = draw() if at_once else None
        self._kept.insert(place, (score, name, draw if picture is None else lambda: picture))
        del self._kept[self._worst : -_BEST_SHOWN]

    def entries(self) -> list[Entry]:
        """Draws the images that are kept, in a form that JSON can carry to other workers."""
        return [
            {"name": name, "score": score, "picture": to_data_url(picture)}
            for score, name, draw in self._kept
            if (picture := draw()) is not None
        ]

    def both_ends(self, shares: Iterable[list[Entry]]) -> dict[str, list[Entry]]:
        """Merges the workers' entries into the "worst" and the "best". No image is in both."""
        rising = sorted(
            (e for share in shares for e in share), key=lambda e: (e["score"], e["name"])
        )
        count = min(self._worst, max(len(rising) - _BEST_SHOWN, len(rising) // 2))
        return {"worst": rising[:count], "best": rising[count:][::-1][:_BEST_SHOWN]}
