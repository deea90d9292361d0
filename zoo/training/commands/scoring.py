"""The set-up that `eval` and `continuous_eval` share."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

from zoo import tasks
from zoo.config import RecipeConfig
from zoo.evaluation import Evaluator, Scorer
from zoo.training import failures
from zoo.training.directory.run_directory import RunDirectory
from zoo.training.setup.data_check import require_usable
from zoo.training.setup.devices import Devices, for_inference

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
    task = tasks.of(config)
    dataset = task.open_dataset(config, train=False, model=model)
    task.prepare_scoring(model, dataset)
    devices.cluster.from_chief(lambda: require_usable(dataset, config, report_path=None))
    return Scorer(
        make_evaluator(model), dataset.val[: config.evaluation.max_images], devices.strategy
    )
