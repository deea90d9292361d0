"""Turns what `predict` takes in Python into pixels."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from zoo.data.clips import in_natural_order
from zoo.data.readers.images.decoder import is_image, pixels_of, read_image
from zoo.data.readers.images.decoding import PLAIN, Decoding
from zoo.data.readers.layout.finding import files_below
from zoo.errors import UserError, first_few
from zoo.serving.results.base import Input, Result
from zoo.serving.video.video_files import is_video

_log = logging.getLogger(__name__)

AnyImage = str | os.PathLike[str] | np.ndarray | Image.Image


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
        raise UserError(f"{source} is an address. Download the file, and give its path.")
    if not (source and os.path.exists(path := Path(source).expanduser())):  # noqa: PTH110, as it never raises.
        raise UserError(f"{os.fspath(source)!r} does not exist. Check the path.")
    return path


def images_in(folder: Path) -> list[Path]:
    """Lists the images in a folder and its subfolders, with frame9 before frame10."""
    paths = list(files_below(folder))
    if videos := [path.name for path in paths if is_video(path)]:
        _log.warning("Passing over videos, which `predict` takes one by one: %s", first_few(videos))
    if not (images := [str(path) for path in paths if is_image(path)]):
        raise UserError(f"There is no image in {folder}. Check the path.")
    return [Path(each) for each in in_natural_order(images)]


def as_input(image: AnyImage, decoding: Decoding = PLAIN) -> Input:
    """Reads a path, a PIL image or a uint8 array as RGB `[H, W, 3]`."""
    if path := as_path(image):
        if path.is_dir() or is_video(path):
            raise UserError(f"{path} is a folder or a video, where one image is needed.")
        return Input(read_image(path, decoding), path, decoding=decoding)
    if not isinstance(image, Image.Image):
        array = np.asarray(image)
        array = array[..., 0] if array.shape[2:] == (1,) else array
        is_shaped = array.ndim > 1 and array.shape[2:] in ((), (3,), (4,)) and array.size
        if array.dtype != np.uint8 or not is_shaped:
            raise UserError(
                f"An image must be uint8 [height, width] or [height, width, 3 or 4] in 0..255, "
                f"and this is {array.dtype} {list(array.shape)}."
            )
        image = Image.fromarray(array)
    return Input(pixels_of(image, "The image"))
