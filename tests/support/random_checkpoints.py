"""Has transformers write checkpoints of random weights, and say what it makes of some inputs.

It runs in a process of its own: `python -m tests.support.random_checkpoints NAME OUTPUT [full]`
puts the files where the hub's cache would have them.
"""

import sys

import numpy as np

from benchmarks import parity
from benchmarks.random_weights import SMALL_SIDE as SIDE
from benchmarks.random_weights import write
from zoo.hub.catalogue import PRETRAINED

POINTS = np.random.default_rng(0).uniform(0, 1, (4000, 2)).astype(np.float32)
"""Whoever draws N points gets the first N of these."""
STUFF = list(range(75, 133))


def inputs():
    """Two images with objects of 32x32 pixels, as a detector's batch and as maps."""
    random = np.random.default_rng(1)
    corners = np.array([[[4, 8], [40, 50], [60, 10]], [[30, 30], [0, 60], [0, 0]]])
    batch = {
        "image": random.uniform(0, 255, (2, 12, 12, 3)).repeat(8, 1).repeat(8, 2),
        "boxes": np.concatenate([corners, corners + 32], axis=-1),
        "instance_masks": random.integers(0, 2, (2, 3, 4, 4)).repeat(8, 2).repeat(8, 3),
    }
    batch = {key: each.astype(np.float32) for key, each in batch.items()}
    batch["classes"] = np.array([[3, 3, 17], [5, 0, -1]], np.int32)
    planes = np.zeros((2, 3, SIDE, SIDE), np.float32)
    for image, index in np.argwhere(batch["classes"] >= 0):
        left, top = corners[image, index]
        planes[image, index, top : top + 32, left : left + 32] = batch["instance_masks"][
            image, index
        ]
    return batch, planes


def label_maps(background):
    batch, planes = inputs()
    instances = (planes * np.arange(1, 4)[:, None, None]).max(1).astype(np.int32)
    classes = np.pad(batch["classes"], [(0, 0), (1, 0)], constant_values=background)
    return np.stack([own[each] for own, each in zip(classes, instances, strict=True)]), instances


def photo(size):
    return inputs()[0]["image"][0].repeat(3, 0).repeat(3, 1)[: size[0], : size[1]].astype(np.uint8)


def _loss(name, model):
    import torch

    batch, planes = inputs()
    torch.rand = lambda *shape, **_: torch.tensor(POINTS[: shape[1]]).repeat(shape[0], 1, 1)
    pixels, kept = parity.peer_input(batch["image"]), batch["classes"] >= 0
    classes = [own[own >= 0] for own in batch["classes"]]
    masks = [own[mask] for own, mask in zip(planes, kept, strict=True)]
    if "rfdetr" in name:
        rows, boxes = np.array([each.row for each in PRETRAINED[name].classes()]), batch["boxes"]
        boxes = np.concatenate([boxes[..., :2] + 16, boxes[..., 2:] - boxes[..., :2]], -1) / SIDE
        labels = [
            {"class_labels": rows[classes[n]], "boxes": boxes[n][kept[n]], "masks": masks[n]}
            for n in range(2)
        ]
        labels = [{key: torch.tensor(each) for key, each in own.items()} for own in labels]
        return model.train()(pixels, labels=labels).loss
    if "instance" not in name:
        semantic, instances = label_maps(100)
        keys = semantic * 10 + instances * ("panoptic" in name)
        masks = [own == np.unique(own)[:, None, None] for own in keys]
        classes = [np.unique(own) // 10 for own in keys]
    model.attn_mask_probs.fill_(1)
    masks, classes = [torch.tensor(m).float() for m in masks], [torch.tensor(c) for c in classes]
    return model.train()(pixels, masks, [each.long() for each in classes]).loss


def _answer(name, model):
    """Through the whole of its own processing."""
    import transformers

    if "rfdetr" in name:
        image = photo((150, 200))
        processor = transformers.RfDetrImageProcessor(size={"height": SIDE, "width": SIDE})
        outputs = model(processor(image, return_tensors="pt").pixel_values)
        outputs.logits[
            ..., sorted({*range(91)} - {c.row for c in PRETRAINED[name].classes()})
        ] = -99
        return processor.post_process_object_detection(outputs, 0, [image.shape[:2]], 20)[0]
    is_semantic = "coco" not in name
    image = photo((192, 288) if is_semantic else (144, 192))
    size = {"shortest_edge": SIDE, "longest_edge": None if is_semantic else SIDE}
    processor = transformers.EomtImageProcessor(
        size=size, do_split_image=is_semantic, do_pad=not is_semantic
    )
    outputs, sizes = model(**processor(image, return_tensors="pt")), [image.shape[:2]]
    if is_semantic:
        return {"labels": processor.post_process_semantic_segmentation(outputs, sizes)[0]}
    if "instance" in name:
        (found,) = processor.post_process_instance_segmentation(outputs, sizes, 0.3)
    else:
        options = {"threshold": 0.3, "overlap_mask_area_threshold": 0.1, "stuff_classes": STUFF}
        (found,) = processor.post_process_panoptic_segmentation(outputs, sizes, **options)
    listed = {key: [each[key] for each in found["segments_info"]] for key in ("label_id", "score")}
    return {"segments": found["segmentation"], **listed}


def main(name, output, size="small"):
    import torch

    torch.set_grad_enabled(False)
    write(name, size == "full")
    if size != "full":
        outputs, model = parity.peer(name, inputs()[0]["image"][:1]), parity.load_peer(name)
        answer = {f"answer_{key}": each for key, each in _answer(name, model).items()}
        np.savez(output, **outputs, **answer, loss=_loss(name, model))


if __name__ == "__main__":
    main(*sys.argv[1:])
