"""Quantises the convolutional network in an ONNX file to 8 bits, with ONNX Runtime's tools."""

import collections
import itertools
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo import console
from zoo.errors import UserError
from zoo.serving.export.calibration import correct_biases, measure_activations
from zoo.serving.export.int8_nodes import Node, between_layers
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

    _require_convs(model.graph)
    nodes = _network(model.graph.node)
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
    _take_shapes_of_copies(path)


def _take_shapes_of_copies(path: Path) -> None:
    """Works around OpenVINO, which gives an int8 conv a wrong bias if its output's shape is read.

    The copy is made by a pooling of 1x1, because OpenVINO sees through an identity.
    """
    import onnx
    from onnxruntime.quantization.onnx_model import ONNXModel

    model = onnx.load(path)
    nodes = model.graph.node
    convs = {e.output[0] for e in nodes if e.op_type == "Conv"}
    codes = {e.output[0] for e in nodes if e.op_type == "QuantizeLinear" and e.input[0] in convs}
    sources = {e.output[0]: e.input[0] for e in nodes if not codes.isdisjoint(e.input)}
    for shape in [e for e in nodes if e.op_type == "Shape" and e.input[0] in sources]:
        source, shape.input[0] = sources[shape.input[0]], f"{shape.name}/copy"
        nodes.append(onnx.helper.make_node("MaxPool", [source], shape.input, kernel_shape=[1, 1]))
    ONNXModel(model).topological_sort()
    path.write_bytes(model.SerializeToString())


def _network(nodes: Sequence[Any]) -> list[Any]:
    """Returns the nodes to quantise."""
    on_maps = [node for node in nodes if node.op_type in _ON_MAPS]
    # An input that is left out has no name.
    graph = [Node(e.op_type == "Conv", [*filter(None, e.input)], e.output) for e in on_maps]
    return list(itertools.compress(on_maps, between_layers(graph)))


def _require_convs(graph: Any) -> None:
    sizes = collections.Counter({each.name: math.prod(each.dims) for each in graph.initializer})
    in_convs = {node.input[1] for node in graph.node if node.op_type == "Conv"}
    if (share := sum(sizes[name] for name in in_convs) / max(sizes.total(), 1)) < _MIN_SHARE:
        raise UserError(
            f"int8 for ONNX quantises convolutions, and only {share:.0%} of this model's weights "
            "are in those. Leave export.precision out, or train with --config=realtime."
        )
