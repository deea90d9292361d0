"""DETR and SAM beside transformers, from a photo's pixels to boxes or a mask, in float32.

Each step is on a new image, so that SAM encodes it.
"""

import functools
import itertools

import numpy as np
from matplotlib import cbook
from PIL import Image

from benchmarks.contenders import Step, compare
from zoo.hub.catalogue import PRETRAINED

_DETR, _SAM = "detr_resnet50_coco", "sam_vit_base"
_PHOTO = np.array(Image.open(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))))
_PHOTOS = itertools.cycle([_PHOTO, _PHOTO[:, ::-1].copy()])
_BOX = [160, 20, 370, 340]


def ours(name: str) -> Step:
    from zoo.config.command_line import import_tensorflow

    import_tensorflow(verbose=False)
    import zoo

    model, prompt = zoo.load(name), [_BOX] if name == _SAM else []
    return lambda: model.predict(next(_PHOTOS), *prompt)


def peer(name: str) -> Step:
    import torch
    import transformers

    source = PRETRAINED[name].source
    kind = transformers.SamModel if name == _SAM else transformers.DetrForObjectDetection
    processor, model = (
        each.from_pretrained(source.repository, revision=source.revision)
        for each in (transformers.AutoProcessor, kind)
    )

    def detect() -> object:
        outputs = model(**processor(next(_PHOTOS), return_tensors="pt"))
        return processor.post_process_object_detection(outputs, 0.5, [_PHOTO.shape[:2]])

    def outline() -> object:
        inputs = processor(next(_PHOTOS), input_boxes=[[_BOX]], return_tensors="pt")
        logits = model(**inputs, multimask_output=False).pred_masks
        sizes = inputs.original_sizes, inputs.reshaped_input_sizes
        return processor.post_process_masks(logits, *sizes)

    return torch.inference_mode()(outline if name == _SAM else detect)


if __name__ == "__main__":
    races = {
        name: {"zoo": functools.partial(ours, name), "transformers": functools.partial(peer, name)}
        for name in (_DETR, _SAM)
    }
    compare("benchmarks.pretrained", races)
