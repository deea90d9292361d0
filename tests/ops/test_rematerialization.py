import numpy as np
import pytest
import tensorflow as tf

from zoo.ops.cpu.rematerialization import rematerialized


def derivatives(wrap, shape):
    """Of a product of a copy, up to the second order that a gradient penalty needs."""

    @tf.function(input_signature=[tf.TensorSpec(shape), tf.TensorSpec([5, 2])], autograph=False)
    def run(rows, matrix):
        with tf.GradientTape() as outer:
            outer.watch(matrix)
            with tf.GradientTape() as inner:
                inner.watch([rows, matrix])
                outputs = wrap(lambda a, b: tf.pad(a, [(0, 0), (1, 1)]) @ b, rows, matrix)
                loss = tf.reduce_sum(tf.sin(outputs))
            of_rows, of_matrix = inner.gradient(loss, [rows, matrix])
            penalty = tf.reduce_sum(of_rows**2)
        return outputs, of_rows, of_matrix, outer.gradient(penalty, matrix)

    return run(*(tf.random.stateless_normal(each, (1, 2)) for each in ((4, 3), (5, 2))))


@pytest.mark.parametrize("shape", [(4, 3), (None, 3)])
def test_values_and_derivatives_are_the_plain_functions(shape):
    plain = derivatives(lambda function, *inputs: function(*inputs), shape)
    for pair in zip(derivatives(rematerialized, shape), plain, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-6)


def test_the_copy_is_made_again_and_the_product_is_not():
    runs = []

    def noted(name, values):
        def note(values):
            same = tf.numpy_function(
                lambda each: runs.append(name) or each, [values], tf.float32, stateful=False
            )
            return tf.ensure_shape(same, values.shape), tf.identity

        return tf.custom_gradient(note)(values)

    def function(rows, matrix):
        return noted("product", noted("copy", rows) @ matrix)

    @tf.function(autograph=False)
    def step(rows, matrix):
        with tf.GradientTape() as tape:
            tape.watch(matrix)
            loss = tf.reduce_sum(rematerialized(function, rows, matrix) ** 2)
        return tape.gradient(loss, matrix)

    step(tf.ones((2, 2)), tf.ones((2, 2)))
    assert runs == ["copy", "product", "copy"]
