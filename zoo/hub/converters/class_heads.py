"""Fills a model's class head from a published one's weight and bias, whose classes may differ."""

from collections.abc import Sequence

import keras
import numpy as np

from zoo.errors import UserError

Rows = Sequence[Sequence[int]]
"""For each of a model's classes, the rows of the published head that it stands for."""

_SILENT = -1e4  # A bias at which a logit plays no part, and learns nothing.


def fill_linear_head(
    model: keras.Model, layer: keras.layers.Dense, weight: np.ndarray, bias: np.ndarray, rows: Rows
) -> None:
    """Fills a dense class head from a published `[rows, C]` weight and `[rows]` bias.

    A class starts as the mean of its rows, and one without any as the mean of all. Spare logits get
    the rows that no class has taken.
    """
    if not any(rows):
        return
    left_over = [[row] for row in sorted(set(range(len(bias))).difference(*rows))]
    wanted = [*rows, *left_over, *[[]] * layer.units][: layer.units]
    chosen = [list(sources) or slice(None) for sources in wanted]
    layer.kernel.assign(np.stack([weight[group].mean(0) for group in chosen], axis=1))
    layer.bias.assign(np.array([bias[group].mean() for group in chosen]))


def fill_query_head(
    model: keras.Model, layer: keras.layers.Dense, weight: np.ndarray, bias: np.ndarray, rows: Rows
) -> None:
    """Fills a `QueryClassifier` from a published `[rows, C]` weight and `[rows]` bias.

    It keeps every row, so that each class has the probability that its rows had. Classes that share
    a row share its probability. One without a row keeps its random start.
    """
    no_object = model.num_classes
    uses = np.bincount([row for sources in rows for row in sources], minlength=len(bias))
    logits: list[tuple[int, int | None]] = []
    for label, sources in enumerate(rows):
        logits += [(label, row) for row in sources] or [(label, None)]
    logits += [(no_object, int(row)) for row in np.flatnonzero(uses == 0)]
    if not any(rows):  # Only what it learnt of "no object" is of use.
        logits = [*logits[:no_object], logits[-1]]
    if (missing := len(logits) - layer.units) > 0:
        spare = layer.units - no_object - 1 + missing
        raise UserError(
            "The class head is too small to hold the checkpoint's classes beside yours. "
            f"Add --set model.kwargs.spare_logits={spare}."
        )

    kernel, biases = layer.kernel.numpy(), np.full(layer.units, _SILENT)
    owners = np.full(layer.units, no_object)
    for place, (label, row) in enumerate(logits):
        owners[place], biases[place] = label, 0
        if row is not None:
            kernel[:, place], biases[place] = weight[row], bias[row] - np.log(max(uses[row], 1))
    layer.kernel.assign(kernel)
    layer.bias.assign(biases)
    model.classifier.owners.assign(owners)
