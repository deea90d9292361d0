"""One process's part in a training run: its devices, its directory and where it resumes."""

import contextlib
import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, Self

import keras
import tensorflow as tf

from zoo import data, files, models
from zoo.config import RecipeConfig
from zoo.config.recipes import BackboneRecipeConfig
from zoo.config.resolving import Config
from zoo.config.sections import BackboneModelConfig
from zoo.engine import keras_hooks
from zoo.engine.runner import check_xla
from zoo.errors import UserError
from zoo.models.registry import find
from zoo.training import failures
from zoo.training.checkpoints import Checkpoint, Position
from zoo.training.data_check import open_data, require_usable
from zoo.training.devices import Devices
from zoo.training.feature_cache import FeatureCache
from zoo.training.imports import import_modules
from zoo.training.initial_weights import load_initial_weights
from zoo.training.optimizers import find_optimizer
from zoo.training.preview import preview
from zoo.training.resuming import changed_settings, with_original_start
from zoo.training.run_directory import RunDirectory
from zoo.training.signals import Signals
from zoo.training.summaries import Summaries

_log = logging.getLogger(__name__)

_RATE_SETTINGS = (
    "optimizer.learning_rate",
    "optimizer.reference_batch_size",
    "schedule.",
    "discriminator.",
)

MakeBatches = Callable[[data.Dataset, Any, Any, int, tf.distribute.InputContext], tf.data.Dataset]
"""Takes the data set, the model, the config, the first step and a worker's context."""


