"""One SGD step of DeepLabV3 ResNet-50 at 512x512, batch 2: tuned, stock Keras and torchvision.

Each contender lives in a process of its own, and they take steps in turn.
"""

import argparse
import functools
import resource
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

from benchmarks import timing

CLASSES, SIZE, BATCH, PARAMETERS = 21, 512, 2, 39_638_869


def batch() -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    images = random.uniform(0, 255, (BATCH, SIZE, SIZE, 3)).astype(np.float32)
    return images, random.choice([*range(CLASSES), 255], (BATCH, SIZE, SIZE))


def keras_step(*, stock: bool) -> Callable[[], object]:
    """Both get the recipes' start-up, allocator included, so that only the layers differ."""
    from zoo.config.command_line import import_tensorflow

    import_tensorflow(verbose=False)
    import keras

    from zoo import models, ops

    model = models.DeepLabV3(CLASSES, models.ResNet50(output_stride=16))
    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == PARAMETERS
    model.compile(keras.optimizers.SGD(0.01, momentum=0.9))
    step = functools.partial(model.train_on_batch, *batch())
    return ops.stock_kernels()(step) if stock else step


def torchvision_step() -> Callable[[], object]:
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


CONTENDERS: dict[str, Callable[[], Callable[[], object]]] = {
    "tuned": functools.partial(keras_step, stock=False),
    "stock": functools.partial(keras_step, stock=True),
    "torchvision": torchvision_step,
}


def serve(name: str) -> None:
    """Takes a step for each line of input, and answers with its peak memory in GB."""
    step = CONTENDERS[name]()
    for _ in sys.stdin:
        step()
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, flush=True)


class Contender:
    def __init__(self, name: str) -> None:
        command = [sys.executable, "-m", "benchmarks.training_step", f"--serve={name}"]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        began = time.perf_counter()
        self.step()
        self.first_step_seconds = time.perf_counter() - began
        self.step()

    def step(self) -> None:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(b"\n")
        self.peak_gigabytes = float(self.process.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--against", nargs="*", default=["stock", "torchvision"], choices=CONTENDERS
    )
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve(arguments.serve)
        return

    contenders = {name: Contender(name) for name in ["tuned", *arguments.against]}
    steps = {name: contender.step for name, contender in contenders.items()}
    timing.report(timing.alternate(steps, arguments.rounds), "tuned")
    for name, contender in contenders.items():
        print(
            f"{name}: {contender.peak_gigabytes:.1f} GB at the peak, "
            f"{contender.first_step_seconds:.0f} s from launch to the end of the first step"
        )
        contender.process.communicate()


if __name__ == "__main__":
    main()
