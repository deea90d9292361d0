"""What `import zoo` offers. It is imported on first use, as it brings TensorFlow with it."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from zoo import tasks
from zoo.config import flags
from zoo.errors import UserError
from zoo.runs import TrainedModel, load
from zoo.serving.results.base import Result

__all__ = ["Result", "TrainedModel", "load", "train"]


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
        config: "auto", "realtime", another preset's name or a YAML file.
        settings: What `--set` would take, such as `{"optimizer.ema": 0.99}`.
        trust_code: Lets the file `config` import its `model.imports`.
        keywords: The flags, as `model_name="MaskRCNN"`, `epochs=5` or `model_dir="runs/mine"`.
    """
    from zoo.training.scripts import run_script  # `load` must not import training.

    arguments = flags.of_keywords(
        {"data_dir": data_dir, "trust_code": trust_code, **keywords}, settings
    )
    chosen = None if config is None else os.fspath(config)
    if keywords.get("mode") not in (None, "train", "train_and_eval"):
        raise UserError("zoo.train only trains. The model that zoo.load returns does the rest.")
    resolved = run_script(tasks.find(task), dataclasses.replace(arguments, config=chosen))
    # A run that had finished already still has its own imports, which these may not be.
    return load(resolved.output.model_dir, settings={"model.imports": resolved.model.imports})
