"""Gives each class of a new model what the same class had in the model that it starts from."""

import contextlib
import logging
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from zoo import models
from zoo.data.objects import BACKGROUND_NAMES
from zoo.engine.names import named_variables
from zoo.errors import UserError, first_few
from zoo.hub.class_matching import ClassMap, log_matches, match_classes
from zoo.hub.class_names import NamedClass
from zoo.hub.converters.class_heads import Rows, fill_class_axis, refill_query_head
from zoo.models.heads.query_heads import QueryClassifier
from zoo.models.pretrained import NEW_CLASSES
from zoo.runs.checkpoints import Checkpoint
from zoo.runs.directory import RunDirectory
from zoo.runs.model_files import read_description

_log = logging.getLogger(__name__)

CLASS_MAP = "initial.class_map"
_QUERY_HEAD = ("classifier/logits/kernel", "classifier/logits/bias", "classifier/owners")


def load_class_weights(
    model: models.Model, stored: Mapping[str, np.ndarray], path: Path, class_map: ClassMap
) -> dict[str, bool]:
    """Loads by class name those `stored` weights of `path` that cannot be copied as they are.

    Returns their names, each with whether it could be loaded.
    """
    patterns = model.class_axes() if getattr(model, "class_names", None) else ()
    variables = named_variables(model)
    names = [name for name in stored if any(re.search(pattern, name) for pattern in patterns)]
    if not names:
        if class_map:
            _log.warning("Not used: %s. No class layer is loaded.", CLASS_MAP)
        return {}
    known = _stored_class_names(path)
    rows = _stored_rows(model.class_names, known, class_map, path)
    is_same_shape = all(stored[name].shape == tuple(variables[name].shape) for name in names)
    if rows is None or (is_same_shape and rows == [[row] for row in range(len(known))]):
        return {}
    filled = _fill(model, names, stored, len(known), rows)
    return {name: name in filled for name in names}


def _stored_class_names(path: Path) -> list[str]:
    """Returns the classes of a model file. A `.weights.h5` file has those of its run, or none."""
    if path.suffix == ".npz":
        return Checkpoint.read(path).class_names
    if path.suffix != ".h5":
        return list(read_description(path)[1].get("class_names") or ())
    with contextlib.suppress(UserError):
        if (path.parent / "config.yaml").is_file():
            return _stored_class_names(RunDirectory(path.parent).model_file())
    return []


def _stored_rows(
    names: Sequence[str], stored_names: Sequence[str], class_map: ClassMap, path: Path
) -> Rows | None:
    """Returns the stored classes that each class continues, or None if they have no names."""
    if not stored_names:
        if class_map:
            raise UserError(f"{path} has no class names for {CLASS_MAP}. Use a .keras file.")
        _log.warning("%s has no class names, so classes keep their weights by position.", path)
        return None
    known = [NamedClass(name, row) for row, name in enumerate(stored_names)]
    matches = match_classes(names, known, class_map, CLASS_MAP)
    rows = [[named.row for named in classes] for classes in matches]
    by_position = [[named.row] for named in known]
    if rows == by_position:
        return rows
    shares_background = rows[0] == [0] and names[0].lower() in BACKGROUND_NAMES
    if len(names) == len(known) and not class_map and not any(rows[shares_background:]):
        pairs = (f"{new} = {old}" for new, old in zip(names, stored_names, strict=True))
        _log.warning(
            "The classes in %s have other names, so classes keep their weights by position: %s. "
            "To match them otherwise, --set '%s={YOUR_CLASS: MODEL_CLASS}'.",
            path,
            first_few(pairs, 30),
            CLASS_MAP,
        )
        return by_position
    log_matches(names, matches, CLASS_MAP, NEW_CLASSES)
    return rows


def _fill(
    model: models.Model,
    names: Collection[str],
    stored: Mapping[str, np.ndarray],
    stored_count: int,
    rows: Rows,
) -> set[str]:
    """Fills the weights `names` class by class. Returns those that the `stored` ones fit."""
    if not any(rows):
        return set()
    if isinstance(getattr(model, "classifier", None), QueryClassifier):
        if not all(name in names for name in _QUERY_HEAD):
            return set()
        kernel, bias, owners = (stored[name] for name in _QUERY_HEAD)
        if len(kernel) != model.classifier.logits.kernel.shape[0]:
            return set()
        refill_query_head(model, kernel, bias, owners, rows)
        return set(_QUERY_HEAD)
    variables = named_variables(model)
    return {
        name
        for pattern, layout in model.class_axes().items()
        for name in names
        if re.search(pattern, name)
        and fill_class_axis(variables[name], layout, stored[name], stored_count, rows)
    }
