"""A LiteRT (TensorFlow Lite) file of built-in ops alone."""

import os
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo import console, files
from zoo.serving.export.int8_nodes import Node, between_layers
from zoo.serving.export.job import Job, Runner, portable
from zoo.serving.results.base import Arrays

MARKER = "model.tflite"
NEEDS = ("ai_edge_litert.interpreter",)


def write(job: Job, folder: Path) -> None:
    with console.silenced(), warnings.catch_warnings(action="ignore"):
        content = _convert(job)
    files.write_text(folder / "model.json", job.metadata)
    (folder / MARKER).write_bytes(content)
    with zipfile.ZipFile(folder / MARKER, "a") as appended:  # LiteRT's way to attach a file.
        appended.writestr("model.json", job.metadata)


def load(folder: Path, threads: int | None = None) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    content = (folder / MARKER).read_bytes()
    interpreter = Interpreter(model_content=content, num_threads=threads or os.cpu_count())
    serve = interpreter.get_signature_runner()

    def run(inputs: Arrays) -> Arrays:
        with console.silenced():
            return serve(**inputs)

    return run


def _convert(job: Job) -> bytes:
    module = tf.Module()
    module.weights = [variable.value for variable in job.model.variables]
    module.serve = portable(*job.signatures["serving_default"])
    functions = [module.serve.get_concrete_function()]
    kind = _Calibrator if job.precision == "int8" else tf.lite.TFLiteConverter
    converter = kind.from_concrete_functions(functions, module)
    if job.precision == "float32":
        return converter.convert()
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if job.precision == "float16":
        converter.target_spec.supported_types = [tf.float16]
        return converter.convert()
    converter.representative_dataset = lambda: iter(job.calibration)
    debugger = tf.lite.experimental.QuantizationDebugger(
        converter=converter, debug_dataset=converter.representative_dataset
    )
    debugger.options = tf.lite.experimental.QuantizationDebugOptions(
        denylisted_nodes=_float_tensors(debugger.calibrated_model)
    )
    return _without_round_trips(debugger.get_nondebug_quantized_model())


class _Calibrator(tf.lite.TFLiteConverter):
    """Converts to float32, with each tensor's range. TensorFlow's calibrator crashes on a loop."""

    def convert(self) -> bytes:
        from ai_edge_litert import schema_py_generated as schema
        from ai_edge_litert.interpreter import Interpreter
        from ai_edge_litert.tools import flatbuffer_utils

        calls, self.representative_dataset = self.representative_dataset(), None  # type: ignore[has-type]
        self.optimizations: list[Any] = []
        content = super().convert()
        model: Any = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
        graph = model.subgraphs[0]
        made = {*graph.inputs, *(index for each in graph.operators for index in each.outputs)}
        used = {*graph.outputs, *(index for each in graph.operators for index in each.inputs)}
        floats = [e for e in made & used if graph.tensors[e].type == schema.TensorType.FLOAT32]
        ranges = np.tile([np.inf, -np.inf], (len(graph.tensors), 1))

        interpreter = Interpreter(model_content=content, experimental_preserve_all_tensors=True)
        serve = interpreter.get_signature_runner()
        for inputs in calls:
            serve(**inputs)
            for index in floats:
                values, (low, high) = interpreter.get_tensor(index), ranges[index]
                ranges[index] = values.min(initial=low), values.max(initial=high)
        for index in floats:
            quantization = graph.tensors[index].quantization = schema.QuantizationParametersT()
            quantization.min, quantization.max = ranges[index, :, None].tolist()
        return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _float_tensors(content: bytes) -> list[str]:
    """Names the outputs of the operators that are not to be quantised."""
    from ai_edge_litert import schema_py_generated as schema

    model: Any = schema.ModelT.InitFromPackedBuf(content)
    graph, kinds = model.subgraphs[0], schema.BuiltinOperator
    layers = kinds.CONV_2D, kinds.DEPTHWISE_CONV_2D, kinds.TRANSPOSE_CONV, kinds.FULLY_CONNECTED

    def is_layer(operator: Any) -> bool:
        """Box voting multiplies two matrices too, but neither is a constant."""
        kind = model.operatorCodes[operator.opcodeIndex].builtinCode
        return kind in layers and (
            model.buffers[graph.tensors[operator.inputs[1]].buffer].data is not None
        )

    nodes = [Node(is_layer(each), each.inputs, each.outputs) for each in graph.operators]
    floats = [e for e, is_int8 in zip(nodes, between_layers(nodes), strict=True) if not is_int8]
    return [graph.tensors[index].name.decode() for node in floats for index in node.outputs]


def _without_round_trips(content: bytes) -> bytes:
    """Removes the conversions to int8 and straight back that the converter leaves in float parts.

    They would round a detector's boxes and scores to 256 levels.
    """
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.tools import flatbuffer_utils

    model: Any = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    graph, kinds = model.subgraphs[0], schema.BuiltinOperator
    origins: dict[int, int] = {}  # The float tensor that each of these is a mere conversion of.
    bypasses: dict[int, int] = {}
    for operator in graph.operators:
        kind, source = model.operatorCodes[operator.opcodeIndex].builtinCode, operator.inputs[0]
        is_from_float = graph.tensors[source].type == schema.TensorType.FLOAT32
        if kind == kinds.QUANTIZE and (is_from_float or source in origins):
            origins[operator.outputs[0]] = origins.get(source, bypasses.get(source, source))
        elif kind == kinds.DEQUANTIZE and source in origins:
            bypasses[operator.outputs[0]] = origins[source]
        operator.inputs = [bypasses.get(each, each) for each in operator.inputs]

    graph.outputs = [bypasses.get(each, each) for each in graph.outputs]
    for output in model.signatureDefs[0].outputs:
        output.tensorIndex = bypasses.get(output.tensorIndex, output.tensorIndex)
    needed, kept = set(graph.outputs), []
    for operator in reversed(graph.operators):
        if needed.intersection(operator.outputs):
            needed.update(operator.inputs)
            kept.append(operator)
    graph.operators = kept[::-1]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))
