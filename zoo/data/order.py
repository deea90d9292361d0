"""Decides which record stands at each position of the training stream."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Draw(NamedTuple):
    """Names a `record`'s index, its `group`, and how many `passes` over that group came before."""

    record: int
    group: int
    passes: int


class StreamOrder:
    """Orders records by the seed and the position alone, so that a run can begin at any step.

    Each group of records is an endless stream of its own, shuffled anew on each pass. A global
    batch comes from one group, and the groups take turns in proportion to their sizes.
    """

    def __init__(self, groups: Sequence[np.ndarray], batch_size: int, seed: int) -> None:
        self._groups, self._batch_size, self._seed = groups, batch_size, seed
        self._shuffled = functools.lru_cache(2 * len(groups))(self._shuffle)
        # A round has a step for each record. A group's turns are spread evenly over it.
        owners = np.repeat(range(len(groups)), list(map(len, groups)))
        turns = np.concatenate([np.arange(len(group)) for group in groups])
        by_time = np.argsort(
            np.concatenate([(np.arange(len(e)) + 0.5) / len(e) for e in groups]), kind="stable"
        )
        self._round = np.stack([owners, turns], axis=1)[by_time]

    def at(self, position: int) -> Draw:
        step, place = divmod(position, self._batch_size)
        rounds, step = divmod(step, len(self._round))
        group, turn = self._round[step].tolist()
        size = len(self._groups[group])
        passes, place = divmod((rounds * size + turn) * self._batch_size + place, size)
        return Draw(int(self._shuffled(group, passes)[place]), group, passes)

    def _shuffle(self, group: int, passes: int) -> np.ndarray:
        return np.random.default_rng([self._seed, passes, group]).permutation(self._groups[group])
