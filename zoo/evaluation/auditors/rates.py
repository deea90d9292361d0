"""Estimates how often a model disagrees with right labels, from the audited images themselves.

Most labels are right. So a disagreement that is rare for such a prediction points to the label.
"""

import numpy as np
import scipy.optimize
from scipy.special import expit, logit

_USUAL_RATE = 0.1  # What a few images cannot tell better.


def rate_of(disagrees: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Fits a logistic regression of bool `[N]` on `[N, F]`, and returns each row's rate, `[N]`."""
    design = np.column_stack([np.ones(len(features)), features - features.mean(axis=0)])

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ weights + logit(_USUAL_RATE)
        loss = np.sum(np.logaddexp(0, logits) - disagrees * logits) + weights @ weights / 2
        return loss, (expit(logits) - disagrees) @ design + weights

    fit = scipy.optimize.minimize(loss_and_gradient, np.zeros(design.shape[1]), jac=True)
    return expit(design @ fit.x + logit(_USUAL_RATE))
