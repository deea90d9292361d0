"""One process's part in a training run: its devices, its directory and where it resumes."""

import contextlib
import dataclasses
import functools
import logging
import time
from collections.abc import Callable, Collection
from typing import Any, Generic, Self

import keras
import tensorflow as tf

from zoo import data, files, models, remote, tasks
from zoo.config.dotted import Settings
from zoo.config.resolving import Config
from zoo.config.sections.model import BackboneModelConfig
from zoo.config.tasks.base import BackboneRecipeConfig
from zoo.data.check.hashes import cached_hashes, fingerprint
from zoo.data.check.usable import require_usable
from zoo.data.views import in_tiles
from zoo.engine.loop.runner import check_xla
from zoo.errors import UserError
from zoo.labelling.comparison import Comparison
from zoo.models.registry import find
from zoo.ops.image.resizing import zoomed_size
from zoo.runs import failures
from zoo.runs.checkpoints import Checkpoint, Position
from zoo.runs.devices import Devices
from zoo.runs.directory import RunDirectory
from zoo.runs.imports import import_modules
from zoo.runs.source import store_settings
from zoo.tasks.task import tiling
from zoo.training import rehearsal
from zoo.training.auto import apply_auto
from zoo.training.data_changes import StoredData, forget_outdated_best_values, make_way
from zoo.training.minutes import Work, fit_to_minutes, resumed_choice
from zoo.training.rehearsal import Recipe
from zoo.training.resuming import (
    asks_for_the_same_data,
    changed_settings,
    choose_checkpoint,
    log_resumption,
    starting_point,
    stored_config,
    with_original_split,
    with_original_start,
)
from zoo.training.setup.feature_cache import FeatureCache
from zoo.training.setup.initial_weights import load_initial_weights, start_from_pretrained
from zoo.training.setup.optimizers import find_optimizer
from zoo.training.setup.preview import preview
from zoo.training.signals import Signals
from zoo.training.summaries import Summaries
from zoo.training.teaching import open_teacher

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
    """Takes `--model_dir`, opens and checks the data, and finds where to resume.

    Like a file, it is open once made, and a `with` block closes it.

    >>> flags = [f"--data_dir={scenes}", "--batch_size=4", "--model_dir=run"]
    >>> with training.Run(segmentation_voc.command_line.parse(flags)) as run:
    ...     run.dataset.num_classes, run.steps_per_epoch, run.start.step
    (5, 4, 0)

    Args:
        recipe: The function that makes this `Run` and trains. `--minutes` calls it to time it.

    Attributes:
        config: The one given, with what `--config=auto` and `--minutes` choose, and with the
            initial weights that a resumed run began with.
        strategy: The `tf.distribute` strategy. `scope()` is its scope, at the chosen precision.
        task: The `tasks.Task` that the config is for.
        dataset: The checked data.
        teacher: That of `--teacher`. Its model-labelled records are in `dataset.train`.
        comparison: Of that teacher with the model in training. Only the chief has it.
        class_counts: How many training pixels, objects or images each class has.
        val_fingerprint: A hash of the validation images and labels, which each score records.
        start: The `epoch`, `batch` and `step` at which training goes on.
        knows_classes: Whether `restore` gave a new run's model a head that knows some classes.
        feature_cache: The one that `distribute` has opened, if `cache.views` is set.
    """

    config: Config
    dataset: data.Dataset
    class_names: list[str]
    class_counts: list[int]
    val_fingerprint: str | None
    resumed: Checkpoint | None

    def __init__(self, config: Config, recipe: Recipe | None = None) -> None:
        self.began, self.rehearsal = time.monotonic(), rehearsal.current.get()
        import_modules(config.model)
        self.task = tasks.of(config)
        find(config.model.name, self.task.model)
        if isinstance(config.model, BackboneModelConfig):
            find(config.model.backbone, models.Backbone, "backbone")
        find_optimizer(config.optimizer.name)

        self.devices = self.rehearsal.devices if self.rehearsal else Devices(config.devices)
        self.strategy, self.scope = self.devices.strategy, self.devices.scope
        self.cluster = self.devices.cluster

        self.directory = RunDirectory(config.output.model_dir)
        self.signals = Signals()
        self.knows_classes = False
        self.feature_cache: FeatureCache | None = None
        self.exits = contextlib.ExitStack()
        self._summaries: dict[str, Summaries] = {}
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self.exits)
            self.on_chief(self._take_directory)
            self.exits.enter_context(failures.explained(self.cluster.size))
            _log.info("Devices: %s", self.devices.description)

            replicas = self.strategy.num_replicas_in_sync
            self.teacher = None if self.rehearsal else open_teacher(config, replicas)
            if self._open(config):  # The directory is now free for a new run.
                self._open(config.anew())
            self._in_tiles = self.dataset
            self.comparison: Comparison | None = None
            if self.teacher:
                self.on_chief(self._score_teacher)
                student = find(self.config.model.name)
                self._in_tiles = self.teacher.with_targets(self.dataset, student)
            if not self.rehearsal:  # Its few samples are tiles already.
                self._in_tiles = in_tiles(self._in_tiles, tiling(self.config.data))
            if (named := self.config.named_beside_minutes) is not None:
                self.config = self.config.with_settings(self._fit_to_minutes(named, recipe))
            self._changes: dict[str, str] = {}
            self.start = Position()
            if self.resumed is not None:
                self.config = with_original_start(self.config, self.resumed)
                self._changes = changed_settings(
                    self.resumed, self.config, self.class_names, self.steps_per_epoch
                )
                self.start = starting_point(self.resumed, self.config, self._changes)
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.exits.__exit__(*error)

    @property
    def steps_per_epoch(self) -> int:
        """As set, or else one pass over the data."""
        return self.config.train.epoch_length(len(self._in_tiles.train))

    @property
    def draws_per_view(self) -> float:
        """How often the run trains on each of the `cache.views` of an image, or on each image."""
        config = self.config
        views = config.cache.views if isinstance(config, BackboneRecipeConfig) else None
        drawn = config.train.epochs * self.steps_per_epoch * config.train.batch_size
        return drawn / ((views or 1) * len(self._in_tiles.train))

    @property
    def backbone_weights(self) -> str | None:
        """None where a checkpoint is about to replace them, so that nothing is fetched in vain."""
        initial = self.config.initial
        is_replaced = initial.checkpoint is not None and initial.only in (None, "backbone")
        is_fresh = self.resumed is None and not is_replaced
        return getattr(self.config.model, "backbone_weights", None) if is_fresh else None

    def restore(self, model: models.Model) -> Position:
        """Gives the compiled model the run's state, or its initial weights. Returns `start`."""
        self.task.check_model(model, self.config)
        store_settings(self.task, model, self.config)
        if self.resumed is not None:
            self._resume(model, self.resumed)
        elif self.config.initial.checkpoint is not None:
            load_initial_weights(model, self.config.initial)
            model.trainer.reset_averages()
        elif self.config.initial.pretrained is not None:
            self.knows_classes = start_from_pretrained(model, self.config.initial)
            model.trainer.reset_averages()
        if self.start.epoch < self.config.train.epochs:
            self.on_chief(lambda: self.directory.checkpoints.set_aside_after(self.start.step))
            self.on_chief(lambda: self.directory.write_config(self.config))
        if not self.rehearsal:
            self.on_chief(self._store_hashes)
        return self.start

    def distribute(
        self, model: models.Model, make_batches: MakeBatches
    ) -> tf.distribute.DistributedDataset:
        """Shares the recipe's batches out over the replicas, from the step that the run is at.

        It first draws a sheet of them. With `data.tile_size`, the recipe gets a record for each
        tile, and with `cache.images` records that are decoded only once. With `cache.views`, the
        batches get the backbone's features.
        """
        config, dataset = self.config, self._in_tiles
        if isinstance(config, BackboneRecipeConfig) and config.cache.images:
            scaled, zoom = model.to_training_scale.scaled_size, config.augment.largest_zoom
            kept = data.shrunk(dataset.train, lambda size: zoomed_size(scaled(size), zoom))
            dataset = dataclasses.replace(dataset, train=kept)
        batches = functools.partial(make_batches, dataset, model, config)
        from_the_start = functools.cache(lambda: batches(0, tf.distribute.InputContext()))
        checked = None if self.rehearsal else model
        self.on_chief(
            lambda: preview(self.task, from_the_start(), checked, dataset, self.directory)
        )
        self.feature_cache = cache = self._feature_cache(model)

        def of_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
            # A new run on one device reuses the preview's pipeline, which is slow to trace.
            is_same = self.start.step == 0 and context.num_replicas_in_sync == 1
            own = from_the_start() if is_same else batches(self.start.step, context)
            return cache.attach(own) if cache else own

        return self.strategy.distribute_datasets_from_function(of_worker)

    def on_chief(self, action: Callable[[], object]) -> None:
        """Has the chief alone do `action`. The other workers wait, and share any failure."""

        def without_result() -> None:
            action()

        self.cluster.from_chief(without_result)

    def summaries(self, name: str) -> Summaries:
        """Returns the TensorBoard writer of that name, which is closed with the run."""
        if name not in self._summaries:
            self._summaries[name] = Summaries(self.config, name)
            self.exits.callback(self._summaries[name].close)
        return self._summaries[name]

    def _open(self, config: Config) -> bool:
        """Finds the checkpoint, and opens and checks the data.

        Returns:
            Whether the stored run was of other data, and has now made way for a new one.
        """
        if self.rehearsal:
            self.config, self.resumed, self.val_fingerprint = config, None, None
            self.dataset, self.class_counts = self.rehearsal.dataset, self.rehearsal.class_counts
            self.class_names = list(self.dataset.class_names)
            return False
        open_dataset: Callable[..., data.Dataset] = (self.teacher or self.task).open_dataset
        dataset = None
        if config.auto:
            config, dataset = apply_auto(config, self.devices, open_dataset)
        self.config = config
        self._check_devices()
        self.resumed = self._checkpoint_to_resume()
        if self.resumed is not None:
            self.config = config = with_original_split(config, self.resumed)
        keras.utils.set_random_seed(config.seed)
        self.dataset = dataset or open_dataset(config, val=config.mode != "train")
        self.class_names = list(self.dataset.class_names)
        checked = self.cluster.from_chief(self._check_data)
        self.class_counts, self.val_fingerprint, has_made_way = checked
        if self.resumed is not None:
            forget_outdated_best_values(self.resumed, self.val_fingerprint)
        return has_made_way

    def _check_data(self) -> tuple[list[int], str | None, bool]:
        """Returns `class_counts`, `val_fingerprint`, and whether the stored run has made way."""
        directory, dataset, data = self.directory, self.dataset, self.config.data
        earlier = StoredData.read(directory)
        counts = require_usable(dataset, data, directory.data_report)["train"]
        self._hashes = hashes = cached_hashes(dataset, data)
        has_made_way = False
        if self.resumed is not None and asks_for_the_same_data(self.config, self.resumed):
            if changes := earlier.training_changes(self.resumed, dataset, hashes, counts):
                make_way(directory, self.resumed, changes)
                has_made_way = True
            elif changes := earlier.changes_in("val", dataset, hashes):
                _log.warning("The validation data has changed: %s.", "; ".join(changes))
        val = fingerprint(hashes["val"]) if "val" in hashes else None
        return list(counts["classes"].values()), val, has_made_way

    def _fit_to_minutes(self, named: Collection[str], recipe: Recipe | None) -> Settings:
        config = self.config
        if self.resumed is not None and self.resumed.position.step:
            return resumed_choice(config, named, stored_config(config, self.resumed))
        if recipe is None:
            raise UserError("--minutes times the recipe. Pass it, as in `Run(config, train)`.")
        _log.info("Timing a few steps, for --minutes")
        shared = rehearsal.Rehearsal(self.devices, self._in_tiles, self.class_counts)
        timing = rehearsal.rehearse(recipe, config, shared)
        keras.utils.set_random_seed(config.seed)  # As for a run that repeats this one, untimed.
        work = Work.of(config, self._in_tiles, self.steps_per_epoch)
        settings, sentence = self.cluster.from_chief(
            lambda: fit_to_minutes(config, named, work, timing, time.monotonic() - self.began)
        )
        _log.info("%s", sentence)
        return {key: tuple(v) if key.endswith("_size") else v for key, v in settings.items()}

    def _score_teacher(self) -> None:
        assert self.teacher is not None
        self.comparison = Comparison(self.teacher, self.config, self.dataset, self.val_fingerprint)

    def _store_hashes(self) -> None:
        stored = self.directory.data_hashes()
        hashes = stored | self._hashes
        if self.start.epoch >= self.config.train.epochs and "train" in stored:
            hashes["train"] = stored["train"]  # The weights will learn from no other.
        self.directory.write_data_hashes(hashes)

    def _feature_cache(self, model: models.Model) -> FeatureCache | None:
        config = self.config  # A rehearsal must find the cache empty, to time its filling.
        folder = (self.directory.path if self.rehearsal else files.cache_directory()) / "features"
        if not (isinstance(config, BackboneRecipeConfig) and config.cache.views):
            return None
        _log.info("Caching the backbone's features in %s; the first passes are slower.", folder)
        if self.draws_per_view <= 1 and config.evaluation.every_epochs >= config.train.epochs:
            _log.warning(
                "This run draws no more samples than it has views, so none is read twice. Raise "
                "--epochs, or lower cache.views."
            )
        is_cropped = bool(getattr(config, "cached_crop_size", None))
        return FeatureCache(model, folder, config.cache.gigabytes, needs_crops=is_cropped)

    def _check_devices(self) -> None:
        settings = self.config.train
        if self.config.devices.jit_compile:
            check_xla(self.strategy, settings.steps_per_call)
        if settings.batch_size % (replicas := self.strategy.num_replicas_in_sync):
            raise UserError(
                f"{replicas} replicas cannot share a batch of {settings.batch_size}. "
                f"Make --batch_size a multiple of {replicas}."
            )

    def _take_directory(self) -> None:
        self.exits.enter_context(self.directory.locked("trainer"))
        remote.pull(self.directory.path)
        self.exits.enter_context(self.directory.logging())
        self.directory.push()  # Other workers may need what a killed run had not sent.
        files.remove_unfinished(self.directory.path)

    def _checkpoint_to_resume(self) -> Checkpoint | None:
        """Has the chief choose a checkpoint, which all workers then read."""
        read: list[Checkpoint] = []

        def choose() -> str | None:
            if (found := choose_checkpoint(self.directory, self.config)) is None:
                return None
            read.append(found[1])
            return remote.url_of(found[0]) or str(found[0].absolute())

        if (path := self.cluster.from_chief(choose)) is None:
            return None
        if not (read or remote.pull(path).is_file()):
            raise UserError(f"This worker cannot see {path}. Put --model_dir on a shared disk.")
        return read[0] if read else Checkpoint.read(remote.local(path))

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
        log_resumption(checkpoint, self.start.epoch >= self.config.train.epochs, self._changes)
