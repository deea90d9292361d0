"""Quantises the convolutional network in an ONNX file to 8 bits, with ONNX Runtime's tools."""

import collections
import math
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from zoo import console
from zoo.errors import UserError
from zoo.serving.export.calibration import correct_biases, measure_activations
from zoo.serving.results.base import Arrays

# What passes maps from conv to conv. Boxes and scores are reshaped first, and so stay float.
_ON_MAPS = {
    *("Conv", "Relu", "Clip", "HardSigmoid", "HardSwish", "Sigmoid", "Add", "Mul", "Concat"),
    *("Resize", "Slice", "Pad", "Transpose", "DepthToSpace", "MaxPool", "GlobalAveragePool"),
    "ReduceMean",
}
_MIN_SHARE = 0.5  # Of all weights.


def quantize(model: Any, calibration: Sequence[Arrays], path: Path) -> None:
    """Writes `model` with 8-bit weights, scaled per channel, and 8-bit activations.

    Args:
        model: An ONNX model, whose biases this changes.
        calibration: Inputs on which the activations are measured.
    """
    from onnxruntime import quantization
    from onnxruntime.quantization.onnx_model import ONNXModel

    class Reader(quantization.CalibrationDataReader):
        inputs = iter(calibration[:1])  # The ranges that matter are overridden.

        def get_next(self) -> Arrays | None:
            return next(self.inputs, None)

    nodes = _network(model.graph.node)
    _require_convs(model.graph, nodes)
    activations = measure_activations(model, nodes, calibration)
    correct_biases(model.graph, nodes, activations)
    ONNXModel(model).clean_initializers()
    ranges = {name: [{"rmin": e.low, "rmax": e.high}] for name, e in activations.items()}
    # ONNX Runtime gives advice on the root logger.
    with console.errors_only(), tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "float32.onnx")).write_bytes(model.SerializeToString())
        quantization.quantize_static(
            source,
            path,
            Reader(),
            nodes_to_quantize=[node.name for node in nodes],
            per_channel=True,
            reduce_range=True,  # Without VNNI, x86 adds pairs of products up in 16 bits.
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"TensorQuantOverrides": ranges},
        )


def _network(nodes: Sequence[Any]) -> list[Any]:
    """Returns the nodes on the paths from the first conv to the last ones, without those convs.

    With three channels, the first is slower in int8. And 256 levels cannot place a box.
    """
    on_maps = [node for node in nodes if node.op_type in _ON_MAPS]
    after_a_conv = _reached(on_maps, lambda node: node.input, lambda node: node.output)
    before_a_conv = _reached(on_maps[::-1], lambda node: node.output, lambda node: node.input)
    between = after_a_conv & before_a_conv
    return [node for node in on_maps if node.name in between]


def _reached(
    nodes: Sequence[Any],
    entries: Callable[[Any], Iterable[str]],
    exits: Callable[[Any], Iterable[str]],
) -> set[str]:
    """Names the nodes that a path from a conv enters. They must be in the order of those paths."""
    tensors, names = set[str](), set[str]()
    for node in nodes:
        if is_entered := not tensors.isdisjoint(entries(node)):
            names.add(node.name)
        if is_entered or node.op_type == "Conv":
            tensors.update(filter(None, exits(node)))  # An input that is left out has no name.
    return names


def _require_convs(graph: Any, network: Sequence[Any]) -> None:
    sizes = collections.Counter({each.name: math.prod(each.dims) for each in graph.initializer})
    in_convs = {node.input[1] for node in network if node.op_type == "Conv"}
    if (share := sum(sizes[name] for name in in_convs) / max(sizes.total(), 1)) < _MIN_SHARE:
        raise UserError(
            f"int8 for ONNX quantises convolutions, and only {share:.0%} of this model's weights "
            "are in those. Leave export.precision out, or train with --config=realtime."
        )
