"""`zoo audit`: lists the images whose labels are likeliest to be wrong. It changes no label."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo import files, remote
from zoo.config.labelling import AuditConfig
from zoo.data import Dataset, Record
from zoo.data.check.usable import require_usable
from zoo.errors import UserError, counted
from zoo.evaluation.auditors.base import Auditor, Prediction, Suspicion
from zoo.files import as_csv
from zoo.labelling.model import LabellingModel
from zoo.outputs import output_folder
from zoo.reporting.embedding import to_data_url
from zoo.reporting.page import render

_log = logging.getLogger(__name__)

_TABLE, _PAGE = Path("audit.csv"), Path("audit.html")
_SHOWN, _REASONS = 100, 3
_LIKELY = 0.5
_CLASS_MAP = "evaluation.class_map"
_NOTHING = Suspicion(0.0, "The model agrees with the labels.")

CrossValidate = Callable[[Dataset, Sequence[Record]], list[Prediction]]
"""Returns a held-out prediction for each of some records of the data's training split."""


class _Row(NamedTuple):
    """One image, with its `suspicions` from the likeliest down."""

    record: Record
    file: str
    split: str
    prediction: Prediction
    suspicions: list[Suspicion]

    @property
    def score(self) -> float:
        return self.suspicions[0].score


def audit(config: AuditConfig, model: LabellingModel, cross_validate: CrossValidate) -> None:
    """Writes `audit.csv` and `audit.html`."""
    by_name = model.config.with_settings({"evaluation.class_map": {}})  # The data's own classes.
    dataset = model.task.open_dataset(by_name, model=model.model)
    for root in dataset.roots:
        if config.output_dir.resolve().is_relative_to(root.resolve()):
            raise UserError(f"--output_dir lies in {root}. Choose a folder outside the data.")
    require_usable(dataset, model.config.data, report_path=None)
    auditor, names = model.task.auditor(dataset), model.config.data
    splits = dict.fromkeys(dataset.val, names.val_split)
    splits |= dict.fromkeys(dataset.train, names.train_split)

    with output_folder(config.output_dir) as folder:
        folder.require_replaceable([_TABLE, _PAGE])
        rows, methods = list[_Row](), []
        for records, predictions, method in _held_out(model, dataset, cross_validate):
            methods.append(method)
            found = auditor.suspicions(records, predictions)
            for record, prediction, own in zip(records, predictions, found, strict=True):
                file = _file(record, dataset)
                rows.append(_Row(record, file, splits[record], prediction, _likeliest(own)))
        rows.sort(key=lambda row: (-row.score, row.file))
        with folder.draft() as draft:
            files.write_text(draft / _TABLE, _table(rows))
            files.write_text(draft / _PAGE, _page(rows, auditor, " ".join(methods)))
            folder.add(draft)
    likely = sum(row.score > _LIKELY for row in rows)
    _log.info("%d of %s score over %g.", likely, counted(len(rows), "image"), _LIKELY)
    _log.info("Check them from the top, in %s. No label was changed.", config.output_dir / _PAGE)


def _held_out(
    model: LabellingModel, dataset: Dataset, cross_validate: CrossValidate
) -> list[tuple[list[Record], list[Prediction], str]]:
    """Has the model judge the images that are new to it, and folds the others.

    Returns:
        For each of the two: its records, their predictions, and a sentence on the method.
    """
    records = list(dict.fromkeys([*dataset.train, *dataset.val]))
    is_seen, why = model.has_trained_on(records), "has learnt their labels, wrong ones too"
    labels: list[int] = []
    if is_seen is None:
        is_seen, why = np.ones(len(records), bool), "has no record of the images that it learnt"
    try:
        model.labeller.check(dataset, {"instance_masks": False})
        labels = model.labels_in(dataset, model.config.evaluation.class_map or {}, _CLASS_MAP)
    except UserError:
        if model.config.evaluation.class_map:
            raise
        is_seen, why = np.ones(len(records), bool), "does not know all their classes"

    parts = []
    if new := list(itertools.compress(records, ~is_seen)):
        method = (
            f"{counted(len(new), 'image is', 'images are')} judged by the model {model.name!r}."
        )
        _log.info("%s", method)
        parts.append((new, model.predict(new, labels, dataset), method))
    if seen := list(itertools.compress(records, is_seen)):
        method = (
            f"{counted(len(seen), 'image is', 'images are')} judged by heads on DINOv2 that were "
            f"trained without them, since {model.name!r} {why}."
        )
        _log.info("%s", method)
        pool = list(dict.fromkeys([*dataset.train, *seen]))
        predictions = cross_validate(dataclasses.replace(dataset, train=pool, val=[]), seen)
        parts.append((seen, predictions, method))
    return parts


def _likeliest(suspicions: list[Suspicion]) -> list[Suspicion]:
    """Keeps the likeliest, and a few more if they are likely too."""
    first, *others = sorted(suspicions, key=lambda each: -each.score) or [_NOTHING]
    return [first, *(each for each in others if each.score > _LIKELY)][:_REASONS]


def _file(record: Record, dataset: Dataset) -> str:
    """Names an image by its path within the data set."""
    if (path := record.image_file) is None:
        return str(record.image)
    root = next((root for root in dataset.roots if path.is_relative_to(root)), None)
    return path.relative_to(root).as_posix() if root else remote.url_of(path) or str(path)


def _table(rows: Sequence[_Row]) -> str:
    cells = (
        [row.file, row.split, round(row.score, 4), " ".join(e.reason for e in row.suspicions)]
        for row in rows
    )
    return as_csv([["file", "split", "score", "reason"], *cells])


def _page(rows: Sequence[_Row], auditor: Auditor, method: str) -> str:
    figures = [
        (row, to_data_url(auditor.draw(row.record, row.prediction(), row.suspicions)))
        for row in rows[:_SHOWN]
        if row.score
    ]
    values = {"title": "Labels to check", "data": auditor.dataset.description, "method": method}
    return render("audit.html", values | {"figures": figures, "total": len(rows)})
