"""The set-up that `eval` and `continuous_eval` share."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

from zoo.config import RecipeConfig
from zoo.errors import UserError
from zoo.evaluation import Evaluator, Scorer
from zoo.training import failures
from zoo.training.data_check import open_data, require_usable
from zoo.training.devices import Devices, for_inference
from zoo.training.run_directory import RunDirectory

_log = logging.getLogger(__name__)

MakeEvaluator = Callable[[Any], Evaluator]


@contextlib.contextmanager
def scoring_session(config: RecipeConfig) -> Iterator[tuple[Devices, RunDirectory]]:
    devices, directory = for_inference(config.devices), RunDirectory(config.output.model_dir)
    log_file = directory.logging() if devices.cluster.is_chief else contextlib.nullcontext()
    with log_file, failures.explained(devices.cluster.size):
        _log.info("Devices: %s", devices.description)
        yield devices, directory


def scorer_for(
    model: Any, make_evaluator: MakeEvaluator, config: RecipeConfig, devices: Devices
) -> Scorer:
    """Opens and checks the validation split that `config` names."""
    categories = dict(zip(model.class_names, getattr(model, "category_ids", ()), strict=False))
    dataset = open_data(config, train=False, categories=categories)
    if list(dataset.class_names) != list(model.class_names):
        raise UserError(
            f"The model has the classes {list(model.class_names)}, and the data has "
            f"{list(dataset.class_names)}. If their ids agree, give the model's as --class_names."
        )
    if dataset.things is not None:
        ours, theirs = (
            (list(model.things), model.ignore_label),
            (list(dataset.things), dataset.ignore_label),
        )
        if ours != theirs:
            raise UserError(
                f"The model's things and ignored label are {ours}, and the data's are {theirs}. "
                "Check data.things and data.ignore_label."
            )
    devices.cluster.from_chief(lambda: require_usable(dataset, config, report_path=None))
    model.infer_at(config.data.image_size)
    if dataset.category_ids is not None:
        model.category_ids = list(dataset.category_ids)
    return Scorer(
        make_evaluator(model), dataset.val[: config.evaluation.max_images], devices.strategy
    )
