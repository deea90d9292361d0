"""Distances between two sets of features, each `[N, D]`, as torch-fidelity computes them."""

import numpy as np

_SUBSETS, _SUBSET_SIZE, _SEED = 100, 1000, 2020


def kernel_distance(generated: np.ndarray, real: np.ndarray) -> float:
    """Returns KID, the mean of an unbiased estimate over random subsets. It can be negative."""
    size = min(_SUBSET_SIZE, len(generated), len(real))
    if size == len(generated) == len(real):  # Every subset would be the whole.
        return _squared_discrepancy(generated, real)
    random = np.random.RandomState(_SEED)

    def subset(features: np.ndarray) -> np.ndarray:
        return features[random.choice(len(features), size, replace=False)]

    estimates = [_squared_discrepancy(subset(generated), subset(real)) for _ in range(_SUBSETS)]
    return float(np.mean(estimates))


def frechet_distance(generated: np.ndarray, real: np.ndarray) -> float:
    """Returns the distance between Gaussians fitted to each set. It falls as the sets grow."""
    shift = generated.mean(0, np.float64) - real.mean(0, np.float64)
    first, second = (np.atleast_2d(np.cov(side, rowvar=False)) for side in (generated, real))
    roots = np.sqrt(np.linalg.eigvals(first @ second).astype(complex)).real
    return float(shift @ shift + np.trace(first) + np.trace(second) - 2 * roots.sum())


def _squared_discrepancy(first: np.ndarray, second: np.ndarray) -> float:
    def kernel(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return (rows.astype(np.float64) @ columns.T / rows.shape[1] + 1) ** 3

    size, within = len(first), kernel(first, first) + kernel(second, second)
    apart = (within.sum() - np.trace(within)) / (size * (size - 1))
    return float(apart - 2 * kernel(first, second).mean())
