"""Estimates how often a model disagrees with right labels, from the audited images themselves.

Most labels are right. So a disagreement that is rare for such a prediction points to the label.
"""

import numpy as np
import scipy.optimize
from scipy.special import expit, logit

_ERROR_RATE = 0.02  # What is assumed of the labels, for each kind of error.
_USUAL_RATE, _USUAL_SPREAD = 0.1, 0.4  # What a few images cannot tell better.
_PRIOR_ROWS = 3


def suspicion(rates: np.ndarray) -> np.ndarray:
    """Turns the rates of disagreements into the chances that the labels are at fault."""
    return _ERROR_RATE / (_ERROR_RATE + rates)


def rate_of(disagrees: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Fits a logistic regression of bool `[N]` on `[N, F]`, and returns each row's rate, `[N]`."""
    design = _with_constant(features)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ weights + logit(_USUAL_RATE)
        loss = np.sum(np.logaddexp(0, logits) - disagrees * logits) + weights @ weights / 2
        return loss, (expit(logits) - disagrees) @ design + weights

    fit = scipy.optimize.minimize(loss_and_gradient, np.zeros(design.shape[1]), jac=True)
    return expit(design @ fit.x + logit(_USUAL_RATE))


def rate_of_worse(overlaps: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Returns how often a row with such `[N, F]` features has a lower IoU than its own, `[N]`."""
    design, logits = _with_constant(features), logit(overlaps.clip(0.02, 0.98))
    ridge = np.diag([1e-6, *[_PRIOR_ROWS] * features.shape[1]])
    residuals = logits - design @ np.linalg.solve(design.T @ design + ridge, design.T @ logits)
    spread = np.median(np.abs(np.append(residuals, [_USUAL_SPREAD] * _PRIOR_ROWS)))
    return expit(residuals * np.log(3) / max(spread, _USUAL_SPREAD / 2))


def _with_constant(features: np.ndarray) -> np.ndarray:
    """Centres `[N, F]`, and puts a column of ones before it."""
    centred = features - features.sum(axis=0) / max(len(features), 1)
    return np.column_stack([np.ones(len(features)), centred])
