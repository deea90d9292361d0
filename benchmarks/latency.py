"""Whole exported files in ONNX Runtime on one thread, taking turns with their peers.

The weights are random, and no threshold applies, so NMS always has its most candidates. YOLO26n
takes part if Ultralytics is installed. It is under the AGPL, and is only run.
"""

import argparse
import functools
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import timing
from zoo.config.command_line import import_tensorflow

Files = Iterator[tuple[str, Path]]

FRAME, _SQUARE = (480, 640), (512, 512)
_REALTIME = {"realtime": ("MobileNetV4ConvSmall", 96), "large": ("MobileNetV3Large100", 128)}
_YOLO = """
from ultralytics import YOLO
YOLO("yolo26n.yaml").export(format="onnx", imgsz=(480, 640), simplify=False)
"""
_LR_ASPP = """
import torch
from torchvision.models.segmentation import lraspp_mobilenet_v3_large
model = lraspp_mobilenet_v3_large(weights_backbone=None).eval()
torch.onnx.export(model, torch.zeros(1, 3, 512, 512), "lraspp.onnx", dynamo=False)
"""


def detectors(folder: Path) -> Files:
    """The real-time detectors with 80 classes, on a frame of 480x640."""
    from zoo import models

    if importlib.util.find_spec("ultralytics"):
        yield "YOLO26n", _of_peer(_YOLO, folder / "yolo26n.onnx")
    for name, (kind, filters) in _REALTIME.items():
        backbone = models.create(kind, include_head=False)
        model = models.DenseDetector(80, backbone, filters=filters, image_size=640)
        yield name, exported(model, folder / name)
        yield f"{name}, int8", exported(model, folder / f"{name}_int8", "int8")


def other_tasks(folder: Path) -> Files:
    """The real-time models of oriented boxes and keypoints, each beside a plain detector."""
    from zoo import models
    from zoo.data.skeletons import COCO_PERSON

    kind, filters = _REALTIME["realtime"]
    for name, classes, options in (
        ("DenseDetector", 15, {}),
        ("OrientedDetector", 15, {}),
        ("DenseDetector", 1, {}),
        ("KeypointDetector", 1, {"keypoint_names": COCO_PERSON.names}),
    ):
        backbone = models.create(kind, include_head=False)
        sizes = {"num_classes": classes, "filters": filters, "image_size": 640}
        model = models.create(name, backbone=backbone, **sizes, **options)
        yield f"{name}, {classes} classes", exported(model, folder / f"{name}{classes}")


def segmenters(folder: Path) -> Files:
    """The real-time segmenters with 21 classes, at 512x512. The peer stops at the logits."""
    from zoo import models

    yield "LR-ASPP", _of_peer(_LR_ASPP, folder / "lraspp.onnx")
    for name, (kind, filters) in _REALTIME.items():
        backbone = models.create(kind, include_head=False)
        model = models.LiteUNet(21, backbone, filters=filters, image_size=512)
        yield name, exported(model, folder / name)


def exported(model: Any, folder: Path, precision: str = "float32") -> Path:
    """Writes a detector or a segmenter as ONNX, unchecked, and returns the file."""
    from zoo import models, serving
    from zoo.tasks.objects import ObjectTask
    from zoo.tasks.task import of_model

    predictor: serving.Predictor
    if isinstance(task := of_model(type(model)), ObjectTask):
        predictor = task.predictor_class(model, models.Selection(score_threshold=0))
    else:
        predictor = serving.SegmentationPredictor(model)
    options = {"precision": precision, "images": [_image(FRAME)], "is_checked": False}
    serving.export_model(predictor, folder, "onnx", **options)  # type: ignore[arg-type]
    return folder / "model.onnx"


def _of_peer(script: str, path: Path) -> Path:
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
    environment = os.environ | offline | {"YOLO_CONFIG_DIR": str(path.parent)}
    command = [sys.executable, "-c", script]
    subprocess.run(command, cwd=path.parent, env=environment, capture_output=True, check=True)
    return path


def _image(size: tuple[int, int]) -> np.ndarray:
    from zoo.data.demo.scenes import Scene

    return Scene(0, *size).frame().image


def runner(path: Path, size: tuple[int, int]) -> Callable[[], object]:
    """A peer gets its input as floats with the channels first, and is not timed on that work."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    (spec,), images = session.get_inputs(), _image(size)[None]
    if "float" in spec.type:
        images = np.ascontiguousarray(images.transpose(0, 3, 1, 2) / np.float32(255))
    return functools.partial(session.run, None, {spec.name: images})


_GROUPS = {
    "detectors": (detectors, FRAME),
    "other_tasks": (other_tasks, FRAME),
    "segmenters": (segmenters, _SQUARE),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--groups", nargs="*", default=list(_GROUPS), choices=_GROUPS)
    arguments = parser.parse_args()
    import_tensorflow(verbose=False)
    for make, size in (_GROUPS[name] for name in arguments.groups):
        with tempfile.TemporaryDirectory() as folder:
            paths = dict(make(Path(folder)))
            runners = {name: runner(path, size) for name, path in paths.items()}
            timing.alternate(runners, 2)
            timing.report(timing.alternate(runners, arguments.rounds), next(iter(paths)))
            print(", ".join(f"{k}: {v.stat().st_size / 1e6:.1f} MB" for k, v in paths.items()))


if __name__ == "__main__":
    main()
