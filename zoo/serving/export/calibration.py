"""Measures an ONNX network on real inputs, so that it loses little in int8."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.serving.results.base import Arrays

_PERCENTILE = 99.999  # A few peaks must not take most of the 256 levels.
_SAMPLED_VALUES = 500_000  # Of each tensor, over all inputs.
_WEIGHT_LEVELS = 64  # On either side of 0, with ONNX Runtime's `reduce_range`.


class Activation(NamedTuple):
    """The range to quantise a tensor to, which includes 0, and the mean of each channel, `[C]`."""

    low: np.float32
    high: np.float32
    means: np.ndarray


def measure_activations(
    model: Any, nodes: Sequence[Any], calibration: Sequence[Arrays]
) -> dict[str, Activation]:
    """Measures each map that enters a conv of `nodes` or leaves any of them, by its name.

    ONNX Runtime's own percentile method holds every map of every input, which takes gigabytes.
    """
    import onnx
    import onnxruntime

    entering = [node.input[0] for node in nodes if node.op_type == "Conv"]
    names = list(dict.fromkeys(entering + [node.output[0] for node in nodes]))
    exposed = copy.deepcopy(model)
    exposed.graph.ClearField("output")
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(
        exposed.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    random, count = np.random.default_rng(0), _SAMPLED_VALUES // len(calibration)
    samples = np.zeros((len(names), len(calibration), count), np.float32)
    means: dict[str, list[np.ndarray]] = {name: [] for name in entering}
    for column, inputs in enumerate(calibration):
        for row, (name, maps) in enumerate(zip(names, session.run(names, inputs), strict=True)):
            samples[row, column] = random.choice(maps.ravel(), count) if maps.size else 0
            if name in means and maps.size:
                means[name].append(maps.mean((0, 2, 3)))
    activations = {}
    for name, values in zip(names, samples, strict=True):
        low, high = np.percentile(values, [100 - _PERCENTILE, _PERCENTILE])
        mean = np.mean(means.get(name) or [np.zeros(())], axis=0)
        activations[name] = Activation(np.float32(min(low, 0)), np.float32(max(high, 0)), mean)
    return activations


def correct_biases(graph: Any, nodes: Sequence[Any], activations: Mapping[str, Activation]) -> None:
    """Gives each conv a bias that cancels the mean error of rounding its kernel.

    This is the bias correction of Nagel et al. (2019). After a ReLU no input is negative, so the
    errors of a filter's weights do not average out.
    """
    from onnx import numpy_helper

    constants = {each.name: each for each in graph.initializer}
    for conv in nodes:
        if conv.op_type != "Conv" or not all(name in constants for name in conv.input[1:]):
            continue
        kernel, *bias = (numpy_helper.to_array(constants[name]) for name in conv.input[1:])
        step = np.abs(kernel).max((1, 2, 3), keepdims=True).clip(1e-30) / _WEIGHT_LEVELS
        errors = (kernel - step * np.round(kernel / step)).sum((2, 3))  # [F, C / groups]
        groups = next((each.i for each in conv.attribute if each.name == "group"), 1)
        means = np.resize(activations[conv.input[0]].means, (groups, 1, kernel.shape[1]))
        shift = (errors.reshape(groups, -1, kernel.shape[1]) * means).sum(-1).ravel()
        # A new tensor, since convs may share a bias.
        corrected = numpy_helper.from_array(np.float32(sum(bias) + shift), f"{conv.name}/bias")
        graph.initializer.append(corrected)
        conv.input[2:] = [corrected.name]
