"""What `import zoo` offers. It is imported on first use, as it brings TensorFlow with it."""

import dataclasses
import importlib
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from zoo import console, models, remote, tasks
from zoo.config import flags
from zoo.config.command_line import check_paths
from zoo.errors import UserError
from zoo.hub.catalogue import PRETRAINED
from zoo.runs import TrainedModel, model_files
from zoo.runs.locating import config_for, is_prompted
from zoo.serving.inputs import AnyImage, as_input
from zoo.serving.predictors.prompts import PromptPredictor
from zoo.serving.results.base import Result
from zoo.serving.results.prompts import PromptResult

__all__ = ["PromptedModel", "Result", "TrainedModel", "load", "train"]


class PromptedModel:
    """SAM, as `zoo.load` returns it. `model` is the Keras model."""

    def __init__(self, model: models.SAM) -> None:
        self.model = model
        self._predictor = PromptPredictor(model)

    def predict(
        self,
        image: AnyImage,
        boxes: Any = None,
        points: Any = None,
        point_labels: Any = None,
        multimask: bool = False,
    ) -> Result:
        """Outlines P objects. A further call on the same image is quick, as it is encoded once.

        Args:
            boxes: `[4]` or `[P, 4]` as left, top, right, bottom, in pixels.
            points: x and y: `[2]` or `[K, 2]` for one object, or `[P, K, 2]`.
            point_labels: For each point: 1 on the object (the default), 0 off it, -1 to skip it.
            multimask: Gives three readings of each prompt, on a further axis after P.

        Returns:
            "masks", boolean `[P, H, W]`, and "scores", `[P]`: the IoU that SAM expects of each.
        """
        given = as_input(image)
        found = list(self._predictor.outline(given.image, boxes, points, point_labels, multimask))
        shape, size = (len(found), 3) if multimask else (len(found),), given.image.shape[:2]
        answer = {
            "masks": np.array([mask for mask, _ in found], bool).reshape(*shape, *size),
            "scores": np.array([score for _, score in found], np.float32).reshape(shape),
        }
        return PromptResult(answer, given)


def load(
    model: str | os.PathLike[str],
    checkpoint: str | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    threshold: float | None = None,
    trust_code: bool = False,
) -> Any:
    """Opens a pretrained model by name, a run or a `.keras` file, as a `TrainedModel`.

    >>> zoo.load("resnet18_imagenet").predict(photos[0])["probabilities"].shape
    (1000,)

    Args:
        checkpoint: For a run, as `--checkpoint`. By default the best model.
        settings: As `--set`: `{"inference.iou_threshold": 0.7}`.
        threshold: The score that an object must pass. By default those of the best F1.
        trust_code: Allows a run to import its `model.imports`.
    """
    keywords = {"checkpoint": checkpoint, "threshold": threshold, "trust_code": trust_code}
    return open_model(os.fspath(model), flags.of_keywords(keywords, settings))


def open_model(name: str, arguments: flags.Arguments) -> TrainedModel | PromptedModel:
    if not is_prompted(name):
        predicting = dataclasses.replace(arguments, flags={"mode": "predict"} | arguments.flags)
        return TrainedModel(config_for(name, predicting))
    if arguments.flags or arguments.sets or arguments.config:
        raise UserError("SAM has no checkpoints, threshold or settings. Leave those out.")
    if name in PRETRAINED:
        return PromptedModel(models.from_pretrained(name))
    return PromptedModel(model_files.load_model(remote.local(name)))


def train(
    task: str,
    data_dir: str | os.PathLike[str] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    trust_code: bool = False,
    **keywords: Any,
) -> TrainedModel:
    """Does what `zoo <task>` does, resuming included, and returns the best model.

    >>> model = zoo.train("classification", epochs=1, steps_per_epoch=1)  # doctest: +ELLIPSIS
    Devices: ...
    >>> len(model.predict(photos[0]).names)
    4

    Args:
        config: "auto", a preset's name or a YAML file.
        settings: As `--set`: `{"optimizer.ema": 0.99}`.
        trust_code: Allows a run's `config.yaml` to import its `model.imports`.
        keywords: The flags, as `model_name="MaskRCNN"`, `epochs=5` or `model_dir="runs/mine"`.
    """
    if (name := vars(type(tasks.find(task))).get("script")) is None:  # Its base's is another's.
        raise UserError(f"The task {task} names no recipe. Give it that module's name as `script`.")
    script = importlib.import_module(name)
    arguments = flags.of_keywords({"data_dir": data_dir, **keywords}, settings)
    chosen = None if config is None else os.fspath(config)
    if keywords.get("mode") not in (None, "train", "train_and_eval"):
        raise UserError("zoo.train only trains. The model that zoo.load returns does the rest.")
    resolved = script.command_line.resolve(
        dataclasses.replace(arguments, config=chosen, trust_code=trust_code)
    )
    check_paths(resolved)
    with console.showing_log(resolved.logging.level):
        script.train(resolved)
    # A run that had finished already still has its own imports, which these may not be.
    return load(resolved.output.model_dir, settings={"model.imports": resolved.model.imports})
