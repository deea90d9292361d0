"""One 512x512 image through exported ResNet-50 models and through torchvision's, in float32.

Each goes from uint8 pixels to labels or boxes. The weights are random, so torchvision's RetinaNet
has no box for NMS; ours runs it on a fixed number.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.contenders import Step, compare

_CLASSES, _SIDE = 21, 512
_IMAGES = np.random.default_rng(0).integers(0, 256, (1, _SIDE, _SIDE, 3), np.uint8)


def exported(name: str, format: str, *, for_cpu: bool = False) -> Step:
    from zoo.config.command_line import import_tensorflow

    import_tensorflow(verbose=False)
    from zoo import models, serving
    from zoo.serving.export.exporter import FORMATS

    predictor: serving.SegmentationPredictor | serving.DetectionPredictor
    if name == "DeepLabV3":
        segmenter = models.DeepLabV3(_CLASSES, models.ResNet50(output_stride=16), image_size=_SIDE)
        predictor, key = serving.SegmentationPredictor(segmenter), "images"
    else:
        detector = models.RetinaNet(_CLASSES, models.ResNet50(), image_size=_SIDE)
        predictor, key = serving.DetectionPredictor(detector), "inputs"
    for weight in predictor.model.weights:
        if weight.name == "gamma":  # A converter would drop the branches that start at zero.
            weight.assign(np.full(weight.shape, 0.9))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, format)
        serving.export_model(
            predictor, path, format, input_size=(_SIDE, _SIDE), images=[*_IMAGES], for_cpu=for_cpu
        )
        return functools.partial(FORMATS[format].load(path), {key: _IMAGES})


def eager(name: str) -> Step:
    import torch
    from torchvision.models import detection, resnet50
    from torchvision.models.segmentation.deeplabv3 import DeepLabHead

    if name == "DeepLabV3":
        resnet = resnet50(replace_stride_with_dilation=[False, False, True])
        head = DeepLabHead(2048, _CLASSES, (6, 12, 18))
        model = torch.nn.Sequential(*list(resnet.children())[:-2], head)
    else:
        sizes = {"min_size": _SIDE, "max_size": _SIDE}
        model = detection.retinanet_resnet50_fpn(
            weights_backbone=None, num_classes=_CLASSES, **sizes
        )
    model.eval().to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def step() -> object:
        images = torch.from_numpy(_IMAGES).permute(0, 3, 1, 2) / 255
        if name == "RetinaNet":
            return model(list(images))
        return torch.nn.functional.interpolate(model(images), _SIDE, mode="bilinear").argmax(1)

    return step


if __name__ == "__main__":
    races = {
        name: {
            "onnx_for_cpu": functools.partial(exported, name, "onnx", for_cpu=True),
            **{
                each: functools.partial(exported, name, each)
                for each in ("onnx", "litert", "saved_model")
            },
            "torchvision": functools.partial(eager, name),
        }
        for name in ("DeepLabV3", "RetinaNet")
    }
    compare("benchmarks.inference", races)
