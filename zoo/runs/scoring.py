"""The set-up that `eval` and `continuous_eval` share."""

import contextlib
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from zoo import files, remote
from zoo.config import InferenceConfig
from zoo.data import Dataset
from zoo.data.check import hashes
from zoo.data.check.usable import require_usable
from zoo.errors import UserError, first_few
from zoo.evaluation import Evaluator, Scorer
from zoo.evaluation.protocol import FixedThresholds
from zoo.hub.catalogue import PRETRAINED
from zoo.hub.class_matching import ClassMap, log_matches, match_classes
from zoo.hub.class_names import NamedClass
from zoo.runs import failures
from zoo.runs.devices import Devices, for_inference
from zoo.runs.directory import RunDirectory
from zoo.runs.provenance import changed_settings, is_other_data
from zoo.tasks import Task

_log = logging.getLogger(__name__)

MakeEvaluator = Callable[[Any, Any], Evaluator]
"""Takes the config and the model."""


@contextlib.contextmanager
def scoring_session(
    config: InferenceConfig, folder: Path
) -> Iterator[tuple[Devices, RunDirectory]]:
    """Sets up the devices, and a log in the `folder` that the scores go to."""
    devices = for_inference(config.devices)
    directory = RunDirectory(folder)
    # In a bucket, two machines cannot append to one file.
    name = "evaluation.log" if remote.url_of(directory.path) else "run.log"
    log_file = directory.logging(name) if devices.cluster.is_chief else contextlib.nullcontext()
    with log_file, failures.explained(devices.cluster.size):
        _log.info("Devices: %s", devices.description)
        files.remove_unfinished(folder)
        yield devices, directory


def scorer_for(
    task: Task,
    model: keras.Model,
    make_evaluator: MakeEvaluator,
    config: InferenceConfig,
    devices: Devices,
    thresholds: FixedThresholds | None = None,
) -> tuple[Scorer, str]:
    """Opens and checks the validation split that `config` names. Returns its scorer and hash.

    Args:
        thresholds: Those to count hits and mistakes at. By default the evaluator chooses them.
    """
    labels = None
    if (dataset := _in_the_models_classes(task, model, config)) is None:
        by_name = config.evaluation.model_copy(
            update={"class_map": config.evaluation.class_map or {}}
        )
        config = config.model_copy(update={"evaluation": by_name})
        dataset = task.open_dataset(config, train=False, model=model)
        if dataset.class_names:
            class_map, fate = by_name.class_map or {}, "Those count as missed."
            setting = "evaluation.class_map"
            labels = match_to_data(dataset.class_names, model, config, class_map, setting, fate)
            model = task.relabel(model, dataset, labels)
    task.prepare_scoring(model, dataset)
    fingerprint = devices.cluster.from_chief(lambda: _check(dataset, config))
    records = dataset.val[: config.evaluation.max_images]
    evaluator = make_evaluator(config, model)
    if thresholds is not None:
        evaluator.fixed_thresholds = thresholds._replace(labels=labels)
    return Scorer(evaluator, records, devices.strategy), fingerprint


def validation_data(task: Task, model: keras.Model, config: InferenceConfig) -> Dataset:
    """Opens and checks a validation split that has the model's own classes."""
    if (dataset := _in_the_models_classes(task, model, config)) is None:
        raise UserError(
            f"{config.data.dir or config.data.dataset} has other classes than the model."
        )
    require_usable(dataset, config.data, report_path=None)
    return dataset


def _check(dataset: Dataset, config: InferenceConfig) -> str:
    """Checks the validation split, also against the run's training images. Returns its hash."""
    require_usable(dataset, config.data, report_path=None)
    val = hashes.cached_hashes(dataset, config.data)["val"]
    stored = RunDirectory(config.run_dir).data_hashes() if config.run_dir else {}
    if "train" in stored and not dataset.allows_overlap:
        is_seen = np.isin(val[:, 0], stored["train"][:, 0])
        if seen := [record.name for record in itertools.compress(dataset.val, is_seen)]:
            _log.warning(
                "The run was trained on %d of these %d images (%s), so the scores are too high.",
                *(len(seen), len(val), first_few(seen, 3)),
            )
    return hashes.fingerprint(val)


def _in_the_models_classes(
    task: Task, model: keras.Model, config: InferenceConfig
) -> Dataset | None:
    """Opens the data with the model's own classes. Returns None if they must be matched by name."""
    if config.evaluation.class_map is not None or _published_classes(config):
        return None
    if config.run_dir and not is_other_data(changed_settings(config)):
        return task.open_dataset(config, train=False, model=model)
    with contextlib.suppress(UserError):
        dataset = task.open_dataset(config, train=False, model=model)
        is_same = list(dataset.class_names) == list(model.class_names)
        if is_same and not any(record.errors for record in dataset.val):
            return dataset
    return None


def _published_classes(config: InferenceConfig) -> list[NamedClass]:
    record = PRETRAINED.get(str(config.checkpoint))
    return record.classes() if record else []


def match_to_data(
    names: Sequence[str],
    model: keras.Model,
    config: InferenceConfig,
    class_map: ClassMap,
    setting: str,
    fate: str | None = None,
) -> list[int]:
    """Returns the place among the data's class `names` of each of the model's classes, or -1.

    Args:
        setting: The name of the setting that `class_map` comes from.
        fate: A sentence on what becomes of the names without a match. With it, matches are logged.
    """
    if list(names) == list(model.class_names) and not (class_map or fate):
        return list(range(len(names)))
    named = _published_classes(config) or [NamedClass(each, 0) for each in model.class_names]
    known = [each._replace(row=label) for label, each in enumerate(named)]
    matches = match_classes(names, known, class_map, setting)
    if not any(matches):
        raise UserError(
            f"The model knows none of the data's classes: {first_few(names, 20)}. Its own are "
            f"{first_few(model.class_names, 100)}. Pair them with --set '{setting}={{YOURS: "
            "THE_MODELS}'. If their ids agree already, give the model's as --class_names."
        )
    if fate:
        log_matches(names, matches, setting, fate)
    labels = [-1] * len(known)
    for label, found in enumerate(matches):
        for each in found:
            if labels[each.row] >= 0:
                raise UserError(
                    f"{setting} gives {each.name!r} to both {names[labels[each.row]]!r} and "
                    f"{names[label]!r}, which the model cannot tell apart. Keep one."
                )
            labels[each.row] = label
    return labels
