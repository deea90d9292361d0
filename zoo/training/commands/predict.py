"""`--mode=predict`: writes a run's answers for `--input`."""

import logging
from collections.abc import Callable
from typing import Any

from zoo import tasks
from zoo.config import RecipeConfig
from zoo.errors import UserError
from zoo.training.commands.loading import load_model
from zoo.training.setup.devices import for_inference

_log = logging.getLogger(__name__)

MakePredictor = Callable[[Any], Any]
TAKES_NO_INPUT = "This model samples from noise, and takes no --input. Leave it out."


def create_predictor(config: RecipeConfig, model: Any) -> Any:
    return tasks.of(config).predictor(config, model)


def predict(config: RecipeConfig, make_predictor: MakePredictor) -> None:
    devices = for_inference(config.devices, strategy="one_device")
    _log.info("Devices: %s", devices.description)
    with devices.scope():
        model = load_model(config)
    output_dir = config.output_dir or config.output.model_dir / "predictions"
    task, predictor = tasks.of(config), make_predictor(model)
    if task.takes_images(predictor) and config.input is None:
        raise UserError("Prediction needs --input, an image or a folder of images.")
    if not task.takes_images(predictor) and config.input is not None:
        raise UserError(TAKES_NO_INPUT)
    count = task.write_predictions(predictor, config.input, output_dir)
    _log.info("Predicted %d images into %s", count, output_dir)
