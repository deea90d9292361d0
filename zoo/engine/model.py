"""The base class of every task model."""

import contextlib
import functools
import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import keras
import numpy as np

from zoo.engine import keras_hooks, stock_losses
from zoo.engine.class_axis import ClassAxis
from zoo.engine.loop import loops
from zoo.engine.loop.batches import Batches, untuned
from zoo.engine.loop.label_check import LabelCheck
from zoo.engine.loop.runner import check_xla
from zoo.engine.options import CompileOptions
from zoo.engine.phase import Batch, Losses, Phase
from zoo.engine.trainer import Trainer
from zoo.errors import UserError
from zoo.ops import stock_kernels
from zoo.ops.backend import ON_TENSORFLOW, Tensor, require_tensorflow, tf
from zoo.ops.kernels import portable_kernels, xla_kernels

Callbacks: TypeAlias = Sequence[keras.callbacks.Callback] | keras.callbacks.CallbackList | None


class Model(keras.Model):
    """A Keras model whose `fit` makes the same updates on one device, several, or a cluster.

    Subclass it and write `call`. Override `compute_losses` for losses of your own, and `phases`
    for more than one optimizer. Keras' `train_step`, `test_step` and `compute_loss` are not used.
    """

    default_loss_weights: ClassVar[Mapping[str, float]] = {}
    last_layers: ClassVar[Mapping[str, str]] = {}
    """Patterns for the weights that depend on the class list, by kind ("semantic", "instance")."""
    why_losses_rise: ClassVar[str | None] = None
    """A sentence for the user, if this model's loss may rise while all is well."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in {"train_step", "test_step", "compute_loss"} & vars(cls).keys():
            raise TypeError(
                f"{cls.__name__}.{name} would never run. Override `compute_losses` or `phases`."
            )

    def compute_losses(self, batch: Batch, training: bool) -> Losses:
        """Runs the model on one replica's batch and returns its losses by name.

        A loss is a `zoo.losses.LossTerm`, or a tensor `[b, ...]` whose elements all count alike.
        Do not reduce over the batch: the engine does, over all replicas. By default these are
        the losses given to `compile`.
        """
        x, y, sample_weight = self.unpack(batch)
        y_pred = self(x, training=training)
        self.update_metrics(y, y_pred, sample_weight)
        return {
            name: stock_losses.loss_term(
                loss, *(_output(part, name, index) for part in (y, y_pred, sample_weight))
            )
            for index, (name, loss) in enumerate(self.compile_options.losses.items())
        }

    def phases(self) -> list[Phase]:
        """Returns the updates that make up a training step, in order."""
        losses = functools.partial(self.compute_losses, training=True)
        return [Phase("model", self.trainable_variables, self.optimizer, losses)]

    def gauges(self) -> dict[str, float]:
        """Returns figures of the model's own state, to log beside the losses."""
        return {}

    def expect_steps(self, steps: int | None) -> None:
        """Receives from `fit` the step at which it will end, if known, for a model's schedule."""

    def label_check(self) -> LabelCheck | None:
        """Returns a check of the first batches of `fit`, for labels that would be misread."""
        return None

    def class_axes(self) -> Mapping[str, ClassAxis]:
        """Says where the classes lie in the weights whose names match each pattern.

        `--initial_checkpoint` moves those entries by class name. By default, the "semantic" one of
        `last_layers` has one output for each class.
        """
        pattern = self.last_layers.get("semantic")
        return {pattern: ClassAxis()} if pattern else {}

    def input_signature(self) -> list[Any] | None:
        """Returns the input specs for `export`, or None to use those of an earlier call."""
        return None

    def export(
        self,
        filepath: str | Path,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: list[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        """Exports as Keras does, but needs no `input_signature` and no earlier call."""
        with stock_kernels() if format == "tf_saved_model" else portable_kernels():
            signature = input_signature or self.input_signature()
            super().export(filepath, format, verbose, signature, **kwargs)

    def unpack(self, batch: Batch) -> tuple[Any, Any, Any]:
        """Splits a batch into inputs, targets and sample weights."""
        return keras.utils.unpack_x_y_sample_weight(batch)

    def update_metrics(
        self, y: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> None:
        """Updates the metrics given to `compile` with targets and predictions, `[b, ...]`."""
        if (metrics := keras_hooks.compiled_metrics(self)) is not None:
            metrics.update_state(y, y_pred, sample_weight)

    def compile(
        self,
        optimizer: str | keras.Optimizer = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        run_eagerly: bool = False,
        steps_per_execution: int = 1,
        jit_compile: bool | str = "auto",
        auto_scale_loss: bool = True,
        *,
        seed: int | None = None,
        l2: float = 0.0,
        learning_rate_scales: Mapping[str, float] | None = None,
        trace_per_shape: bool = False,
    ) -> None:
        """Configures training as Keras does, but weight decay spares norms and biases.

        Args:
            jit_compile: "auto" compiles training on one GPU, if the shapes are static and XLA has
                the ops. It never compiles `predict`.
            loss_weights: By loss name, for the model's own losses too.
            seed: Seeds dropout and noise. By default it follows `keras.utils.set_random_seed`.
            l2: Adds `l2 * weight` to gradients after clipping, as PyTorch's `weight_decay` does
                for SGD and Adam. A Keras optimizer's `weight_decay` is the decoupled kind.
            learning_rate_scales: Factors on the learning rate, by regular expression on weight
                names: `{"^backbone/": 0.1}`.
            trace_per_shape: For batches of a few shapes, as from `data.aspect_buckets`: each gets a
                static graph of its own.
        """
        if not ON_TENSORFLOW:  # Only `predict` is left to use it.
            options = {"run_eagerly": run_eagerly, "steps_per_execution": steps_per_execution}
            super().compile(None, jit_compile=jit_compile, **options)
            return
        if jit_compile is True:
            check_xla(self.distribute_strategy, steps_per_execution)
        with self._variable_scope():
            for_keras = {
                "optimizer": keras.optimizers.get(optimizer),
                "metrics": metrics,
                "weighted_metrics": weighted_metrics,
                "run_eagerly": run_eagerly,
                "steps_per_execution": steps_per_execution,
            }
            predicts_with_xla = jit_compile is True and self.supports_jit
            super().compile(**for_keras, jit_compile=predicts_with_xla, auto_scale_loss=False)
        keras_hooks.drop_loss_tracker(self)

        losses = stock_losses.by_name(loss)
        shared: dict[str, Any] = {
            "loss_weights": stock_losses.weights_by_name(loss_weights, list(losses)),
            "seed": random.getrandbits(31) if seed is None else seed,
            "l2": l2,
            "learning_rate_scales": dict(learning_rate_scales or {}),
            "jit_compile": jit_compile,
            "trace_per_shape": trace_per_shape,
        }
        arguments = {**for_keras, **shared, "loss": loss, "auto_scale_loss": auto_scale_loss}
        self.compile_options = CompileOptions(
            losses=losses,
            scale_loss=auto_scale_loss and self.compute_dtype == "float16",
            serialized=keras.saving.serialize_keras_object(arguments),
            **shared,
        )
        self.trainer = Trainer(self)

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Callbacks = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Mapping[int, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
        *,
        initial_batch: int = 0,
    ) -> keras.callbacks.History:
        """Trains as Keras does. `batch_size`, and a data set's batches, span all replicas.

        Args:
            initial_batch: How many steps of `initial_epoch` are done. `x` must begin after them.
        """
        require_tensorflow("fit")
        if validation_split and validation_data is None:
            (x, y, sample_weight), validation_data = keras_hooks.split_off_validation(
                (x, y, sample_weight), validation_split
            )
        options = {"batch_size": batch_size, "shuffle": shuffle, "class_weight": class_weight}
        batches = self._batches(x, y, sample_weight, steps=steps_per_epoch, **options)
        if batches.steps is not None and initial_batch > batches.steps:
            raise UserError(
                f"initial_batch is {initial_batch}, but an epoch has only {batches.steps} steps."
            )
        hooks = self._callback_list(callbacks, verbose, batches, epochs=epochs, add_history=True)
        held_out = None
        if validation_data is not None:
            held_out = self._batches(
                *keras.utils.unpack_x_y_sample_weight(validation_data),
                batch_size=validation_batch_size or batch_size,
                steps=validation_steps,
            )

        def validate(epoch: int) -> dict[str, Any]:
            if isinstance(validation_freq, int):
                is_due = (epoch + 1) % validation_freq == 0
            else:
                is_due = epoch + 1 in validation_freq
            return loops.evaluate(self, held_out, hooks) if held_out and is_due else {}

        updaters = self.trainer.updaters
        self.stop_training = False
        hooks.on_train_begin()
        remaining = range(keras_hooks.restored_epoch(self) or initial_epoch, epochs)
        ahead = batches.steps and len(remaining) * batches.steps - initial_batch
        self.expect_steps(None if ahead is None else self.trainer.step + ahead)
        self.trainer.begin_label_check()
        logs = loops.fit(self, batches, hooks, remaining, initial_batch, validate)
        self.trainer.end_label_check()
        for updater in updaters:
            updater.optimizer.finalize_variable_values(updater.variables)
            for variable, average in updater.averages():
                variable.assign(average)
        hooks.on_train_end(logs)
        return self.history

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Callbacks = None,
        return_dict: bool = False,
    ) -> Any:
        """Evaluates as Keras does. The parts of the loss are returned only with `return_dict`."""
        batches = self._batches(x, y, sample_weight, batch_size=batch_size, steps=steps)
        loops.evaluate(self, batches, self._callback_list(callbacks, verbose, batches, epochs=1))
        return self._results(return_dict)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Mapping[int, float] | None = None,
        return_dict: bool = False,
    ) -> Any:
        batches = self._one_batch(x, y, sample_weight, class_weight=class_weight)
        self.trainer.train(batches)
        return self._results(return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        batches = self._one_batch(x, y, sample_weight)
        self.trainer.test(batches)
        return self._results(return_dict)

    def predict_step(self, data: Any, *more: Any) -> Any:
        with xla_kernels() if self.jit_compile else contextlib.nullcontext():
            return super().predict_step(data, *more)  # On JAX, the state comes first.

    def loss_weight(self, name: str) -> float:
        """Returns the weight of the loss `name`: that given to `compile`, or the default."""
        return self.compile_options.loss_weights.get(name, self.default_loss_weights.get(name, 1.0))

    @contextlib.contextmanager
    def averaged_weights(self) -> Iterator[None]:
        """Swaps in the weights' moving averages inside the block, if an optimizer has `use_ema`."""
        updaters = self.trainer.updaters if self._can_train else []
        pairs = [pair for updater in updaters for pair in updater.averages()]
        originals = [variable.numpy() for variable, _ in pairs]
        for variable, average in pairs:
            variable.assign(average)
        try:
            yield
        finally:
            for (variable, _), original in zip(pairs, originals, strict=True):
                variable.assign(original)

    def reset_metrics(self) -> None:
        super().reset_metrics()
        if self._can_train:
            self.trainer.sums.clear()

    def get_metrics_result(self) -> dict[str, Any]:
        return (
            self.trainer.loss_logs(self.trainer.sums.total) | self.gauges() | self._stock_metrics()
        )

    def get_compile_config(self) -> dict[str, Any]:
        return self.compile_options.serialized if self._can_train else {}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        if config and ON_TENSORFLOW:
            self.compile(**keras.saving.deserialize_keras_object(config))
            if self.built and self.trainable_variables:
                _ = self.trainer.updaters  # Builds the optimizer, for its stored state to go into.

    @property
    def _can_train(self) -> bool:
        return self.compiled and ON_TENSORFLOW

    def _variable_scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.distribute_strategy.scope() if ON_TENSORFLOW else contextlib.nullcontext()

    def _stock_metrics(self) -> dict[str, Any]:
        results = {name: np.asarray(v) for name, v in super().get_metrics_result().items()}
        return {name: value if value.ndim else value.item() for name, value in results.items()}

    def _results(self, as_dict: bool) -> Any:
        logs = self.get_metrics_result()
        if as_dict:
            return logs
        metrics = self._stock_metrics()
        return [logs["loss"], *metrics.values()] if metrics else logs["loss"]

    def _batches(self, *data: Any, **options: Any) -> Batches:
        require_tensorflow("evaluate")
        if not self.compiled:
            raise UserError("Call `compile` before training or evaluating the model.")
        batches = Batches(self.distribute_strategy, *data, **options)
        self.trainer.prepare(batches)
        return batches

    def _one_batch(self, *data: Any, **options: Any) -> Batches:
        require_tensorflow("A step on one batch")
        batch = tf.data.Dataset.from_tensors(keras.utils.pack_x_y_sample_weight(*data))
        batches = self._batches(untuned(batch), **options)
        batches.begin_epoch()
        self.reset_metrics()
        return batches

    def _callback_list(
        self, callbacks: Callbacks, verbose: int | str, batches: Batches, **options: Any
    ) -> keras.callbacks.CallbackList:
        if isinstance(callbacks, keras.callbacks.CallbackList):
            return callbacks
        return keras.callbacks.CallbackList(
            callbacks,
            add_progbar=verbose != 0,
            model=self,
            verbose=verbose,
            steps=batches.steps,
            **options,
        )


def _output(structure: Any, name: str, index: int) -> Any:
    """Returns the part of the outputs, targets or weights that the loss `name` applies to."""
    if isinstance(structure, Mapping):
        if name not in structure:
            raise UserError(
                f"The loss {name!r} matches none of the outputs: {', '.join(structure)}."
            )
        return structure[name]
    return structure[index] if isinstance(structure, list | tuple) else structure
