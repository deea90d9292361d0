"""What `predict` returns: the model's arrays by name, and ways to look at them."""

import collections
import copy
import io
import numbers
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from zoo import files
from zoo.data.instances import Instance
from zoo.data.readers.images.decoder import read_image
from zoo.data.readers.images.decoding import PLAIN, Decoding
from zoo.errors import UserError, first_few

Arrays = dict[str, np.ndarray]
_PER_SEGMENT = "scores", "classes", "ids"
_NOTEBOOK_SIDE = 1024
NO_THRESHOLD = "A threshold is for detectors and for classifiers of several labels. Leave it out."


class Input(NamedTuple):
    """An image to predict, uint8 RGB `[H, W, 3]`, with its file if it has one.

    A video's frame also has its number, and the `time` in seconds at which a player shows it.
    One that `is_live` is predicted at once, and waits for no later frame.
    """

    image: np.ndarray
    source: Path | None = None
    frame: int | None = None
    decoding: Decoding = PLAIN
    time: float | None = None
    is_live: bool = False


class Result(dict[str, np.ndarray]):
    """One image's prediction: a dict of NumPy arrays in the image's own pixels, without padding.

    Attributes:
        class_names: All of the model's. "classes" and "labels" are positions in it.
        source: The image's or the video's file, or None.
        frame: Its number in a video, from 0, or None.
        size: The image's (height, width).
    """

    _large_keys = ("labels", "instances", "instance_masks", "masks", "depth", "images")
    _has_objects = False

    def __init__(
        self, prediction: Any = (), item: Input | None = None, class_names: Sequence[str] = ()
    ) -> None:
        # `tf.nest` and its like make a dict again from the items alone.
        super().__init__(trimmed(prediction) if item else prediction)
        self.class_names = list(class_names)
        self._pixels = item.image if item else None
        self._decoding = item.decoding if item else PLAIN
        self.source, self.frame = (item.source, item.frame) if item else (None, None)
        self.size: tuple[int, int] = item.image.shape[:2] if item else (0, 0)

    @property
    def image(self) -> np.ndarray:
        """The model's input: uint8 RGB `[H, W, 3]`."""
        if self._pixels is not None:
            return self._pixels
        if self.source is None:
            raise UserError("This result kept no image. Predict it alone, or in a list.")
        return read_image(self.source, self._decoding)

    @property
    def names(self) -> list[str]:
        """The class of each object. Without objects, the classes that were found."""
        return [self.class_names[label] for label in self._labels()]

    @property
    def counts(self) -> collections.Counter[str] | None:
        """The number of objects by class name. None if the model finds no objects."""
        return collections.Counter(self.names) if self._has_objects else None

    @property
    def masks(self) -> np.ndarray | None:
        """Boolean `[N, H, W]`, one for each of `names`. None if the model makes none."""
        return None

    def above(self, threshold: float) -> Self:
        """Returns a copy without what scores `threshold` or less."""
        if not (isinstance(threshold, numbers.Real) and 0 <= threshold <= 1):
            raise UserError(f"threshold cannot be {threshold!r}: expected a score from 0 to 1.")
        return self._above(threshold)

    def _above(self, threshold: float) -> Self:
        raise UserError(NO_THRESHOLD)

    def plot(self) -> Image.Image:
        """Draws the prediction on the image."""
        return Image.fromarray(self._drawn())

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes `plot()`, in the format that the name ends in. Returns the path."""
        path = Path(path).expanduser()
        if (format := Image.registered_extensions().get(path.suffix.lower())) not in Image.SAVE:
            raise UserError(f"{path} is not named as a picture. End it in .png or .jpg.")
        if self.source is not None and path.resolve() == self.source.resolve():
            raise UserError(f"{path} is the image itself. Choose another name.")
        self.plot().save(content := io.BytesIO(), format, quality=90)
        with files.atomic(path, durable=False) as draft:
            draft.write_bytes(content.getvalue())
        return path

    def to_dict(self) -> dict[str, Any]:
        """Converts it for JSON. Masks and label maps become COCO's run-length code."""
        small = {key: each.tolist() for key, each in self.items() if key not in self._large_keys}
        return {"height": self.size[0], "width": self.size[1], "names": self.names, **small}

    def summary(self) -> str:
        """Says in a few words what was found."""
        counts = collections.Counter(self.names).most_common()
        return first_few((f"{count} {name}" for name, count in counts), 8) or "nothing found"

    def instances(self) -> list[Instance]:
        """Lists each object or region, as a writer of labels takes it."""
        return []

    def original(self) -> Path | np.ndarray:
        """Returns the file if any tool would see `image` in it, and otherwise the pixels."""
        is_plain = self.frame is None and self._decoding == PLAIN
        return self.source if self.source and is_plain else self.image

    def without_pixels(self, *, even_if_lost: bool = False) -> Self:
        """Forgets an image that `image` can read again, so that a long list stays small."""
        if self.source is not None and self.frame is None:
            self._pixels, self.source = None, self.source.absolute()
        elif even_if_lost:
            self._pixels = None
        return self

    def _labels(self) -> Sequence[int]:
        return self["classes"].tolist() if "classes" in self and self.class_names else []

    def _drawn(self) -> np.ndarray:
        return self.image

    def _with(self, arrays: Mapping[str, np.ndarray]) -> Self:
        other = copy.copy(self)
        other.update(arrays)
        return other

    def __repr__(self) -> str:
        if not any(self.size):
            return super().__repr__()
        place = "" if self.source is None else f"{self.source.name} "
        place += "" if self.frame is None else f"frame {self.frame} "
        sides = f"{self.size[1]}x{self.size[0]}"
        return f"<Result {place}{sides}: {self.summary()}. Keys: {', '.join(self)}>"

    def _repr_png_(self) -> bytes:
        picture = self.plot()
        picture.thumbnail((_NOTEBOOK_SIDE, _NOTEBOOK_SIDE))
        return png_bytes(picture)


def trimmed(prediction: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Takes one image's arrays out of their batch, without the padding after "count"."""
    count = prediction.get("count")
    # A detector's arrays all have a row for each object. A panoptic model has maps too.
    padded = prediction if "boxes" in prediction else _PER_SEGMENT
    return {
        name: _own(each[:count] if name in padded and each.ndim else each)
        for name, each in prediction.items()
        if name != "count"
    }


def _own(part: np.ndarray) -> np.ndarray:
    """Copies an array, unless it is all that its buffer holds, as a large image's labels are."""
    is_whole = isinstance(part.base, np.ndarray) and part.base.nbytes == part.nbytes
    return part if is_whole and part.flags.writeable else np.array(part)


def png_bytes(picture: Image.Image) -> bytes:
    picture.save(content := io.BytesIO(), "PNG")
    return content.getvalue()