class Run(Generic[Config]):
    """A context that holds `--model_dir`. Call `open_dataset`, `restore` and `distribute`.

    Attributes:
        config: The one given, but with the initial weights that a resumed run began with.
        strategy: The `tf.distribute` strategy. `scope()` is its scope, at the chosen precision.
        steps_per_epoch: Known once the data set is open.
        class_counts: Likewise: how many training pixels or objects each class has.
    """

    def __init__(self, config: Config, kind: type = models.Model) -> None:
        """`kind` is the base class of the models that the recipe can train."""
        import_modules(config.model)
        find(config.model.name, kind)
        if isinstance(config.model, BackboneModelConfig):
            find(config.model.backbone, models.Backbone)
        find_optimizer(config.optimizer.name)
        self.config = config
        self.devices = Devices(config.devices)
        self.strategy, self.scope = self.devices.strategy, self.devices.scope
        self.cluster = self.devices.cluster
        if config.devices.jit_compile:
            check_xla(self.strategy, config.train.steps_per_call)
        if config.train.batch_size % (replicas := self.strategy.num_replicas_in_sync):
            raise UserError(
                f"{replicas} replicas cannot share a batch of {config.train.batch_size}. "
                f"Make --batch_size a multiple of {replicas}."
            )
        self.directory = RunDirectory(config.output.model_dir)
        self.signals = Signals()
        self.exits = contextlib.ExitStack()
        self.resumed: Checkpoint | None = None
        self.start = Position()
        self._summaries: dict[str, Summaries] = {}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self.exits)
            self.on_chief(self._take_directory)
            self.exits.enter_context(failures.explained(self.cluster.size))
            _log.info("Devices: %s", self.devices.description)
            path = self.cluster.from_chief(self._choose_checkpoint)
            if path is not None and not self.cluster.is_chief:
                if not Path(path).is_file():
                    raise UserError(
                        f"This worker cannot see {path}. Put --model_dir on a shared disk."
                    )
                self.resumed = Checkpoint.read(Path(path))
            if self.resumed is not None:
                self.config = with_original_start(self.config, self.resumed)
            keras.utils.set_random_seed(self.config.seed)
            on_failure.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self.exits.__exit__(*error)

    @property
    def backbone_weights(self) -> str | None:
        """None where a checkpoint is about to replace them, so that nothing is fetched in vain."""
        initial = self.config.initial
        is_replaced = initial.checkpoint is not None and initial.only in (None, "backbone")
        is_fresh = self.resumed is None and not is_replaced
        return getattr(self.config.model, "backbone_weights", None) if is_fresh else None

    def open_dataset(self) -> data.Dataset:
        """Finds and checks the data, and refuses settings that do not fit the run so far."""
        config = self.config
        dataset = open_data(config, val=config.mode != "train")
        self.class_names = list(dataset.class_names)
        one_pass = max(len(dataset.train) // config.train.batch_size, 1)
        self.steps_per_epoch = config.train.steps_per_epoch or one_pass
        if self.resumed is not None:
            self._changes = changed_settings(
                self.resumed, config, self.class_names, self.steps_per_epoch
            )
        report, self._dataset = self.directory.data_report, dataset
        splits = self.cluster.from_chief(lambda: require_usable(dataset, config, report))
        self.class_counts: list[int] = list(splits["train"]["classes"].values())
        return dataset

    def restore(self, model: models.Model) -> Position:
        """Loads stored state or initial weights into the compiled model. Returns where to start."""
        _refuse_batch_norm_on_one_image(model, self.config)
        if self.resumed is not None:
            self._resume(model, self.resumed)
        elif self.config.initial.checkpoint is not None:
            load_initial_weights(model, self.config.initial)
        if self.start.epoch < self.config.train.epochs:
            self.on_chief(lambda: self.directory.checkpoints.set_aside_after(self.start.step))
            self.on_chief(lambda: self.directory.write_config(self.config))
        return self.start

    def distribute(self, model: models.Model, make_batches: MakeBatches) -> Any:
        """The recipe's batches from where the run stands, shared out over the replicas.

        It first draws a sheet of them. With `cache.views`, it adds the backbone's features.
        """
        config, dataset = self.config, self._dataset
        batches = functools.partial(make_batches, dataset, model, config)
        whole = tf.distribute.InputContext()
        self.on_chief(lambda: preview(batches(0, whole), model, dataset, self.directory))
        cache = self._feature_cache(model)

        def of_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
            own = batches(self.start.step, context)
            return cache.attach(own) if cache else own

        return self.strategy.distribute_datasets_from_function(of_worker)

    def on_chief(self, action: Callable[[], object]) -> None:
        """Has the chief alone do `action`. The other workers wait, and share any failure."""

        def without_result() -> None:
            action()

        self.cluster.from_chief(without_result)

    def summaries(self, name: str) -> Summaries:
        """The TensorBoard curve of that name, which is closed with the run."""
        if name not in self._summaries:
            self._summaries[name] = Summaries(self.config, name)
            self.exits.callback(self._summaries[name].close)
        return self._summaries[name]

    def _feature_cache(self, model: models.Model) -> FeatureCache | None:
        config, folder = self.config, files.cache_directory() / "features"
        if not (isinstance(config, BackboneRecipeConfig) and config.cache.views):
            return None
        _log.info("Caching the backbone's features in %s; the first passes are slower.", folder)
        drawn = config.train.epochs * self.steps_per_epoch * config.train.batch_size
        if drawn <= (views := config.cache.views * len(self._dataset.train)):
            _log.warning(
                "This run draws %d samples from %d views, so none is read twice. Raise --epochs, "
                "or lower cache.views.",
                drawn,
                views,
            )
        return FeatureCache(model, folder, config.cache.gigabytes)

    def _take_directory(self) -> None:
        self.exits.enter_context(self.directory.locked("trainer"))
        self.exits.enter_context(self.directory.logging())
        files.remove_unfinished(self.directory.path)

    def _choose_checkpoint(self) -> str | None:
        directory = self.directory
        if self.config.checkpoint is not None:
            path = directory.checkpoints.find(self.config.checkpoint)
            if path.suffix != ".npz":
                raise UserError(
                    f"{path} holds no training state, as the files in checkpoints/ do. "
                    "To start a new run from its weights, use --initial_checkpoint."
                )
            self.resumed = Checkpoint.read(path)
            return str(path.absolute())
        if newest := directory.checkpoints.newest_readable():
            path, checkpoint = newest
            # A run that saved no step has nothing to lose, so new settings simply replace it.
            if checkpoint.position.step or checkpoint.settings == self.config.stored():
                self.resumed = checkpoint
                return str(path)
        if directory.best_model.exists() or directory.last_model.exists():
            raise UserError(
                f"{directory.path} holds a trained model, but no checkpoint to resume from. Use "
                f"another --model_dir, with --initial_checkpoint={directory.path} to build on it."
            )
        return None

    def _resume(self, model: models.Model, checkpoint: Checkpoint) -> None:
        if checkpoint.trained != model.trainer.trained_names():
            raise UserError(
                f"The run in {self.directory.path} trained other weights than this model has. "
                "Start anew in another --model_dir, with --initial_checkpoint to keep what fits."
            )
        skipped = ["callbacks/"]
        if any(key.startswith(_RATE_SETTINGS) for key in self._changes):
            skipped.append("learning_rate/")
        state = {k: v for k, v in checkpoint.arrays.items() if not k.startswith(tuple(skipped))}
        model.trainer.restore(state)
        for name in state:  # The model has its own copy now.
            del checkpoint.arrays[name]

        epochs, self.start = self.config.train.epochs, checkpoint.position
        may_go_on = any(key.startswith("train.") for key in self._changes)
        if self.start.epoch >= epochs or (checkpoint.finished and not may_go_on):
            _log.info("This run finished at epoch %d. Raise --epochs to go on.", self.start.epoch)
            self.start = Position(self.start.step, max(epochs, self.start.epoch))
            for change in self._changes.values():
                _log.warning("Not applied, as no training is left: %s.", change)
        else:
            _log.info("Resuming from step %d", self.start.step)
            for change in self._changes.values():
                _log.info("  %s", change)


def _refuse_batch_norm_on_one_image(model: models.Model, config: RecipeConfig) -> None:
    # Its trouble is the pooled 1x1 maps of heads, which GANs do not have.
    if (
        config.train.batch_size == 1
        and not isinstance(model, models.GAN)
        and any(
            isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
            for layer in keras_hooks.sublayers(model, recursive=True)
        )
    ):
        raise UserError(
            "Batch norm cannot learn from a batch of one image. Raise --batch_size, or --set "
            "model.norm=group; to keep pretrained statistics, model.norm=frozen with "
            "model.kwargs.norm=group."
        )
