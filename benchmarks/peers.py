"""What all steps in PyTorch share, and images for both sides."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from benchmarks.contenders import Step


def images(count: int, size: tuple[int, int]) -> np.ndarray:
    """Uint8 `[B, H, W, 3]` of a pattern that repeats, so that a stored batch is small."""
    tiles = np.random.default_rng(0).integers(0, 256, (count, 29, 31, 3), np.uint8)
    return np.pad(tiles, [(0, 0), (0, size[0] - 29), (0, size[1] - 31), (0, 0)], "wrap")


def torch_step(
    model: Any,
    make_optimizer: Callable[[Any], Any],
    make_loss: Callable[[Any, dict[str, Any]], Callable[[], Any]],
    batch: Mapping[str, np.ndarray],
    clip: float | None = None,
    *,
    device: str = "cpu",
    dtype: str = "float32",
    compiled: bool = False,
    has_fixed_shapes: bool = True,
) -> Step:
    """Channels last. `make_loss` takes the model and the batch, with its "image" in 0..1."""
    import torch

    torch.backends.cudnn.benchmark = has_fixed_shapes  # It would tune anew for each shape.
    model.to(device, memory_format=torch.channels_last).train()
    weights = [each for each in model.parameters() if each.requires_grad]
    optimizer = make_optimizer(weights)
    given = {key: torch.from_numpy(each).to(device) for key, each in batch.items()}
    given["image"] = given["image"].permute(0, 3, 1, 2) / 255
    loss_of = make_loss(torch.compile(model) if compiled else model, given)

    def step() -> float:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
            loss = loss_of()
        loss.backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(weights, clip)
        optimizer.step()
        return loss.item()

    return step
