"""Says where the classes lie in a weight, so that they can be moved by name."""

from typing import NamedTuple

import numpy as np


class ClassAxis(NamedTuple):
    """Describes the axis of a weight that has entries for each class.

    Attributes:
        axis: The last for a layer that predicts classes, and the first for one that embeds them.
        repeats: How often the list of classes repeats, as it does for each anchor.
        width: The consecutive entries of one class, such as the 4 of its box.
        has_others: Entries of no class follow, such as the background's.
    """

    axis: int = -1
    repeats: int = 1
    width: int = 1
    has_others: bool = False

    def entries(self, shape: tuple[int, ...], count: int) -> np.ndarray | None:
        """Returns the indices of each of `count` classes, `[count, k]`, if `shape` fits them."""
        size, needed = shape[self.axis], self.repeats * count * self.width
        if size < needed or (size > needed and not self.has_others):
            return None
        by_repeat = np.arange(needed).reshape(self.repeats, count, self.width)
        return by_repeat.swapaxes(0, 1).reshape(count, -1)
