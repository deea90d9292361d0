"""A page of the masks that a model is least certain of, for a person to check."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from zoo.data import rle
from zoo.data.readers.images.decoder import read_image
from zoo.reporting.drawing.masks import tint
from zoo.reporting.embedding import to_data_url
from zoo.reporting.page import render

_SHOWN = 60
_SIDE = 224
_MARGIN = 0.25
_COLORS = np.array([(0, 0, 0), (255, 0, 160)], np.uint8)


class Outline(NamedTuple):
    """A predicted mask. `annotation` is in COCO's format, with a "predicted_iou"."""

    image: Path
    class_name: str
    annotation: Mapping[str, Any]

    @property
    def score(self) -> float:
        return self.annotation["predicted_iou"]


def review_page(outlines: Sequence[Outline], root: Path, description: str) -> str:
    """Returns an HTML page of the least certain masks, naming images by their path from `root`."""
    least_certain = sorted(outlines, key=lambda outline: outline.score)[:_SHOWN]
    figures = [(o, o.image.relative_to(root), _picture(o)) for o in least_certain]
    title = f"Masks to check: {root.name}"
    metadata = {"title": title, "description": description, "total": len(outlines)}
    return render("review.html", metadata | {"figures": figures})


def _picture(outline: Outline) -> str:
    x, y, width, height = outline.annotation["bbox"]
    margin = _MARGIN * max(width, height) + 1
    rows = slice(max(int(y - margin), 0), int(y + height + margin))
    columns = slice(max(int(x - margin), 0), int(x + width + margin))
    parts = read_image(outline.image), rle.decode(outline.annotation["segmentation"])
    pixels, mask = (
        np.array(ImageOps.contain(Image.fromarray(array[rows, columns]), (_SIDE, _SIDE)))
        for array in parts
    )
    tint(pixels, mask, _COLORS, mask, instances_only=True)
    return to_data_url(Image.fromarray(pixels))
