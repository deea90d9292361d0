"""Runs an export in a runtime that the package itself does not use."""

import sys


def in_openvino(folder):
    sys.modules["openvino_telemetry"] = None  # Or importing OpenVINO would contact its makers.
    import openvino

    exact = {"INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.Core().compile_model(folder / "model.onnx", "CPU", exact)
    return lambda inputs: {n: each for key, each in model(inputs).items() for n in key.names}
