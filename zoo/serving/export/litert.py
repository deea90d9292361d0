"""A LiteRT (TensorFlow Lite) file of built-in ops alone."""

import os
import warnings
import zipfile
from pathlib import Path
from typing import Any

import tensorflow as tf

from zoo import console, files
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
    converter = tf.lite.TFLiteConverter.from_concrete_functions(functions, module)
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
        denylisted_nodes=_after_the_network(debugger.calibrated_model)
    )
    return debugger.get_nondebug_quantized_model()


def _after_the_network(content: bytes) -> list[str]:
    """Names the tensors that feed no conv. They stay float, as 256 levels cannot place a box."""
    from ai_edge_litert import schema_py_generated as schema

    model: Any = schema.ModelT.InitFromPackedBuf(content)
    graph, kinds = model.subgraphs[0], schema.BuiltinOperator
    convs = kinds.CONV_2D, kinds.DEPTHWISE_CONV_2D, kinds.TRANSPOSE_CONV
    needed: set[int] = set()
    names = []
    for operator in reversed(graph.operators):
        is_conv = model.operatorCodes[operator.opcodeIndex].builtinCode in convs
        if is_conv or needed.intersection(operator.outputs):
            needed.update(operator.inputs)
        else:
            names += [graph.tensors[index].name.decode() for index in operator.outputs]
    return names
