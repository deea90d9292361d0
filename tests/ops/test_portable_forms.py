"""The portable form of each op equals TensorFlow's own."""

import inspect

import numpy as np
import pytest
import tensorflow as tf

from tests.support.tensors import random_boxes
from zoo.ops import indexing, loops, native
from zoo.ops.detection import nms
from zoo.ops.image import resizing

RANDOM = np.random.default_rng(0)
VALUES = tf.constant(RANDOM.normal(size=(3, 40, 5, 2)), tf.float32)
SEGMENTS = tf.constant(RANDOM.integers(-1, 4, (3, 40)), tf.int32)
BOXES, SCORES = random_boxes((2, 60), 80), tf.constant(RANDOM.random((2, 60)), tf.float32)
TOTAL = {"sum": tf.zeros((40, 5, 2))}
FLOATS = {"out": "float32"}
CALLS = [
    (indexing.argmax, (tf.round(VALUES), 1)),
    (indexing.top_k, (SCORES, 7)),
    (indexing.top_k, (SCORES, 700)),
    (indexing.segment_sum, (VALUES, SEGMENTS, 6)),
    (indexing.segment_max, (VALUES, SEGMENTS, 4)),
    (indexing.gather, (VALUES, SEGMENTS % 3)),
    (indexing.gather, (VALUES, SEGMENTS + 1, 1)),
    (indexing.gather, (VALUES, SEGMENTS + 1, 2)),
    (indexing.weighted_rows, (VALUES[0, :, :, 0], SEGMENTS[:, :4] + 1, VALUES[:, :4, 0, 0])),
    (indexing.ensure_shape, (VALUES, (3, None, 5, 2))),
    (loops.repeat, (3, lambda index, total: total * 2 + VALUES[index], VALUES[0])),
    (loops.map_batch, (lambda each: {"out": each["in"][::-1]}, {"in": VALUES}, FLOATS)),
    (loops.map_in_turn, (lambda each: each[::-1], [VALUES, SCORES])),
    (loops.scan, (lambda x, s: ({"out": s["sum"]}, {"sum": s["sum"] + x}), VALUES, TOTAL, FLOATS)),
    (resizing.bilinear, (VALUES, (7, 13))),
    (nms.greedy_nms, (BOXES, SCORES, 40, 0.3, 0.2, None)),
    (nms.greedy_nms, (BOXES, SCORES, 40, 0.5, 0.2, 0.5)),
]


@pytest.mark.parametrize(("op", "arguments"), CALLS, ids=[op.__name__ for op, _ in CALLS])
def test_both_forms_agree(op, arguments):
    ours, theirs = op.__wrapped__(*arguments), op(*arguments)
    for portable, own in zip(tf.nest.flatten(ours), tf.nest.flatten(theirs), strict=True):
        assert portable.dtype == own.dtype
        np.testing.assert_allclose(portable, own, atol=1e-5)


def test_every_native_form_is_compared():
    functions = {name for name, _ in inspect.getmembers(native, inspect.isfunction)}
    helpers = {"_plain", "use_portable_kernels"}
    assert functions - helpers == {op.__name__ for op, _ in CALLS}
