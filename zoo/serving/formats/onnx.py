"""An ONNX file, by way of tf2onnx."""

import json
import logging
from pathlib import Path

import tensorflow as tf

from zoo import files
from zoo.serving.formats.job import Job, Runner, portable

MARKER = "model.onnx"
NEEDS = ("tf2onnx", "onnxruntime")
_OPSET = 18
_OUTPUT = "output_"


def write(job: Job, folder: Path) -> None:
    import onnx
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    function, inputs = job.signatures["serving_default"]
    taken = {each.name for each in inputs}

    def with_own_names(*arguments: tf.Tensor) -> dict[str, tf.Tensor]:
        """In ONNX, an output cannot be called as an input is."""
        return {_OUTPUT * (k in taken) + k: each for k, each in function(*arguments).items()}

    model, _ = tf2onnx.convert.from_function(portable(with_own_names, inputs), inputs, opset=_OPSET)
    names = json.dumps(json.loads(job.facts)["class_names"], ensure_ascii=False)
    onnx.helper.set_model_props(model, {"class_names": names, "model.json": job.facts})
    files.write_text(folder / "model.json", job.facts)
    (folder / MARKER).write_bytes(model.SerializeToString())


def load(folder: Path) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(folder / MARKER, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_outputs()]
    keys = [name.removeprefix(_OUTPUT) for name in names]
    return lambda inputs: dict(zip(keys, session.run(names, inputs), strict=True))
