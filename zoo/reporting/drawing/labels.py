"""Writes names on a picture so that none covers another, or as a caption below it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

Box = tuple[float, float, float, float]

_PADDING = 2
_FARTHEST_LINES = 3  # Farther off, a label would seem to be another object's.
_THUMBNAIL, _CAPTION_SIZE, _CAPTION_LINE = 224, 14, 19  # Pixels.


class Label(NamedTuple):
    """The text for a `box` (left, top, right, bottom). It is centred on a box that is a point."""

    text: str
    color: Sequence[float]
    box: Sequence[float]


def text_size(picture: Image.Image) -> int:
    return max(max(picture.size) // 50, 10)


def draw_labels(picture: Image.Image, labels: Iterable[Label]) -> list[Box]:
    """Draws labels in place and in order, skipping any without room, and returns their boxes."""
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(text_size(picture))
    height = text_size(picture) + 2 * _PADDING
    taken: list[Box] = []
    for label in labels:
        text = " ".join(label.text.split())
        width = int(font.getlength(text)) + 2 * _PADDING
        for x, y in _corners(label.box, width, height):
            left = max(min(round(x), picture.width - width), 0)
            top = max(min(round(y), picture.height - height), 0)
            place = left, top, left + width, top + height
            if not any(_overlap(place, other) for other in taken):
                color = tuple(int(channel) for channel in label.color)
                ink = "white" if np.dot(color, (0.3, 0.6, 0.1)) < 130 else "black"
                pen.rectangle((left, top, left + width - 1, top + height - 1), color)
                pen.text((left + _PADDING, top + height / 2), text, ink, font, "lm")
                taken.append(place)
                break
    return taken


def draw_list(picture: Image.Image, lines: Iterable[str]) -> None:
    """Draws lines of text down from the top left corner, as far as there is room."""
    height = text_size(picture) + 2 * _PADDING
    rows = zip(lines, range(height, picture.height, height), strict=False)
    draw_labels(picture, [Label(line, (30, 30, 30), (0, y, 1, y)) for line, y in rows])


def captioned(image: np.ndarray, lines: Sequence[str]) -> np.ndarray:
    """Fits uint8 `[H, W, 3]` into a square of a fixed size, above `lines` of text."""
    sheet = Image.new("RGB", (_THUMBNAIL, _THUMBNAIL + _CAPTION_LINE * len(lines) + 4), "white")
    sheet.paste(ImageOps.pad(Image.fromarray(image), (_THUMBNAIL, _THUMBNAIL), color="white"))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(_CAPTION_SIZE)
    for row, line in enumerate(" ".join(text.split()) for text in lines):
        while font.getlength(line) > _THUMBNAIL - 8:
            line = line[:-4] + "..."
        pen.text((4, _THUMBNAIL + 2 + row * _CAPTION_LINE), line, "black", font)
    return np.asarray(sheet)


def _corners(box: Sequence[float], width: int, height: int) -> Iterator[tuple[float, float]]:
    """Yields the positions that a label's top left corner may take, the best first."""
    left, top, right, bottom = box
    if left == right:
        left = right = left - width / 2
        top = bottom = top + height / 2
    else:
        right -= width
    rows = [top - height, top, bottom - height, bottom]
    rows += [top + height * n for step in range(1, _FARTHEST_LINES) for n in (step, -step - 1)]
    yield from ((x, y) for y in rows for x in (left, right))


def _overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
