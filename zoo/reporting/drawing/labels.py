"""Writes names on a picture so that they hide neither each other nor the objects."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

Box = tuple[int, int, int, int]
Font = ImageFont.FreeTypeFont

_PADDING = 2
_MAX_HIDDEN = 0.2  # Of any object's box.
_MAX_COVERED = 0.15  # Of the picture.
_MAX_CHARACTERS = 100
_THUMBNAIL, _CAPTION_SIZE, _CAPTION_LINE = 224, 13, 19  # Pixels.


class Label(NamedTuple):
    """What is written about one object or region.

    Attributes:
        box: Its left, top, right and bottom.
        center: The x and y of the best place for the text. By default that is above the box.
    """

    name: str
    color: Sequence[int]
    box: Sequence[float]
    score: float | None = None
    track_id: int | None = None
    center: Sequence[float] | None = None

    def texts(self) -> list[str]:
        """Returns the whole text, and then any shorter one for where that has no room."""
        name = " ".join(self.name.split())
        score = "" if self.score is None else f" {self.score:.2f}"
        if self.track_id is not None:
            return [f"#{self.track_id} {name}{score}", f"#{self.track_id}"]
        return [name + score, name] if score else [name]


@functools.lru_cache(maxsize=16)
def font_of(size: int) -> Font:
    """Returns DejaVu Sans. Pillow's own font has no accents, and no Greek or Cyrillic letters."""
    import matplotlib  # Slow to import.

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)


def draw_labels(pixels: np.ndarray, labels: Sequence[Label]) -> list[Box]:
    """Draws labels in place on uint8 `[H, W, 3]`, and returns where they are.

    A label is shortened or left out if it would hide much of an object or of the picture. The
    first label of each class is placed before the others, so that it explains the class's colour.
    A track's id gives way only to another label.
    """
    font, height = _font_and_height(pixels)
    # A label that is placed joins the objects' boxes, as one of which nothing may be hidden.
    boxes, count = np.zeros((2 * len(labels), 4), order="F"), len(labels)
    boxes[:count] = np.reshape([label.box for label in labels], (-1, 4))
    may_hide = _MAX_HIDDEN * np.prod(boxes[:, 2:] - boxes[:, :2], axis=1).clip(0)
    may_cover = _MAX_COVERED * pixels.shape[0] * pixels.shape[1]
    first = {label.name: label for label in reversed(labels)}
    taken: list[Box] = []
    for label in sorted(labels, key=lambda label: label is not first[label.name]):
        for text in (texts := label.texts()):
            is_needed = label.track_id is not None and text == texts[-1]
            width = int(font.getlength(text)) + 2 * _PADDING
            if width > pixels.shape[1] or (width * height > may_cover and not is_needed):
                continue
            places = _places(label, width, height, pixels.shape)
            hidden = _intersections(np.array(places, float), boxes)
            is_good = (hidden <= may_hide).all(axis=1)
            if is_needed and not is_good.any():
                is_good = ~hidden[:, count:].any(axis=1)
            if is_good[best := is_good.argmax()]:
                _write(pixels, text, font, label.color, places[best])
                boxes[count + len(taken)] = places[best]
                taken.append(places[best])
                may_hide = np.maximum(may_hide - hidden[best], 0)
                may_cover -= width * height
                break
    return taken


def draw_list(pixels: np.ndarray, lines: Sequence[str]) -> None:
    """Draws lines of text in place, down from the top left corner and within the top third."""
    font, height = _font_and_height(pixels)
    for row, line in enumerate(lines[: max(len(pixels) // 3 // height, 1)]):
        text = shortened(line, font, pixels.shape[1] - 2 * _PADDING)
        width = int(font.getlength(text)) + 2 * _PADDING
        _write(pixels, text, font, (30, 30, 30), (0, row * height, width, (row + 1) * height))


def captioned(image: np.ndarray, lines: Sequence[str]) -> np.ndarray:
    """Fits uint8 `[H, W, 3]` into a square of a fixed size, above `lines` of text."""
    sheet = Image.new("RGB", (_THUMBNAIL, _THUMBNAIL + _CAPTION_LINE * len(lines) + 4), "white")
    sheet.paste(ImageOps.pad(Image.fromarray(image), (_THUMBNAIL, _THUMBNAIL), color="white"))
    pen, font = ImageDraw.Draw(sheet), font_of(_CAPTION_SIZE)
    for row, line in enumerate(lines):
        text = shortened(line, font, _THUMBNAIL - 8)
        pen.text((4, _THUMBNAIL + 2 + row * _CAPTION_LINE), text, "black", font)
    return np.asarray(sheet)


def shortened(text: str, font: Font, width: int) -> str:
    """Puts the text on one line, and cuts off what does not fit into `width` pixels."""
    text = " ".join(text.split())
    for end in range(min(len(text), _MAX_CHARACTERS), 0, -1):
        if font.getlength(line := text[:end] + "..." * (end < len(text))) <= width:
            return line
    return ""


def _font_and_height(pixels: np.ndarray) -> tuple[Font, int]:
    size = max(max(pixels.shape[:2]) // 50, 10)
    return font_of(size), size + 2 * _PADDING


def _write(pixels: np.ndarray, text: str, font: Font, color: Sequence[int], place: Box) -> None:
    (left, top, right, bottom), (red, green, blue) = place, color
    ink = "white" if 0.3 * red + 0.6 * green + 0.1 * blue < 130 else "black"
    window = pixels[top:bottom, left:right]
    tag = Image.new("RGB", window.shape[1::-1], (red, green, blue))
    ImageDraw.Draw(tag).text((_PADDING, (bottom - top) / 2), text, ink, font, "lm")
    window[:] = np.asarray(tag)


def _places(label: Label, width: int, height: int, shape: tuple[int, ...]) -> list[Box]:
    """Returns the boxes that a label may take, the best first. Each touches its object."""

    def within(starts: Sequence[float], room: int) -> list[int]:
        return [max(min(round(start), room), 0) for start in starts]

    left, top, right, bottom = label.box
    choices: list[tuple[Sequence[float], Sequence[float]]] = [
        ([left, right - width], [top - height, top, bottom, bottom - height])
    ]
    if label.center is not None:
        x, y = label.center
        choices.insert(0, ([x - width / 2], [y + height * lines for lines in (-0.5, -1.5, 0.5)]))
    return [
        (x, y, x + width, y + height)
        for xs, ys in choices
        for y, x in itertools.product(within(ys, shape[0] - height), within(xs, shape[1] - width))
    ]


def _intersections(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns the areas `[N, M]` that boxes `[N, 4]` share with others `[M, 4]`."""
    ours, theirs = boxes.T[:, :, None], others.T[:, None]
    widths, heights = np.minimum(ours[2:], theirs[2:]) - np.maximum(ours[:2], theirs[:2])
    return np.maximum(widths, 0) * np.maximum(heights, 0)
