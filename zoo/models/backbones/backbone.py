"""What every backbone offers to a head."""

import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import keras
from keras import ops

from zoo.errors import UserError
from zoo.layers.recomputing import recomputed
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.image.colors import IMAGENET_STATISTICS


@keras.saving.register_keras_serializable("zoo")
class Backbone(keras.Model):
    """A functional model on RGB `[B, H, W, 3]` in 0..255 that exposes its feature maps by level.

    A subclass wires its layers and passes the result to this constructor. Made directly, a backbone
    is saved as its graph of layers. `KerasBackbone` finds the levels of an existing model.

    Args:
        images: The symbolic input. Its size is a hint for the task model; other sizes still work.
        pyramid: Symbolic feature maps by level, "P2" to "P5".
        arguments: What the subclass's constructor needs to rebuild it, without pretrained weights.
        outputs: What a plain call returns. By default the last level.
        output_stride: Deeper levels stay at this stride, where a backbone is dilated.
        recompute_between: Symbolic maps in order, each made from the one before alone, with the
            levels among them. Training keeps only these, and recomputes what lies between.

    Attributes:
        channels: The channels of each level.
        strides: The stride of each level: 2^level, up to the output stride.
        is_pretrained: Whether it was given weights when it was created.
    """

    dense_output_stride: ClassVar[int] = 32
    """The output stride that recipes ask for when they predict each pixel."""
    pretrained_norm: ClassVar[str] = "frozen"
    """The default with pretrained weights, whose statistics beat those of small batches."""
    can_widen: ClassVar[bool] = True
    """Whether its first conv can be given further input channels."""
    takes_any_size: ClassVar[bool] = False
    """Whether the sides of its images need not be multiples of its stride."""
    has_fixed_size: ClassVar[bool] = False
    """Whether it takes images of its `image_size` alone."""
    is_pretrained = False

    def __init__(
        self,
        images: keras.KerasTensor,
        pyramid: Mapping[str, keras.KerasTensor],
        arguments: Mapping[str, Any],
        *,
        outputs: keras.KerasTensor | None = None,
        output_stride: int = 32,
        recompute_between: Sequence[keras.KerasTensor] = (),
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        outputs = pyramid[max(pyramid)] if outputs is None else outputs
        super().__init__(inputs=images, outputs=outputs, name=name)
        extractor = keras.Model(images, dict(pyramid))
        self.input_spec = keras.InputSpec(shape=(None, None, None, 3))
        extractor.input_spec = self.input_spec
        # Held as functions, which Keras does not track: the layers are saved once, as this model's.
        self._extract = extractor.__call__
        self._recompute = _in_segments(images, recompute_between, pyramid)
        self._pyramid = dict(pyramid).copy
        self._arguments = dict(arguments).copy
        self.channels = {level: features.shape[-1] for level, features in pyramid.items()}
        self.strides = {level: min(2 ** int(level[1:]), output_stride) for level in pyramid}
        if self._is_saved_as_graph():  # A level may lie on a branch that no plain call runs.
            self.branches = [layer for layer in extractor.layers if layer not in self.layers]
        # Setting it would undo what was frozen in layers that come from another model.
        if not trainable:
            self.trainable = False

    def features(
        self, images: Tensor, training: bool | None = None, encoded: Tensors | None = None
    ) -> Tensors:
        """Maps `[B, H, W, 3]` to each level's `[B, H / stride, W / stride, channels]`.

        Args:
            encoded: What `encode` has made of the same images, which then need not be done again.
        """
        if encoded is not None:
            return encoded
        if training and self._recompute:
            return self._recompute(images)
        return self._extract(images, training=training)

    def encode(self, images: Tensor, levels: Iterable[str]) -> Tensors:
        """Maps `[B, H, W, 3]` to the maps that a frozen backbone can cache, each `[B, h, w, C]`.

        This is the part of the work for `levels` that `encoder_weights` do: all, without a neck.
        """
        features = self.features(images, training=False)
        return {level: features[level] for level in levels}

    def embed(self, images: Tensor) -> Tensor:
        """Maps `[B, H, W, 3]` to one embedding per image, `[B, D]`, by pretrained weights alone."""
        return ops.mean(self.features(images, training=False)[max(self.channels)], axis=(1, 2))

    def pool(self, images: Tensor, training: bool | None = None) -> Tensor:
        """Maps `[B, H, W, 3]` to the deepest level's mean, `[B, pooled_channels]`."""
        return ops.mean(self.features(images, training=training)[max(self.channels)], axis=(1, 2))

    @property
    def size_divisor(self) -> int:
        """The number that an image's height and width must be multiples of."""
        return max(self.strides.values())

    @property
    def pooled_channels(self) -> int:
        """The width of `pool`'s result."""
        return self.channels[max(self.channels)]

    @property
    def encoder_weights(self) -> list[keras.Variable]:
        """The weights that `encode` and `pool` use, which must be frozen to cache their results."""
        return self.weights

    def cut_at(
        self, inner: keras.KerasTensor
    ) -> tuple[Callable[..., Tensor], Callable[..., Tensors]]:
        """Splits `features` into two functions, before and after `inner`, `[B, h, w, C]`."""
        if self._recompute:
            raise UserError(
                "This model runs its backbone in two halves, and cannot recompute it. "
                "Set the backbone's recompute to false."
            )
        return _between(self.input, inner).__call__, _between(inner, self._pyramid()).__call__

    def feature_inputs(self, levels: Iterable[str]) -> dict[str, keras.KerasTensor]:
        """Returns a symbolic `[B, h, w, channels]` input for each of a head's `levels`."""
        levels = list(levels)
        if missing := [level for level in levels if level not in self.channels]:
            raise UserError(
                f"The head needs the feature level {' and '.join(missing)}, and "
                f"{type(self).__name__} has only {', '.join(self.channels)}. Use another backbone."
            )
        return {
            level: keras.Input(
                (None, None, self.channels[level]), dtype=self.compute_dtype, name=level
            )
            for level in levels
        }

    def _load_weights_file(self, path: Path | None, load_published: Callable[[Path], None]) -> None:
        """Loads a `.weights.h5` file with Keras, and any other file with `load_published`."""
        self.is_pretrained = path is not None
        if path and path.name.endswith(".weights.h5"):
            self._load_keras_weights(path)
        elif path:
            load_published(path)

    def _load_keras_weights(self, path: str | os.PathLike[str]) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):  # It would warn of each layer as well.
                self.load_weights(path)
        except (OSError, ValueError) as error:
            raise UserError(
                f"{path} is not a .weights.h5 file of a {type(self).__name__} alone. "
                "For a whole model's weights, use --initial_checkpoint."
            ) from error

    @property
    def image_size(self) -> tuple[int, int] | None:
        """The (height, width) of `input_shape`, if that gives both."""
        return None if None in self.input_shape[1:3] else self.input_shape[1:3]

    @property
    def norm(self) -> str:
        """The kind of its norms: "batch", "frozen" or "group"."""
        return self._arguments().get("norm", "batch")

    def get_config(self) -> dict[str, Any]:
        config = {**self._arguments(), "name": self.name, "trainable": self.trainable}
        if not self._is_saved_as_graph():
            return config
        graph = keras.Model(self.input, {**self._pyramid(), "outputs": self.output})
        return config | {
            "graph": keras.saving.serialize_keras_object(graph),
            "output_stride": max(self.strides.values()),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Backbone":
        if "graph" not in config:
            return cls(**config)
        arguments = dict(config)
        graph = keras.saving.deserialize_keras_object(arguments.pop("graph"))
        options = {key: arguments.pop(key) for key in ("output_stride", "name", "trainable")}
        pyramid = dict(graph.output)
        outputs = pyramid.pop("outputs")
        return Backbone(graph.inputs[0], pyramid, arguments, outputs=outputs, **options)

    def _is_saved_as_graph(self) -> bool:
        return type(self) is Backbone


def _between(
    start: keras.KerasTensor, end: keras.KerasTensor | dict[str, keras.KerasTensor]
) -> keras.Model:
    part = keras.Model(start, end)
    part.input_spec = keras.InputSpec(ndim=4)
    return part


def _in_segments(
    images: keras.KerasTensor,
    cuts: Sequence[keras.KerasTensor],
    pyramid: Mapping[str, keras.KerasTensor],
) -> Callable[[Tensor], Tensors] | None:
    segments = {id(end): _between(start, end) for start, end in itertools.pairwise([images, *cuts])}

    def extract(features: Tensor) -> Tensors:
        maps = {}
        for end, segment in segments.items():
            features = maps[end] = recomputed(segment, features)
        return {level: maps[id(output)] for level, output in pyramid.items()}

    return extract if cuts else None


def image_input(input_shape: Sequence[int | None]) -> keras.KerasTensor:
    """Returns a symbolic `[B, H, W, 3]` input, or raises a `UserError` for another shape."""
    if len(input_shape) != 3 or input_shape[-1] != 3:
        raise UserError(f"input_shape must be (height, width, 3), not {tuple(input_shape)}.")
    return keras.Input(tuple(input_shape), name="images")


def standardized(
    images: keras.KerasTensor,
    statistics: tuple[Sequence[float], Sequence[float]] = IMAGENET_STATISTICS,
    white: float = 255,
) -> keras.KerasTensor:
    """Adds a layer that normalises `[B, H, W, 3]` in 0..`white`, by statistics of RGB in 0..1."""
    mean, deviation = statistics
    scale = [1 / (white * std) for std in deviation]
    offset = [-centre / std for centre, std in zip(mean, deviation, strict=True)]
    return keras.layers.Rescaling(scale, offset, name="normalization")(images)
