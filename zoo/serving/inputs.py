"""Turns what `predict` takes in Python into pixels."""

import io
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from zoo import limits
from zoo.config.streams import without_secrets
from zoo.data.clips import in_natural_order
from zoo.data.readers.images.decoder import (
    HeldPicture,
    is_image,
    is_unreadable_picture,
    open_picture,
    pixels_of,
    read_image,
    turned_upright,
)
from zoo.data.readers.images.decoding import PLAIN, Decoding
from zoo.data.readers.images.display import displayed
from zoo.data.readers.layout.finding import files_below
from zoo.errors import UserError, first_few
from zoo.serving.results.base import Input, Result
from zoo.serving.video.video_files import is_video

_log = logging.getLogger(__name__)

AnyImage = (
    str | os.PathLike[str] | np.ndarray | Image.Image | bytes | bytearray | memoryview | IO[bytes]
)

_NAME = "The image"
_USUAL_BANDS = {1: [1], 3: [1, 2, 3], 4: [1, 2, 3]}  # Of grey, RGB and RGBA.
_MAX_LEADING_BANDS = 16


class FolderResults(Sequence[Result]):
    """The results for the images in `paths`. Each is predicted on access, and is not kept."""

    def __init__(
        self, paths: Sequence[Path], predict: Callable[[Iterable[Path]], Iterator[Result]]
    ) -> None:
        self.paths, self._predict = paths, predict

    def __len__(self) -> int:
        return len(self.paths)

    def __iter__(self) -> Iterator[Result]:
        return self._predict(self.paths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return FolderResults(self.paths[index], self._predict)
        return next(self._predict([self.paths[index]]))

    def __repr__(self) -> str:
        return f"<Results for {len(self)} images, each predicted as you reach it>"


def as_path(source: object) -> Path | None:
    """Returns the existing path that `source` names, or None if it is no kind of path."""
    if not isinstance(source, str | os.PathLike):
        return None
    if "://" in str(source):
        raise UserError(
            f"{without_secrets(str(source))} is an address. Download the file, and give its path."
        )
    if not (source and os.path.exists(path := Path(source).expanduser())):  # noqa: PTH110, as it never raises.
        raise UserError(f"{without_secrets(os.fspath(source))!r} does not exist. Check the path.")
    return path


def images_in(folder: Path) -> list[Path]:
    """Lists the images in a folder and its subfolders, with frame9 before frame10."""
    paths = list(files_below(folder))
    if videos := [path.name for path in paths if is_video(path)]:
        _log.warning("Passing over videos, which `predict` takes one by one: %s", first_few(videos))
    if others := [path.name for path in paths if is_unreadable_picture(path)]:
        _log.warning("Passing over pictures in formats that cannot be read: %s", first_few(others))
    if not (images := [str(path) for path in paths if is_image(path)]):
        raise UserError(f"There is no image in {folder}. Check the path.")
    return [Path(each) for each in in_natural_order(images)]


def is_one_image(source: object) -> bool:
    """Tells one image, or one path, from a collection of them. Bytes and files are iterable too."""
    if isinstance(source, str | Image.Image) or _is_encoded(source):
        return True
    return not isinstance(source, Iterable) or getattr(source, "ndim", 4) < 4


def as_input(image: AnyImage, decoding: Decoding = PLAIN) -> Input:
    """Reads a path, a file's bytes, a file object, a PIL image or an array as RGB `[H, W, 3]`."""
    if path := as_path(image):
        if path.is_dir() or is_video(path):
            raise UserError(f"{path} is a folder or a video, where one image is needed.")
        return Input(read_image(path, decoding), path, decoding=decoding)
    if _is_encoded(image):
        with open_picture(_held(image), decoding) as picture:
            return Input(pixels_of(picture, _NAME))
    if not isinstance(image, Image.Image):
        return Input(_pixels_of_array(np.asanyarray(image), decoding))
    if decoding != PLAIN and image.mode.startswith(("I", "F", "RGBA")):
        return Input(_pixels_of_array(np.asarray(turned_upright(image)), decoding))
    return Input(pixels_of(image, _NAME))


def _is_encoded(source: object) -> bool:
    is_flat_view = isinstance(source, memoryview) and source.ndim == 1
    return is_flat_view or isinstance(source, bytes | bytearray) or hasattr(source, "read")


def _held(source: Any) -> HeldPicture:
    """Takes bytes as they are. It reads a file from its start, as it may just have been written."""
    name = getattr(source, "name", None)
    name = name if isinstance(name, str) else _NAME
    if hasattr(source, "read"):
        try:
            if getattr(source, "seekable", bool)():
                source.seek(0)
            source = _read_up_to(source, limits.IMAGE_BYTES)
        except (io.UnsupportedOperation, UnicodeError, TypeError):
            raise UserError(f"{name} is not open to read bytes. Open it in mode 'rb'.") from None
        except (OSError, ValueError) as error:
            raise UserError(f"{name} cannot be read ({error}). Open it in mode 'rb'.") from None
    if not (size := memoryview(source).nbytes):
        raise UserError(f"{name} is empty. Give the bytes of an image file.")
    if size > limits.IMAGE_BYTES:
        raise UserError(f"{name} has over {limits.IMAGE_BYTES // 2**20:,} MiB. Cut it into tiles.")
    return HeldPicture(bytes(source), name)


def _read_up_to(file: IO[bytes], max_bytes: int) -> bytearray:
    """Reads to the end, or to just past `max_bytes`. A pipe gives its bytes in pieces."""
    content = bytearray()
    while len(content) <= max_bytes and (piece := file.read(2**20)):
        content += piece
    return content


def _pixels_of_array(array: np.ndarray, decoding: Decoding) -> np.ndarray:
    """Decodes `[H, W]` or `[H, W, C]` as a file is decoded. Grey or RGB bytes are ready to show."""
    is_shaped = array.ndim in (2, 3) and array.size and array.dtype.kind in "uif"
    levels = np.atleast_3d(array)
    count, is_bytes = levels.shape[2], array.dtype == np.uint8
    if is_shaped and is_bytes and (count in (1, 3) or (count == 4 and not decoding.bands)):
        return pixels_of(Image.fromarray(levels[..., 0] if count == 1 else levels), _NAME)
    if not is_shaped or decoding == PLAIN:
        raise UserError(
            f"An image must be uint8 [height, width] or [height, width, 3 or 4] in 0..255, "
            f"and this is {array.dtype} {list(array.shape)}."
        )
    if len(levels) <= _MAX_LEADING_BANDS < count:
        raise UserError(
            f"An image must be [height, width, bands], and this is {list(array.shape)}. If its "
            "bands come first, pass np.moveaxis(image, 0, -1)."
        )
    pixels = displayed(levels, _USUAL_BANDS.get(count), decoding, _NAME)
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels
