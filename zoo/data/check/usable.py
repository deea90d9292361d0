"""Runs the data check for a command: writes its report, logs its warnings, stops on its errors."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from zoo import files
from zoo.config.sections.data import DataConfig
from zoo.data import Dataset
from zoo.data.check import cached_check, check_dataset
from zoo.data.check.inventory import inventory
from zoo.data.sources.registered import is_registered
from zoo.errors import UserError, counted

_log = logging.getLogger(__name__)

_ERRORS_SHOWN = 10


def require_usable(
    dataset: Dataset, config: DataConfig, report_path: Path | None
) -> dict[str, Any]:
    """Checks the data, raises its errors, and returns the report's counts for each split."""
    _log.info("Data: %s", dataset.description)
    sizes = {"training": len(dataset.train), "validation": len(dataset.val)}
    counts = " and ".join(f"{size} {split}" for split, size in sizes.items() if size)
    images = "image" if sum(sizes.values()) == 1 else "images"
    classes = f", {counted(dataset.num_classes, 'class', 'classes')}" * bool(dataset.num_classes)
    by_model = sum(bool(record.labelled_by) for record in (*dataset.train, *dataset.val))
    taught = f"; {by_model} of the images are model-labelled" * bool(by_model)
    _log.info("      %s %s%s%s", counts, images, classes, taught)

    if is_registered(config):  # Its labels may change without any file doing so.
        report = check_dataset(dataset)
    else:
        report = cached_check(dataset, config.model_dump_json())
    if dataset.train and dataset.val and dataset.roots:  # Else the other split would seem unused.
        report["files"], problems = inventory(dataset, config.dir)
        report["problems"] += map(dataclasses.asdict, problems)
    if report_path is not None:
        files.write_json(report_path, report)
    errors = []
    for problem in report["problems"]:
        if problem["severity"] == "error":
            errors.append(problem["message"])
        else:
            _log.warning("%s", problem["message"])
    if len(errors) == 1:
        raise UserError(errors[0])
    if errors:
        where = f", all listed in {report_path}" if report_path else ""
        raise UserError(
            "\n  ".join([f"The data has {len(errors)} problems{where}:", *errors[:_ERRORS_SHOWN]])
        )
    return report["splits"]
