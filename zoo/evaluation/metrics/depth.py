"""Errors of depth. A true depth of 0 is unknown, and counts for nothing."""

import numpy as np

_PER_IMAGE = ("abs_rel", "sq_rel", "silog", "depth_inliers")
_QUALITY_RATIOS = (1.25, 1.1)
_NEAREST = 1e-6

SUMS = len(_PER_IMAGE) + len(_QUALITY_RATIOS) + 2


def depth_sums(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Returns `[SUMS]` statistics of two `[H, W]` maps in metres, which add up over images."""
    is_known = truth > 0
    if not is_known.any():
        return np.zeros(SUMS)
    truth = truth[is_known].astype(np.float64)
    predicted = np.maximum(predicted[is_known].astype(np.float64), _NEAREST)
    relative = np.abs(predicted - truth) / truth
    ratios = np.maximum(predicted / truth, truth / predicted)
    silog = 100 * np.std(np.log(predicted / truth))
    errors = relative.mean(), np.mean(relative**2), silog, np.mean(ratios < 1.25)
    inliers = [np.sum(ratios <= limit) for limit in _QUALITY_RATIOS]
    return np.array([1, truth.size, *errors, *inliers])


def depth_scores(sums: np.ndarray) -> dict[str, float]:
    """Turns `[SUMS]` into errors, averaged over images, and depth quality, over all pixels."""
    images, pixels, *rest = sums.tolist()
    if not images:
        return {}
    errors, inliers = rest[: len(_PER_IMAGE)], np.array(rest[len(_PER_IMAGE) :]) / pixels
    return {
        **{name: total / images for name, total in zip(_PER_IMAGE, errors, strict=True)},
        **{f"dq_{n}": rate for n, rate in zip(_QUALITY_RATIOS, inliers.tolist(), strict=True)},
        "dq": float(np.prod(inliers) ** (1 / len(inliers))),
    }
