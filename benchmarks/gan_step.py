"""One DCGAN step on 64 images of 64x64, beside the same networks and Adam in PyTorch.

PyTorch takes the step as its own example does: the discriminator, and then the generator on the
same fakes. Ours draws new fakes for the generator, and so runs it forward twice.
"""

from typing import Any

import numpy as np

from benchmarks.contenders import Step, compare
from zoo.config.command_line import import_tensorflow

_BATCH, _SIDE, _NOISE = 64, 64, 100
_IMAGES = np.random.default_rng(0).uniform(0, 255, (_BATCH, _SIDE, _SIDE, 3)).astype(np.float32)


def ours() -> Step:
    import_tensorflow(verbose=False)
    from zoo import models

    model = models.DCGAN(image_shape=(_SIDE, _SIDE, 3))
    model.compile()
    return lambda: model.train_on_batch(_IMAGES)


def pytorch() -> Step:
    import torch
    from torch import nn
    from torch.nn.functional import softplus

    def up(inputs: int, outputs: int, stride: int = 2) -> list[Any]:
        conv = nn.ConvTranspose2d(inputs, outputs, 4, stride, stride - 1, bias=False)
        return [conv, nn.BatchNorm2d(outputs), nn.ReLU(True)]

    def down(inputs: int, outputs: int) -> list[Any]:
        conv = nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False)
        return [conv, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2, True)]

    generator = nn.Sequential(
        *up(_NOISE, 512, 1), *up(512, 256), *up(256, 128), *up(128, 64), up(64, 3)[0], nn.Tanh()
    ).to(memory_format=torch.channels_last)
    judge = nn.Sequential(
        *down(3, 64)[::2], *down(64, 128), *down(128, 256), *down(256, 512), nn.Conv2d(512, 1, 4)
    ).to(memory_format=torch.channels_last)
    for_generator, for_judge = (
        torch.optim.Adam(each.parameters(), 2e-4, (0.5, 0.999)) for each in (generator, judge)
    )
    real = torch.from_numpy(_IMAGES / 127.5 - 1).permute(0, 3, 1, 2)

    def step() -> None:
        fakes = generator(torch.randn(_BATCH, _NOISE, 1, 1))
        for_judge.zero_grad()
        (softplus(-judge(real)) + softplus(judge(fakes.detach()))).mean().backward()
        for_judge.step()
        for_generator.zero_grad()
        softplus(-judge(fakes)).mean().backward()
        for_generator.step()

    return step


if __name__ == "__main__":
    compare("benchmarks.gan_step", {"DCGAN": {"zoo": ours, "pytorch": pytorch}})
