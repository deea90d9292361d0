"""The set-up that `eval` and `continuous_eval` share."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from zoo import remote, tasks
from zoo.config import RecipeConfig
from zoo.data import Dataset
from zoo.data.check.usable import require_usable
from zoo.errors import UserError, first_few
from zoo.evaluation import Evaluator, Scorer
from zoo.hub.catalogue import PRETRAINED
from zoo.hub.class_matching import log_matches, match_classes
from zoo.hub.class_names import NamedClass
from zoo.runs import failures
from zoo.runs.devices import Devices, for_inference
from zoo.runs.directory import RunDirectory

_log = logging.getLogger(__name__)

MakeEvaluator = Callable[[Any], Evaluator]


@contextlib.contextmanager
def scoring_session(
    config: RecipeConfig, folder: Path | None = None
) -> Iterator[tuple[Devices, RunDirectory]]:
    """The scores go to `folder`, by default the run's."""
    devices = for_inference(config.devices)
    directory = RunDirectory(folder or config.output.model_dir)
    # In a bucket, two machines cannot append to one file.
    name = "evaluation.log" if remote.url_of(directory.path) else "run.log"
    log_file = directory.logging(name) if devices.cluster.is_chief else contextlib.nullcontext()
    with log_file, failures.explained(devices.cluster.size):
        _log.info("Devices: %s", devices.description)
        yield devices, directory


def scorer_for(
    model: Any, make_evaluator: MakeEvaluator, config: RecipeConfig, devices: Devices
) -> Scorer:
    """Opens and checks the validation split that `config` names."""
    task = tasks.of(config)
    dataset = task.open_dataset(config, train=False, model=model)
    if config.evaluation.class_map is not None and dataset.class_names:
        model = task.relabel(model, dataset, _labels_in(dataset, model, config))
    task.prepare_scoring(model, dataset)
    devices.cluster.from_chief(lambda: require_usable(dataset, config, report_path=None))
    return Scorer(
        make_evaluator(model), dataset.val[: config.evaluation.max_images], devices.strategy
    )


def _labels_in(dataset: Dataset, model: Any, config: RecipeConfig) -> list[int]:
    """For each of the model's classes, the data's class of that name, or -1."""
    record, setting = PRETRAINED.get(str(config.checkpoint)), "evaluation.class_map"
    named = record.classes() if record else [NamedClass(each, 0) for each in model.class_names]
    known = [each._replace(row=label) for label, each in enumerate(named)]
    names = dataset.class_names
    matches = match_classes(names, known, config.evaluation.class_map or {}, setting)
    if not any(matches):
        raise UserError(
            f"The model knows none of the data's classes: {first_few(names, 20)}. Its own are "
            f"{first_few(model.class_names, 100)}. Pair them with --set '{setting}={{YOURS: "
            "THE_MODELS}', or train a model with --config=auto."
        )
    log_matches(names, matches, setting, "Those count as missed.")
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
