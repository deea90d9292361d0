"""The training state of a compiled model: its step, updaters and running losses."""

import functools
import warnings
from collections.abc import Callable, Mapping

import keras
import numpy as np

from zoo import layers
from zoo.engine import keras_hooks, step
from zoo.engine.cluster import Cluster
from zoo.engine.loop.batches import Batches
from zoo.engine.loop.label_check import CHECKED_BATCHES, LabelCheck
from zoo.engine.loop.runner import StepRunner
from zoo.engine.names import matching, named_variables
from zoo.engine.optimization.updater import Updater
from zoo.engine.phase import Batch
from zoo.engine.sums import RunningSums
from zoo.errors import UserError, first_few
from zoo.ops.backend import tf


class Trainer:
    """The training state of one `compile` of one model. Model files hold none of it.

    Attributes:
        step: How many batches the model has been trained on.
        sums: The losses' sums since the metrics were reset.
    """

    def __init__(self, model: keras.Model) -> None:
        self._model = model
        self.step = 0
        self.sums = RunningSums()
        self._metrics_to_restore: dict[str, np.ndarray] = {}
        self._label_check: LabelCheck | None = None
        self._checked_batches = 0

    @functools.cached_property
    def updaters(self) -> list[Updater]:
        model, options = self._model, self._model.compile_options
        names = {id(variable): name for name, variable in named_variables(model).items()}
        rate_scales = {
            name: scale
            for pattern, scale in options.learning_rate_scales.items()
            for name in matching(pattern, names.values())
        }
        with model.distribute_strategy.scope():
            return [Updater(phase, names, rate_scales, options) for phase in model.phases()]

    def prepare(self, batches: Batches) -> None:
        """Creates, without reading a batch, the variables that depend on the data's shapes."""
        model = self._model
        metrics = keras_hooks.compiled_metrics(model)
        needs_metrics = metrics is not None and not metrics.built
        if needs_metrics or not model.built:
            x, y, _ = model.unpack(batches.replica_spec)
            with model.distribute_strategy.scope():
                y_pred = model(x)
                if metrics is not None and needs_metrics:
                    metrics.build(y, y_pred)
        for name, variable in self._metric_variables().items():
            if name in self._metrics_to_restore:
                variable.assign(self._metrics_to_restore.pop(name))

    def train(self, batches: Batches, limit: int | None = None) -> int:
        """Runs one call's steps, at most `limit`, and returns how many there were data for."""
        watch = self._check_labels if self._label_check else None
        ran = self._run(self.train_runner, batches, self.step, limit, watch)
        self.step += ran
        self._checked_batches += ran
        if self._checked_batches >= CHECKED_BATCHES:
            self.end_label_check()
        return ran

    def begin_label_check(self) -> None:
        # Workers must all take one path through a step, and each sees only its own labels.
        is_alone = Cluster(self._model.distribute_strategy).size == 1
        is_possible = is_alone or self._model.steps_per_execution == 1
        self._label_check = self._model.label_check() if is_possible else None
        self._checked_batches = 0

    def end_label_check(self) -> None:
        check, self._label_check = self._label_check, None
        if check and (problem := check.problem()):
            warnings.warn(problem, stacklevel=2)

    def test(self, batches: Batches, first: int = 0, limit: int | None = None) -> int:
        return self._run(self._test_runner, batches, first, limit)

    def loss_logs(self, sums: Mapping[str, np.ndarray]) -> dict[str, float]:
        """Returns the weighted `loss`, and each unweighted `<name>_loss` if there are several."""
        means = {name: float(total / (count or 1)) for name, (total, count) in sorted(sums.items())}
        logs = {"loss": sum(self._model.loss_weight(name) * mean for name, mean in means.items())}
        if len(means) > 1:
            logs |= {f"{name}_loss": mean for name, mean in means.items()}
        return logs

    def reset_averages(self) -> None:
        """Starts any moving averages anew, for weights that were replaced after `compile`."""
        for updater in self.updaters:
            for variable, average in updater.averages():
                average.assign(variable)

    def trained_names(self) -> list[str]:
        return [name for updater in self.updaters for name in updater.names]

    def state(self) -> dict[str, np.ndarray]:
        """Returns all that training depends on. On a cluster every worker must call this."""
        variables = self._variables() | self._metric_variables()
        return {
            "step": np.asarray(self.step, np.int64),
            # Read-only views. TensorFlow copies a variable only if it changes while one is held.
            **{name: np.asarray(tf.convert_to_tensor(each)) for name, each in variables.items()},
            **{f"sums/{name}": pair for name, pair in self.sums.total.items()},
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Loads what `state` returned. It changes nothing unless everything fits."""
        variables = self._variables()
        # These come and go with the precision, the schedule and the compiled metrics.
        optional = ("step", "sums/", "metrics/", "loss_scale/", "learning_rate/")
        wanted = {n: tuple(v.shape) for n, v in variables.items() if not n.startswith(optional)}
        stored = {n: v.shape for n, v in state.items() if not n.startswith(optional)}
        if differing := sorted({name for name, _ in wanted.items() ^ stored.items()}):
            raise UserError(
                f"The checkpoint is of another model or optimizer; it differs in "
                f"{first_few(differing)}. Start a new run from it with --initial_checkpoint."
            )
        for name in variables.keys() & state.keys():
            variables[name].assign(state[name])
        self.step = int(state["step"])
        self.sums = RunningSums(
            {n.removeprefix("sums/"): v for n, v in state.items() if n.startswith("sums/")}
        )
        self._metrics_to_restore = {n: v for n, v in state.items() if n.startswith("metrics/")}

    def _check_labels(self, batch: Batch) -> None:
        if self._label_check and not self._label_check.update(batch):
            self.end_label_check()

    def _run(
        self,
        runner: StepRunner,
        batches: Batches,
        first: int,
        limit: int | None,
        watch: Callable[[Batch], None] | None = None,
    ) -> int:
        limit = min(runner.steps_per_call, limit or runner.steps_per_call)
        ran, table = runner(batches.iterator, first, limit, watch)
        if ran:
            self.sums.add(runner.loss_names, table)
        return ran

    @functools.cached_property
    def train_runner(self) -> StepRunner:
        if self._model.distribute_strategy.num_replicas_in_sync > 1:
            _warn_of_stock_layers(self._model)
        replica_step = functools.partial(step.train_step, self._model, self.updaters)
        return StepRunner(self._model, replica_step)

    @functools.cached_property
    def _test_runner(self) -> StepRunner:
        return StepRunner(self._model, functools.partial(step.test_step, self._model))

    def _variables(self) -> dict[str, keras.Variable]:
        variables = {f"weights/{name}": v for name, v in named_variables(self._model).items()}
        for updater in self.updaters:
            variables |= updater.state()
        return variables

    def _metric_variables(self) -> dict[str, keras.Variable]:
        return {f"metrics/{index}": v for index, v in enumerate(self._model.metrics_variables)}


def _warn_of_stock_layers(model: keras.Model) -> None:
    def depends_on_replicas(layer: keras.Layer) -> bool:
        if isinstance(layer, keras.layers.BatchNormalization):
            return layer.trainable and not layer.synchronized
        return isinstance(layer, keras.layers.Dropout) and not isinstance(layer, layers.Dropout)

    stock_layers = list(filter(depends_on_replicas, keras_hooks.sublayers(model, recursive=True)))
    if stock_layers:
        warnings.warn(
            f"The layers {first_few(layer.name for layer in stock_layers)} make the result depend "
            "on the number of replicas. Use zoo.layers.BatchNormalization and zoo.layers.Dropout.",
            stacklevel=2,
        )
