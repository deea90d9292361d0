"""RF-DETR and EoMT beside transformers in float32, with random weights of the published sizes.

A race runs from a photo's pixels to its boxes, masks or segments, or through the network alone.
"""

import functools
import multiprocessing
import os
import sys
import tempfile

import numpy as np
from matplotlib import cbook
from PIL import Image

from benchmarks import parity, random_weights
from benchmarks.contenders import Step, compare
from zoo.hub.catalogue import PRETRAINED

_NAMES = "rfdetr_nano_coco", "rfdetr_seg_nano_coco", "eomt_small640_coco_panoptic"
_PHOTO = Image.open(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
_THRESHOLD = 0.5


def ours(name: str, is_whole: bool) -> Step:
    from zoo.config.command_line import import_tensorflow

    import_tensorflow(verbose=False)
    import tensorflow as tf

    import zoo

    loaded = zoo.load(name)
    if is_whole:
        return functools.partial(loaded.predict, np.array(_PHOTO))

    @tf.function(autograph=False)
    def network(images: tf.Tensor) -> object:
        model = loaded.model
        inputs = model.backbone.features(images) if "rfdetr" in name else images
        classes, boxes, masks = model.predictions(inputs)[-1]
        return classes, boxes, masks and masks.logits()

    return functools.partial(network, tf.cast(_square(name), tf.float32))


def peer(name: str, is_whole: bool) -> Step:
    import torch
    import transformers

    model, (side, _) = parity.load_peer(name), PRETRAINED[name].config["image_size"]
    if not is_whole:
        return torch.inference_mode()(functools.partial(model, parity.peer_input(_square(name))))
    photo, sizes = np.array(_PHOTO), [_PHOTO.size[::-1]]
    if "eomt" in name:
        processor = transformers.EomtImageProcessor(do_pad=True)
        finish = functools.partial(processor.post_process_panoptic_segmentation, target_sizes=sizes)
    else:
        processor = transformers.RfDetrImageProcessor(size={"height": side, "width": side})
        kind = "instance_segmentation" if "seg" in name else "object_detection"
        method = getattr(processor, f"post_process_{kind}")
        finish = functools.partial(method, threshold=_THRESHOLD, target_sizes=sizes, top_k=100)
    return torch.inference_mode()(lambda: finish(model(**processor(photo, return_tensors="pt"))))


def _square(name: str) -> np.ndarray:
    return np.array(_PHOTO.resize(PRETRAINED[name].config["image_size"]))[None]


def main() -> None:
    races = {
        name + " network" * (not is_whole): {
            "zoo": functools.partial(ours, name, is_whole),
            "transformers": functools.partial(peer, name, is_whole),
        }
        for name in _NAMES
        for is_whole in (True, False)
    }
    with tempfile.TemporaryDirectory() as cache:
        if not any(each.startswith("--serve") for each in sys.argv):
            os.environ["HF_HUB_CACHE"] = cache
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.map(random_weights.write, _NAMES)
        compare("benchmarks.transformers_inference", races)


if __name__ == "__main__":
    main()
