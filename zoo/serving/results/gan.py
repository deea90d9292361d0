"""The result of a GAN."""

import base64
from typing import Any

import numpy as np

from zoo.serving.results.base import Result, png_bytes


class GeneratedResult(Result):
    """Holds the generated picture as "images", uint8 `[H, W, C]`."""

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"image": base64.b64encode(png_bytes(self.plot())).decode()}

    def _drawn(self) -> np.ndarray:
        return np.broadcast_to(self["images"], (*self["images"].shape[:2], 3))

    def summary(self) -> str:
        return " ".join(["a generated", *self.names, "image"])
