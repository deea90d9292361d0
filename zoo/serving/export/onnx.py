"""An ONNX file, by way of tf2onnx."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo import files
from zoo.serving.export import onnx_int8
from zoo.serving.export.job import Job, Runner, portable

MARKER = "model.onnx"
NEEDS = ("tf2onnx", "onnxruntime")
_OPSET = 18
_OUTPUT = "output_"
_OPEN_END = 10**9


def write(job: Job, folder: Path) -> None:
    import onnx

    function, inputs = job.signatures["serving_default"]
    taken = {each.name for each in inputs}

    def with_own_names(*arguments: tf.Tensor) -> dict[str, tf.Tensor]:
        """Renames an output that has an input's name, which ONNX forbids."""
        return {_OUTPUT * (k in taken) + k: each for k, each in function(*arguments).items()}

    model = _convert(portable(with_own_names, inputs, low_flop=job.for_cpu).get_concrete_function())
    _rename_loop_invariants(model.graph)
    _open_the_slices(model.graph)
    names = json.dumps(json.loads(job.metadata)["class_names"], ensure_ascii=False)
    onnx.helper.set_model_props(model, {"class_names": names, "model.json": job.metadata})
    files.write_text(folder / "model.json", job.metadata)
    if job.precision == "int8":
        onnx_int8.quantize(model, job.calibration, folder / MARKER)
    else:
        (folder / MARKER).write_bytes(model.SerializeToString())


def load(folder: Path, threads: int | None = None) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    session = onnxruntime.InferenceSession(folder / MARKER, options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_outputs()]
    keys = [name.removeprefix(_OUTPUT) for name in names]
    return lambda inputs: dict(zip(keys, session.run(names, inputs), strict=True))


def _rename_loop_invariants(graph: Any) -> None:
    """OpenVINO refuses a loop whose body returns one of its inputs under the same name."""
    import onnx

    for body in (node.attribute[0].g for node in graph.node if node.op_type == "Loop"):
        inputs = {each.name for each in body.input}
        for output in (each for each in body.output if each.name in inputs):
            before, output.name = output.name, f"{output.name}_unchanged"
            body.node.append(onnx.helper.make_node("Identity", [before], [output.name]))
        _rename_loop_invariants(body)


def _open_the_slices(graph: Any) -> None:
    """Marks open ends as ONNX does. OpenVINO would take tf2onnx's mark for a size to allocate."""
    from onnx import numpy_helper

    ends = {node.input[2] for node in graph.node if node.op_type == "Slice"}
    for constant in (each for each in graph.initializer if each.name in ends):
        values = numpy_helper.to_array(constant)
        opened = np.where(values == _OPEN_END, np.iinfo(values.dtype).max, values)
        constant.CopyFrom(numpy_helper.from_array(opened, constant.name))


def _convert(function: Any) -> Any:
    """Runs tf2onnx's steps with fewer optimizers, since each leaks a copy of the weights."""
    from tf2onnx import convert, optimizer, tf_loader, tfonnx

    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    inputs, outputs = (
        [each.name for each in tensors if each.dtype != tf.resource]
        for tensors in (function.inputs, function.outputs)
    )
    with tf.device("CPU:0"):
        frozen = tf_loader.from_function(function, inputs, outputs)
        with tf.Graph().as_default() as source:
            tf.import_graph_def(frozen, name="")
            graph = tfonnx.process_tf_graph(
                source,
                opset=_OPSET,
                input_names=inputs,
                output_names=outputs,
                tensors_to_rename=convert.tensor_names_from_structed(function, inputs, outputs),
            )
    passes = {
        "transposes": optimizer.TransposeOptimizer,
        "constants": optimizer.ConstFoldOptimizer,
        "duplicates": optimizer.MergeDuplicatedNodesOptimizer,
        "identities": optimizer.IdentityOptimizer,
        "neighbors": optimizer.BackToBackOptimizer,
    }
    return optimizer.optimize_graph(graph, catch_errors=False, optimizers=passes).make_model("zoo")
