"""int8 calibration, on a chain of convs that is written by hand."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from zoo.serving.export import calibration, onnx_int8


def chain(groups):
    """A conv that copies its input, a random one with `groups`, and another that copies."""
    kernel = np.random.default_rng(0).normal(size=(16, 16 // groups, 7, 7))
    kernel[:, 0, 0, 0] = 40  # It makes the other weights' steps coarse.
    arrays = {"copy": np.eye(16)[..., None, None], "kernel": kernel}
    nodes = [
        helper.make_node("Conv", ["x", "copy"], ["a"], "first"),
        helper.make_node("Conv", ["a", "kernel"], ["b"], "middle", group=groups),
        helper.make_node("Conv", ["b", "copy"], ["y"], "last"),
    ]
    ends = (
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, 16, None, None])] for n in "xy"
    )
    constants = [numpy_helper.from_array(np.float32(v), k) for k, v in arrays.items()]
    graph = helper.make_graph(nodes, "chain", *ends, constants)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])


def maps(seed):
    return {"x": np.float32(np.random.default_rng(seed).uniform(0, 4, (1, 16, 64, 64)))}


@pytest.mark.parametrize("groups", [1, 4])
def test_rounded_weights_do_not_shift_a_channels_mean(groups, tmp_path, monkeypatch):
    def shift():
        model = chain(groups)
        (exact,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, maps(9))
        onnx_int8.quantize(model, [maps(seed) for seed in range(4)], tmp_path / "int8.onnx")
        (found,) = onnxruntime.InferenceSession(tmp_path / "int8.onnx").run(None, maps(9))
        return np.abs((found - exact).mean((0, 2, 3))).mean()

    corrected = shift()
    monkeypatch.setattr(onnx_int8, "correct_biases", lambda *_: None)
    assert corrected < shift() / 10


def test_one_peak_does_not_set_a_range():
    model, inputs = chain(1), [maps(seed) for seed in range(40)]
    inputs[0]["x"][0, 0, 0, 0] = 1000
    measured = calibration.measure_activations(model, model.graph.node[1:2], inputs)["a"]
    assert (measured.low, measured.high) == pytest.approx((0, 4), abs=0.01)
    np.testing.assert_allclose(measured.means, 2, atol=0.02)
