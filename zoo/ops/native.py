"""TensorFlow's own versions of the functions that are decorated with `native_on_tensorflow`.

They trace with unknown shapes, and use the ops that the ONNX and LiteRT converters know. The
portable function of the same name, in `indexing`, `loops`, `resizing` or `nms`, gives the shapes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from zoo.ops.backend import Size, Tensors, tf
from zoo.ops.kernels import use_portable_kernels


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return tf.autograph.experimental.do_not_convert(function)


def ensure_shape(values: tf.Tensor, shape: Sequence[int | None]) -> tf.Tensor:
    return tf.ensure_shape(values, shape)


def segment_max(values: tf.Tensor, segments: tf.Tensor, count: int | tf.Tensor) -> tf.Tensor:
    return tf.math.unsorted_segment_max(values, segments, count)


def segment_sum(values: tf.Tensor, segments: tf.Tensor, count: int | tf.Tensor) -> tf.Tensor:
    return tf.math.unsorted_segment_sum(values, segments, count)


def gather(values: tf.Tensor, indices: tf.Tensor, batch_dims: int = 0) -> tf.Tensor:
    return tf.gather(values, indices, batch_dims=batch_dims)


def weighted_rows(table: tf.Tensor, indices: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    taps = list(zip(*(tf.unstack(e[..., None], axis=1) for e in (indices, weights)), strict=True))

    def forward(table: tf.Tensor) -> tf.Tensor:
        total = tf.zeros([], weights.dtype)
        for rows, weight in taps:
            with tf.control_dependencies([total]):  # Or all taps would be gathered at once.
                total += tf.cast(tf.gather(table, rows[:, 0]), weight.dtype) * weight
        return tf.cast(total, table.dtype)

    # The derived gradient would hold all taps, and add them up in the table's precision.
    def backward(upstream: tf.Tensor) -> tf.Tensor:
        total = tf.zeros(tf.shape(table), weights.dtype)
        for rows, weight in taps:
            with tf.control_dependencies([total]):
                shares = tf.cast(upstream, weight.dtype) * weight
            total = tf.tensor_scatter_nd_add(total, rows, shares)
        return tf.cast(total, table.dtype)

    if use_portable_kernels():
        return forward(table)
    return tf.custom_gradient(lambda table: (forward(table), backward))(table)


def argmax(values: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.argmax(values, axis, output_type=tf.int32)


def top_k(values: tf.Tensor, count: int | tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    length = values.shape[-1]
    is_static = length is not None and isinstance(count, int)
    count = min(count, length) if is_static else tf.minimum(count, tf.shape(values)[-1])
    return tuple(tf.math.top_k(values, count))


def repeat(times: int | tf.Tensor, step: Callable[[Any, Any], Any], state: Any) -> Any:
    if use_portable_kernels() and isinstance(times, int):  # LiteRT needs static shapes.
        for index in range(times):
            state = step(index, state)
        return state
    shapes = tf.nest.map_structure(lambda part: tf.TensorShape([None] * len(part.shape)), state)
    return tf.while_loop(
        lambda index, _: index < times,
        _plain(lambda index, state: (index + 1, step(index, state))),
        (tf.constant(0), state),
        (tf.TensorShape([]), shapes),
        parallel_iterations=1,
    )[1]


def map_batch(
    function: Callable[[Tensors], Tensors], batch: Tensors, dtypes: Mapping[str, str]
) -> Tensors:
    if use_portable_kernels() and (count := tf.nest.flatten(batch)[0].shape[0]):
        rows = [function({k: v[row] for k, v in batch.items()}) for row in range(count)]
        return {name: tf.stack([row[name] for row in rows]) for name in dtypes}  # As for NMS below.
    signature = {name: tf.as_dtype(dtype) for name, dtype in dtypes.items()}
    return tf.map_fn(_plain(function), batch, parallel_iterations=1, fn_output_signature=signature)


def map_in_turn(
    function: Callable[[tf.Tensor], tf.Tensor], inputs: Sequence[tf.Tensor]
) -> list[tf.Tensor]:
    if len(inputs) == 1 or tf.executing_eagerly() or use_portable_kernels():
        return [function(each) for each in inputs]
    shared = tf.function(function, autograph=False, experimental_attributes={"_noinline": True})
    outputs: list[tf.Tensor] = []
    for each in inputs:
        with tf.control_dependencies(outputs[-1:]):
            outputs.append(shared(each))
    return outputs


def scan(
    step: Callable[[tf.Tensor, Tensors], tuple[Tensors, Tensors]],
    items: tf.Tensor,
    state: Tensors,
    dtypes: Mapping[str, str],
) -> Tensors:
    length = tf.shape(items)[0]

    def advance(index: tf.Tensor, state: Tensors, so_far: Tensors) -> tuple[Any, ...]:
        outputs, state = step(items[index], state)
        return index + 1, state, {k: so_far[k].write(index, outputs[k]) for k in so_far}

    stacks = {name: tf.TensorArray(dtype, length) for name, dtype in dtypes.items()}
    shapes = {k: tf.TensorShape([side or None for side in v.shape]) for k, v in state.items()}
    _, _, stacks = tf.while_loop(
        lambda index, *_: index < length,
        _plain(advance),
        (tf.constant(0), state, stacks),
        (tf.TensorShape([]), shapes, dict.fromkeys(stacks, tf.TensorShape(None))),
        parallel_iterations=1,
    )
    return {name: stack.stack() for name, stack in stacks.items()}


def bilinear(maps: tf.Tensor, size: Size) -> tf.Tensor:
    return tf.image.resize(maps, size)


def greedy_nms(
    boxes: tf.Tensor,
    scores: tf.Tensor,
    count: int,
    iou_threshold: float,
    score_threshold: float,
    soft_sigma: float | None,
) -> tuple[tf.Tensor, tf.Tensor]:
    def in_one_image(inputs: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, tf.Tensor]:
        boxes, scores = inputs
        shared = {
            "boxes": boxes,
            "scores": scores,
            "max_output_size": count,
            "score_threshold": score_threshold,
            "pad_to_max_output_size": True,
        }
        if soft_sigma is None:
            indices, kept = tf.raw_ops.NonMaxSuppressionV4(iou_threshold=iou_threshold, **shared)
        else:  # The kernel divides by twice its sigma.
            indices, lowered, kept = tf.raw_ops.NonMaxSuppressionV5(
                iou_threshold=1.0, soft_nms_sigma=soft_sigma / 2, **shared
            )
        # Where no box passes, the GPU's kernel leaves the indices uninitialised.
        indices = tf.where(is_kept := tf.range(count) < kept, indices, 0)
        scores = tf.gather(scores, indices) if soft_sigma is None else lowered
        return indices, tf.where(is_kept, scores, 0)

    if use_portable_kernels() and scores.shape[0]:  # LiteRT has no lists of tensors to loop with.
        images = zip(tf.unstack(boxes), tf.unstack(scores), strict=True)
        indices, scores = map(tf.stack, zip(*map(in_one_image, images), strict=True))
        return tf.ensure_shape(indices, [None, count]), tf.ensure_shape(scores, [None, count])
    return tf.map_fn(
        _plain(in_one_image),
        (boxes, scores),
        fn_output_signature=(tf.TensorSpec([count], tf.int32), tf.TensorSpec([count])),
    )
