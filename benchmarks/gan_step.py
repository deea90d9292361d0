"""One step of DCGAN on 64 images of 64x64, and of pix2pix on one pair of 256x256, beside PyTorch.

PyTorch has the same networks and a fused Adam, and takes the step as its own example does: the
discriminator, and then the generator on the same fakes. Ours does too.
"""

from typing import Any

import numpy as np

from benchmarks.contenders import Step, compare
from zoo.config.command_line import import_tensorflow

_BATCH, _SIDE, _NOISE = 64, 64, 100
_IMAGES = np.random.default_rng(0).uniform(0, 255, (_BATCH, _SIDE, _SIDE, 3)).astype(np.float32)
_PAIR = np.random.default_rng(0).uniform(0, 255, (2, 1, 256, 256, 3)).astype(np.float32)
_PIX2PIX_PARAMETERS = 57_183_236


def zoo_dcgan() -> Step:
    import_tensorflow(verbose=False)
    from zoo import models

    model = models.DCGAN(image_shape=(_SIDE, _SIDE, 3))
    model.compile()
    return lambda: model.train_on_batch(_IMAGES)


def pytorch_dcgan() -> Step:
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
    discriminator = nn.Sequential(
        *down(3, 64)[::2], *down(64, 128), *down(128, 256), *down(256, 512), nn.Conv2d(512, 1, 4)
    ).to(memory_format=torch.channels_last)
    for_generator, for_judge = (
        torch.optim.Adam(each.parameters(), 2e-4, (0.5, 0.999), fused=True)
        for each in (generator, discriminator)
    )
    real = torch.from_numpy(_IMAGES / 127.5 - 1).permute(0, 3, 1, 2)

    def step() -> None:
        fakes = generator(torch.randn(_BATCH, _NOISE, 1, 1))
        discriminator.requires_grad_(True).zero_grad()
        (softplus(-discriminator(real)) + softplus(discriminator(fakes.detach()))).mean().backward()
        for_judge.step()
        discriminator.requires_grad_(False)
        for_generator.zero_grad()
        softplus(-discriminator(fakes)).mean().backward()
        for_generator.step()

    return step


def zoo_pix2pix() -> Step:
    import_tensorflow(verbose=False)
    from zoo import models

    model = models.Pix2Pix(image_shape=_PAIR.shape[2:])
    model.compile()
    assert model.count_params() == _PIX2PIX_PARAMETERS
    return lambda: model.train_on_batch(*_PAIR)


def pytorch_pix2pix() -> Step:
    import torch
    from torch import nn
    from torch.nn.functional import l1_loss, softplus

    def block(before: Any, kind: Any, inputs: int, outputs: int, norm: bool, **more: Any) -> Any:
        conv = kind(inputs, outputs, 4, bias=not norm, **({"stride": 2, "padding": 1} | more))
        return nn.Sequential(before, conv, *[nn.InstanceNorm2d(outputs, affine=True)] * norm)

    widths, leaky, plain = [3, 64, 128, 256, *[512] * 5], nn.LeakyReLU(0.2), nn.Identity()
    downs = [
        block(leaky if n else plain, nn.Conv2d, widths[n], widths[n + 1], 0 < n < 7)
        for n in range(8)
    ]
    ups = [
        block(nn.ReLU(), nn.ConvTranspose2d, widths[n + 1] * (1 + (n < 7)), widths[n], n > 0)
        for n in reversed(range(8))
    ]
    for up in ups[:3]:
        up.append(nn.Dropout(0.5))
    generator = nn.ModuleList(downs + ups).to(memory_format=torch.channels_last)
    discriminator = nn.Sequential(
        block(plain, nn.Conv2d, 6, 64, False),
        *(block(leaky, nn.Conv2d, width, 2 * width, True) for width in (64, 128)),
        block(leaky, nn.Conv2d, 256, 512, True, stride=1, padding="same"),
        block(leaky, nn.Conv2d, 512, 1, False, stride=1, padding="same"),
    ).to(memory_format=torch.channels_last)
    weights = [*generator.parameters(), *discriminator.parameters()]
    assert sum(each.numel() for each in weights) == _PIX2PIX_PARAMETERS
    for_generator, for_judge = (
        torch.optim.Adam(each.parameters(), 2e-4, (0.5, 0.999), fused=True)
        for each in (generator, discriminator)
    )
    source, real = torch.from_numpy(_PAIR / 127.5 - 1).permute(0, 1, 4, 2, 3)

    def translate(features: Any) -> Any:
        skips = [features := down(features) for down in downs][:-1]
        for up in ups[:-1]:
            features = torch.cat([up(features), skips.pop()], 1)
        return ups[-1](features).tanh()

    def verdict(images: Any) -> Any:
        return discriminator(torch.cat([source, images], 1))

    def step() -> None:
        fakes = translate(source)
        discriminator.requires_grad_(True).zero_grad()
        ((softplus(-verdict(real)) + softplus(verdict(fakes.detach()))).mean() / 2).backward()
        for_judge.step()
        discriminator.requires_grad_(False)
        for_generator.zero_grad()
        (softplus(-verdict(fakes)).mean() + 100 * l1_loss(fakes, real)).backward()
        for_generator.step()

    return step


if __name__ == "__main__":
    races = {
        "DCGAN": {"zoo": zoo_dcgan, "pytorch": pytorch_dcgan},
        "Pix2Pix": {"zoo": zoo_pix2pix, "pytorch": pytorch_pix2pix},
    }
    compare("benchmarks.gan_step", races)
