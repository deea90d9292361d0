"""Writes an image's classes below it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

_SIDE, _TEXT_SIZE, _LINE = 224, 14, 19


def captioned(image: np.ndarray, lines: Sequence[str]) -> np.ndarray:
    """Fits uint8 `[H, W, 3]` into a square of a fixed size, above `lines` of text."""
    sheet = Image.new("RGB", (_SIDE, _SIDE + _LINE * len(lines) + 4), "white")
    sheet.paste(ImageOps.pad(Image.fromarray(image), (_SIDE, _SIDE), color="white"))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(_TEXT_SIZE)
    for row, line in enumerate(" ".join(text.split()) for text in lines):
        while font.getlength(line) > _SIDE - 8:
            line = line[:-4] + "..."
        pen.text((4, _SIDE + 2 + row * _LINE), line, "black", font)
    return np.asarray(sheet)
