"""One SGD step of DeepLabV3 ResNet-50 at 512x512, batch 2: tuned, stock Keras and torchvision."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.contenders import Step, compare

CLASSES, SIZE, BATCH, PARAMETERS = 21, 512, 2, 39_638_869


def batch() -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    images = random.uniform(0, 255, (BATCH, SIZE, SIZE, 3)).astype(np.float32)
    return images, random.choice([*range(CLASSES), 255], (BATCH, SIZE, SIZE))


def keras_step(*, stock: bool = False, recompute: bool = False, policy: str = "float32") -> Step:
    """All get the recipes' start-up, allocator included, so that only the layers differ."""
    from zoo.config.command_line import import_tensorflow

    import_tensorflow(verbose=False)
    import keras

    from zoo import models, ops

    keras.mixed_precision.set_global_policy(policy)
    model = models.DeepLabV3(CLASSES, models.ResNet50(output_stride=16, recompute=recompute))
    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == PARAMETERS
    model.compile(keras.optimizers.SGD(0.01, momentum=0.9))
    step = functools.partial(model.train_on_batch, *batch())
    return ops.stock_kernels()(step) if stock else step


def torchvision_step() -> Step:
    import torch
    from torchvision.models import resnet50
    from torchvision.models.segmentation.deeplabv3 import DeepLabHead

    resnet = resnet50(replace_stride_with_dilation=[False, False, True])
    model = torch.nn.Sequential(
        *list(resnet.children())[:-2], DeepLabHead(2048, CLASSES, (6, 12, 18))
    )
    model.to(memory_format=torch.channels_last)
    assert sum(weight.numel() for weight in model.parameters()) == PARAMETERS
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    images, masks = map(torch.from_numpy, batch())

    def step() -> float:
        optimizer.zero_grad()
        logits = model(images.permute(0, 3, 1, 2) / 128 - 1)
        logits = torch.nn.functional.interpolate(logits, (SIZE, SIZE), mode="bilinear")
        loss = torch.nn.functional.cross_entropy(logits, masks, ignore_index=255)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


if __name__ == "__main__":
    contenders: dict[str, Callable[[], Step]] = {
        "tuned": keras_step,
        "recomputing": functools.partial(keras_step, recompute=True),
        "stock": functools.partial(keras_step, stock=True),
        "torchvision": torchvision_step,
    }
    cpu = Path("/proc/cpuinfo")
    if cpu.exists() and "avx512_bf16" in cpu.read_text():  # Other CPUs only emulate it.
        contenders["bfloat16"] = functools.partial(keras_step, policy="mixed_bfloat16")
    compare("benchmarks.segmentation_step", {"DeepLabV3": contenders})
