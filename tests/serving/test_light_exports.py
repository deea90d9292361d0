"""A real-time run: its ONNX files in float32 and int8, OpenVINO, and `zoo benchmark`."""

import json
import math
import re
import shutil

import numpy as np
import onnx
import pytest

import zoo
from tests.support import detectors, processes, runs
from tests.support.commands import zoo_command
from tests.support.runtimes import in_openvino
from tests.support.tensors import liven
from zoo import models, serving
from zoo.data.demo.scenes import Scene
from zoo.data.demo.voc_folder import write_scenes
from zoo.errors import UserError
from zoo.serving.export import litert, onnx_int8
from zoo.serving.export import onnx as onnx_format

pytestmark = pytest.mark.slow

IMAGES = np.stack([Scene(seed, 70, 100).frame().image for seed in range(2)])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It has learnt a little, so that there is a score to lose."""
    root = tmp_path_factory.mktemp("light")
    write_scenes(root / "scenes", train=24, val=24, size=(64, 96))
    small = {"backbone": "Frond", "backbone_weights": "none", "model_kwargs": {"filters": 32}}
    steps = {"image_size": 96, "epochs": 1, "steps_per_epoch": 150, "learning_rate": 0.02}
    settings = {"schedule.warmup_steps": 5, "optimizer.backbone_rate_scale": 1}
    zoo.train(
        "detection",
        root / "scenes",
        config="realtime",
        model_name="DenseDetector",
        model_dir=root / "run",
        settings=settings,
        **small | steps,
    )
    assert runs.scores(root / "run")["ap"] > 0.2
    return root / "run"


@pytest.fixture(scope="module")
def exported(run):
    """Returns the folder of each precision, and what the int8 export printed."""
    flags = "export", f"--model={run}", "--export_format=onnx"
    zoo_command(*flags)
    int8 = "--set=export.precision=int8", "--set=export.max_score_drop=0.05"
    printed = zoo_command(*flags, *int8, f"--output_dir={run / 'int8'}")
    return {"float32": run / "export/onnx", "int8": run / "int8/onnx"}, printed


def test_int8_has_a_scale_for_each_channel_and_is_scored(exported):
    folders, printed = exported
    model = onnx.load(folders["int8"] / "model.onnx")
    constants = {each.name: each for each in model.graph.initializer}
    kernels = [
        [constants[name] for name in node.input[:2]]
        for node in model.graph.node
        if node.op_type == "DequantizeLinear"
        and math.prod(getattr(constants.get(node.input[0]), "dims", ())[1:]) > 1
    ]
    assert len(kernels) > 20
    assert all(k.data_type == onnx.TensorProto.INT8 and s.dims == k.dims[:1] for k, s in kernels)
    assert "class_names" in {each.key for each in model.metadata_props}
    int8, float32 = re.search(r"ap is (\S+), against (\S+) in float32, on 24", printed).groups()
    assert float(int8) == pytest.approx(float(float32), abs=0.05) and float(float32) > 0.03


def test_an_int8_export_that_has_lost_its_score_is_not_kept(run, exported, tmp_path, monkeypatch):
    """Calibrated on a flat grey image, its activations saturate."""
    quantize = onnx_int8.quantize
    grey = [{"inputs": np.full((1, 64, 96, 3), 116, np.uint8)}]
    monkeypatch.setattr(onnx_int8, "quantize", lambda model, _, path: quantize(model, grey, path))
    earlier = shutil.copytree(exported[0]["float32"], tmp_path / "onnx") / "model.onnx"
    before = earlier.read_bytes()
    with pytest.raises(UserError, match=r"In int8, ap falls from .*\.max_score_drop=0\.\d"):
        zoo.load(run).export("onnx", output_dir=tmp_path, settings={"export.precision": "int8"})
    assert earlier.read_bytes() == before


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_openvino_runs_the_file(precision, exported):
    folder = exported[0][precision]
    runners = onnx_format.load(folder), in_openvino(folder)
    expected, found = (run({"inputs": IMAGES}) for run in runners)
    assert expected["num_detections"].min() > 0
    if precision == "float32":
        for name, array in expected.items():
            np.testing.assert_allclose(found[name], array, atol=1e-2)
    best = (each["detection_scores"][:, 0] for each in (found, expected))
    np.testing.assert_allclose(*best, atol=0.05)


def test_litert_in_int8_decodes_in_float(run, tmp_path):
    """The converter would round the scores to 256ths, and the boxes to 256 places."""
    settings = {"export.precision": "int8", "export.input_size": "70x100"}
    settings |= {"export.max_score_drop": 0.05}
    path = zoo.load(run, threshold=0.001).export("litert", output_dir=tmp_path, settings=settings)
    found = [litert.load(path.parent)({"inputs": image[None]}) for image in IMAGES]
    assert len(np.unique([each["original_boxes"] for each in found])) > 2 * 256
    assert np.any(256 * found[0]["detection_scores"] % 1)


def test_a_mistyped_data_dir_is_not_passed_over(run):
    with pytest.raises(SystemExit) as stop:
        zoo_command("export", f"--model={run}", "--data_dir=typo")
    assert "typo does not exist" in stop.value.__notes__[0]


def test_a_transformer_is_not_passed_off_as_int8(tmp_path):
    model = liven(models.Classifier(3, detectors.small_vit(depth=1), image_size=32))
    predictor = serving.ClassificationPredictor(model)
    with pytest.raises(UserError, match="quantises convolutions"):
        serving.export_model(predictor, tmp_path, "onnx", precision="int8", images=list(IMAGES))


def test_the_benchmark_has_a_row_for_each_format_and_precision(run, tmp_path):
    command = "from zoo_recipes import command; import tests.support.detectors; command.main()"
    flags = f"--model={run}", f"--output_dir={tmp_path}"
    printed = processes.run("-c", command, "benchmark", *flags)
    rows = {
        (row["format"], row["precision"]): row
        for row in json.loads((tmp_path / "benchmark.json").read_text())
    }
    assert len(rows) == 6 and all(row["milliseconds"] > 0 for row in rows.values())
    assert rows["litert", "int8"]["megabytes"] < rows["litert", "float32"]["megabytes"]
    for format in "saved_model", "onnx", "litert":
        assert rows[format, "float32"]["score"] == pytest.approx(runs.scores(run)["ap"], abs=2e-3)
        assert re.search(rf"^{format} +float32 +[\d.]+ +[\d.]+ +0\.\d+$", printed, re.M)


def test_the_benchmark_names_a_missing_package_once(run, tmp_path):
    missing = "import sys; sys.modules['onnxruntime'] = sys.modules['ai_edge_litert'] = None"
    command = "from zoo_recipes import command; import tests.support.detectors; command.main()"
    flags = f"--model={run}", f"--output_dir={tmp_path}"
    printed = processes.run("-c", f"{missing}; {command}", "benchmark", *flags)
    assert printed.count("'.[onnx]'") == printed.count("'.[litert]'") == 1
    (row,) = json.loads((tmp_path / "benchmark.json").read_text())
    assert row["format"] == "saved_model"
