"""Fills a model's class head from another model's, whose classes may differ."""

import itertools
from collections.abc import Sequence

import keras
import numpy as np

from zoo.engine.class_axis import ClassAxis
from zoo.errors import UserError

Rows = Sequence[Sequence[int]]
"""For each of a model's classes, the rows of the other head that it stands for."""

_SILENT = -1e4  # A bias at which a logit plays no part, and learns nothing.


def fill_class_axis(
    variable: keras.Variable, layout: ClassAxis, stored: np.ndarray, stored_count: int, rows: Rows
) -> bool:
    """Fills a weight from a `stored` one of `stored_count` classes. Returns whether that fits.

    A class starts as the mean of its rows, and one without any keeps its random start. Entries of
    no class, such as the background's, are copied in order.
    """
    if stored.ndim != variable.ndim:
        return False
    own = layout.entries(tuple(variable.shape), len(rows))
    theirs = layout.entries(stored.shape, stored_count)
    values, source = (np.moveaxis(a, layout.axis, 0) for a in (variable.numpy(), stored))
    if own is None or theirs is None or values.shape[1:] != source.shape[1:]:
        return False
    values = values.copy()
    for entries, sources in zip(own, rows, strict=True):
        if sources:
            values[entries] = source[theirs[list(sources)]].mean(0)
    others = min(len(values) - own.size, len(source) - theirs.size)
    values[own.size :][:others] = source[theirs.size :][:others]
    variable.assign(np.moveaxis(values, 0, layout.axis))
    return True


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
    chosen = [sources or range(len(bias)) for sources in wanted]
    fill_class_axis(layer.kernel, ClassAxis(), weight.T, len(bias), chosen)
    fill_class_axis(layer.bias, ClassAxis(), bias, len(bias), chosen)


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


def refill_query_head(
    model: keras.Model, kernel: np.ndarray, bias: np.ndarray, owners: np.ndarray, rows: Rows
) -> None:
    """Fills a `QueryClassifier` from another's `[C, logits]` kernel, and its bias and owners.

    As far as there is room, the logits of classes that are gone pass to "no object".
    """
    layer, owners = model.classifier.logits, owners.round().astype(int)
    is_live = bias > _SILENT / 2
    by_class = [np.flatnonzero(np.isin(owners, sources)).tolist() for sources in rows]
    no_object = int(np.flatnonzero(is_live & (owners == owners.max()))[-1])
    uses = np.bincount([logit for logits in by_class for logit in logits], minlength=len(bias))
    needed = {logits[0] for logits in by_class if logits}
    live = set(np.flatnonzero(is_live).tolist())
    optional = sorted(live - needed - {no_object}, key=lambda logit: -uses[logit])
    room = layer.units - 1 - sum(not logits for logits in by_class) - uses[list(needed)].sum()
    fits = np.cumsum(np.maximum(uses[optional], 1)) <= room
    kept = [*sorted(needed.union(itertools.compress(optional, fits))), no_object]
    places = {logit: place for place, logit in enumerate(kept)}
    kept_rows = [[places[logit] for logit in logits if logit in places] for logits in by_class]
    fill_query_head(model, layer, kernel.T[kept], bias[kept], kept_rows)
