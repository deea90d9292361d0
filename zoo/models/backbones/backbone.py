"""What every backbone offers to a head."""

import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

from zoo.errors import UserError
from zoo.layers.recomputing import recomputed

Tensors = dict[str, tf.Tensor]


class Backbone(keras.Model):
    """A functional model on RGB `[B, H, W, 3]` in 0..255 that exposes its feature maps by level.

    A subclass wires its layers and passes the result to this constructor.

    Args:
        images: The symbolic input. Its size is a hint for the task model; other sizes still work.
        pyramid: Symbolic feature maps by level, "P2" to "P5".
        arguments: What the subclass's constructor needs to rebuild it, without pretrained weights.
        outputs: What a plain call returns. By default the last level.
        output_stride: Deeper levels stay at this stride, where a backbone is dilated.
        recompute_between: Symbolic maps in order, each made from the one before alone, with the
            levels among them. Training keeps only these, and recomputes what lies between.

    Attributes:
        channels: Of each level.
        strides: Of each level: 2^level, up to the output stride.
        is_pretrained: Whether it was given weights when it was created.
    """

    dense_output_stride: ClassVar[int] = 32
    """The output stride that recipes ask for when they predict each pixel."""
    pretrained_norm: ClassVar[str] = "frozen"
    """The default with pretrained weights, whose statistics beat those of small batches."""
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
        self.trainable = trainable

    def features(
        self, images: tf.Tensor, training: bool | None = None, encoded: Tensors | None = None
    ) -> Tensors:
        """From `[B, H, W, 3]` to each level's `[B, H / stride, W / stride, channels]`.

        Args:
            encoded: What `encode` has made of the same images, which then need not be done again.
        """
        if encoded is not None:
            return encoded
        if training and self._recompute:
            return self._recompute(images)
        return self._extract(images, training=training)

    def encode(self, images: tf.Tensor, levels: Iterable[str]) -> Tensors:
        """The part of the work for `levels` that `encoder_weights` do. Without a neck, all."""
        features = self.features(images, training=False)
        return {level: features[level] for level in levels}

    def embed(self, images: tf.Tensor) -> tf.Tensor:
        """One vector for each image, `[B, D]`, from pretrained weights alone."""
        return tf.reduce_mean(self.features(images, training=False)["P5"], axis=(1, 2))

    @property
    def encoder_weights(self) -> list[keras.Variable]:
        return self.weights

    def cut_at(self, inner: keras.KerasTensor) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """`features` as two functions: from the images to one of its own maps, and on from that."""
        if self._recompute:
            raise UserError("This model runs its backbone in two halves, and cannot recompute it.")
        return _between(self.input, inner).__call__, _between(inner, self._pyramid()).__call__

    def feature_inputs(self, levels: Iterable[str]) -> dict[str, keras.KerasTensor]:
        """Symbolic inputs for a head that reads `levels`."""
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
        return self._arguments().get("norm", "batch")

    def get_config(self) -> dict[str, Any]:
        return {**self._arguments(), "name": self.name, "trainable": self.trainable}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Backbone":
        return cls(**config)


def _between(start: keras.KerasTensor, end: Any) -> keras.Model:
    part = keras.Model(start, end)
    part.input_spec = keras.InputSpec(ndim=4)
    return part


def _in_segments(
    images: keras.KerasTensor,
    cuts: Sequence[keras.KerasTensor],
    pyramid: Mapping[str, keras.KerasTensor],
) -> Callable[[tf.Tensor], Tensors] | None:
    segments = {id(end): _between(start, end) for start, end in itertools.pairwise([images, *cuts])}

    def extract(features: tf.Tensor) -> Tensors:
        maps = {}
        for end, segment in segments.items():
            features = maps[end] = recomputed(segment, features)
        return {level: maps[id(each)] for level, each in pyramid.items()}

    return extract if cuts else None


def image_input(input_shape: Sequence[int | None]) -> keras.KerasTensor:
    if len(input_shape) != 3 or input_shape[-1] != 3:
        raise UserError(f"input_shape must be (height, width, 3), not {tuple(input_shape)}.")
    return keras.Input(tuple(input_shape), name="images")
