"""One AdamW step of RetinaNet, Faster and Mask R-CNN beside torchvision's, on the same work.

ResNet-18 with frozen norm and every stage trained; 4 images of 256x320 with 12 objects each;
the R-CNNs keep 1,000 proposals of 2,000 a level and train on 128. A mask fills its box.
"""

import functools

import numpy as np

from benchmarks.contenders import Step, compare

CLASSES, SIZE, BATCH, OBJECTS, REGIONS = 3, (256, 320), 4, 12, 128
RATE, CLIP = 1e-5, 10.0


def batch() -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    corners = random.uniform(0, 180, (BATCH, OBJECTS, 2))
    boxes = np.concatenate([corners, corners + random.uniform(20, 70, corners.shape)], axis=-1)
    return {
        "image": random.uniform(0, 255, (BATCH, *SIZE, 3)).astype(np.float32),
        "boxes": boxes.astype(np.float32),
        "classes": random.integers(0, CLASSES, (BATCH, OBJECTS)),
    }


def zoo_step(name: str) -> Step:
    from zoo.config.command_line import import_tensorflow

    import_tensorflow(verbose=False)
    import keras

    from zoo import models

    options = {} if name == "RetinaNet" else {"sampled_regions": REGIONS}
    backbone = models.ResNet18(norm="frozen")
    model = models.create(name, num_classes=CLASSES, backbone=backbone, **options)
    model.compile(keras.optimizers.AdamW(RATE, global_clipnorm=CLIP))
    masks = {"instance_masks": np.ones((BATCH, OBJECTS, 56, 56), np.float32)}
    return functools.partial(model.train_on_batch, batch() | (masks if name == "MaskRCNN" else {}))


def torchvision_step(name: str) -> Step:
    import torch
    from torchvision.models import detection
    from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
    from torchvision.ops.feature_pyramid_network import LastLevelP6P7

    pyramid = functools.partial(
        resnet_fpn_backbone, backbone_name="resnet18", weights=None, trainable_layers=5
    )
    sizes = {"min_size": SIZE[0], "max_size": SIZE[1]}
    if name == "RetinaNet":
        backbone = pyramid(returned_layers=[2, 3, 4], extra_blocks=LastLevelP6P7(256, 256))
        model, first_label = detection.RetinaNet(backbone, CLASSES, **sizes), 0
    else:
        options = {"box_batch_size_per_image": REGIONS, "rpn_post_nms_top_n_train": 1000}
        kind = getattr(detection, name)
        model, first_label = kind(pyramid(), CLASSES + 1, **sizes, **options), 1
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    given = {key: torch.from_numpy(value) for key, value in batch().items()}
    targets = [
        {"boxes": boxes, "labels": classes + first_label}
        for boxes, classes in zip(given["boxes"], given["classes"], strict=True)
    ]
    for target in targets if name == "MaskRCNN" else []:
        target["masks"] = torch.zeros(OBJECTS, *SIZE, dtype=torch.uint8)
        for index, (left, top, right, bottom) in enumerate(target["boxes"].int()):
            target["masks"][index, top:bottom, left:right] = 1

    def step() -> float:
        optimizer.zero_grad()
        losses = model(list(given["image"].permute(0, 3, 1, 2) / 255), targets)
        loss = torch.stack(list(losses.values())).sum()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), CLIP)
        optimizer.step()
        return loss.item()

    return step


if __name__ == "__main__":
    steps = {"zoo": zoo_step, "torchvision": torchvision_step}
    races = {
        model: {name: functools.partial(step, model) for name, step in steps.items()}
        for model in ("RetinaNet", "FasterRCNN", "MaskRCNN")
    }
    compare("benchmarks.detection_step", races)
