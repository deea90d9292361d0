"""Finds the weights that a config names, in a run, a file or the catalogue, and loads them."""

import dataclasses
import logging
from pathlib import Path
from typing import Self

import keras

from zoo import models
from zoo.config import InferenceConfig
from zoo.config.dotted import flatten
from zoo.config.folders import short_name
from zoo.engine.stored import StoredModel
from zoo.errors import UserError
from zoo.hub.catalogue import PRETRAINED, Pretrained, reads_words
from zoo.runs import model_files
from zoo.runs.directory import RunDirectory
from zoo.tasks import Task

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ModelSource:
    """Where a model comes from: the file `path`, which may be in a `run`, or `pretrained`."""

    run: RunDirectory | None
    path: Path | None
    pretrained: Pretrained | None

    @classmethod
    def of(cls, config: InferenceConfig) -> Self:
        """Finds what `config.checkpoint` names. In a run, the default is the best model."""
        run = RunDirectory(config.run_dir) if config.run_dir else None
        if pretrained := PRETRAINED.get(str(config.checkpoint)):
            return cls(run, None, pretrained)
        path = run.model_file(config.checkpoint) if run else Path(str(config.checkpoint))
        return cls(run, path, None)

    @property
    def name(self) -> str:
        """The pretrained name, the name of a file in the run, or the path of any other file."""
        if self.path is None:
            return self.pretrained.name if self.pretrained else ""
        is_in_run = self.run is not None and self.path.is_relative_to(self.run.path)
        return self.path.name if is_in_run else str(self.path)


def default_output_root(config: InferenceConfig) -> Path:
    """Returns the folder that predictions and exports go below: the run, or one in `runs/`."""
    if config.run_dir:
        return config.run_dir
    folder = Path("runs", short_name(str(config.checkpoint))).absolute()
    while (folder / "config.yaml").exists():  # A run happens to have this name.
        folder = folder.with_name(f"{folder.name}-outputs")
    return folder


def load_model(task: Task, config: InferenceConfig) -> keras.Model:
    """Loads the Keras model that the config names, set up as the config says."""
    source = ModelSource.of(config)
    _log.info("Model: %s", source.path or source.name)
    if reads_words(config.checkpoint):
        names, prompt = config.data.class_names, flatten(config.model_dump())["inference.prompt"]
        if not names and config.data.has_source:
            names = list(task.open_dataset(config, train=False).class_names)
        model = models.from_pretrained(source.name, class_names=names, prompt=prompt)
    elif source.path is None:
        model = models.from_pretrained(source.name)
    elif source.run and source.path.suffix == ".h5":
        model = model_files.load_model(source.run.model_file())
        model_files.load_weights(model, source.path)
        task.calibrate(model, None)  # The stored thresholds were for other weights.
    else:
        model = model_files.load_model(source.path)
    if not isinstance(model, task.model):
        raise UserError(
            f"{source.name} holds a {type(model).__name__}, which is not a {task.name} model. "
            "Check --checkpoint."
        )
    return configured(task, model, config)


def configured(task: Task, model: keras.Model, config: InferenceConfig) -> keras.Model:
    """Gives the model the image size and the other settings of a command, and returns it."""
    if "image_size" in config.data.model_fields_set:  # A model made in Python may have none.
        if not hasattr(model, "infer_at"):
            raise UserError(f"A {type(model).__name__} has one size. Leave --image_size out.")
        model.infer_at(config.data.image_size)
    store_settings(task, model, config)
    return model


def store_settings(task: Task, model: keras.Model, config: InferenceConfig) -> None:
    """Gives the model all that changes a prediction, so that its file is enough without its run."""
    task.configure(model, config)
    if isinstance(model, StoredModel):
        model.set_prediction_settings(config.prediction_settings())
