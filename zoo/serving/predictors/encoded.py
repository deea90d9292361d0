"""Decodes images inside an exported model."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from zoo.layers.resizing import Canvas, ToTrainingCanvas

_KEY = "image/encoded"


def encode(image: np.ndarray, as_example: bool) -> np.ndarray:
    """Encodes uint8 `[H, W, 3]` as a client would send it: a scalar of bytes."""
    content = tf.io.encode_png(image).numpy()
    if as_example:
        features = {"feature": {_KEY: {"bytes_list": {"value": [content]}}}}
        content = tf.train.Example(features=features).SerializeToString()
    return np.array(content, object)


def in_examples(examples: tf.Tensor) -> tf.Tensor:
    """Returns the encoded images, `[B]`, in serialised `tf.train.Example`s, `[B]`."""
    return tf.io.parse_example(examples, {_KEY: tf.io.FixedLenFeature([], tf.string)})[_KEY]


def to_canvas(files: tf.Tensor, scale: ToTrainingCanvas) -> Canvas:
    """Decodes images, `[B]`, each of its own size, into one padded batch."""

    @tf.autograph.experimental.do_not_convert
    def one(file: tf.Tensor) -> Canvas:
        return Canvas(*(each[0] for each in scale(_decode(file))))

    return tf.map_fn(one, files, fn_output_signature=Canvas(tf.float32, tf.float32, tf.float32))


def one_by_one(
    files: tf.Tensor, predict: Callable[[tf.Tensor], dict[str, tf.Tensor]]
) -> dict[str, tf.Tensor]:
    """Predicts encoded images, `[B]`, each at its own size, and stacks the outputs."""

    def one(file: tf.Tensor) -> dict[str, tf.Tensor]:
        return {name: each[0] for name, each in predict(_decode(file)).items()}

    traced = tf.function(one, [tf.TensorSpec([], tf.string)], autograph=False)
    outputs = traced.get_concrete_function().structured_outputs
    return tf.map_fn(traced, files, fn_output_signature={k: v.dtype for k, v in outputs.items()})


def _decode(file: tf.Tensor) -> tf.Tensor:
    """Decodes one file to uint8 `[1, H, W, 3]`."""
    image = tf.cond(
        tf.io.is_jpeg(file),
        # The default method differs from Pillow's, which training and `predict` use.
        lambda: tf.io.decode_jpeg(file, channels=3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_image(file, channels=3, expand_animations=False),
    )
    return tf.ensure_shape(image, [None, None, 3])[None]
