"""Reads class ids from mask images and SBD's MATLAB files."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from zoo.data.palette import PALETTE
from zoo.data.readers.classes.class_lists import Color
from zoo.data.readers.images.decoder import (
    PackedFile,
    damaged_file,
    missing_file,
    open_picture,
    turned_upright,
)
from zoo.errors import UserError, counted, first_few


@dataclasses.dataclass(frozen=True)
class MaskEncoding:
    """Says how the masks of one data set encode class ids.

    Attributes:
        kind: "index": the stored value, of which a colour file has one in red or in all channels.
            "binary": 1 where it is bright. "instances": 1 where it is not 0.
            "colors": by `colors`, each with its id.
        ignore_label: The id for the pixels that a TIFF marks as having no data.
    """

    kind: Literal["index", "binary", "instances", "colors"] = "index"
    colors: tuple[tuple[Color, int], ...] = ()
    ignore_label: int = 255


INDEX = MaskEncoding()


def read_mask(path: Path | PackedFile, encoding: MaskEncoding = INDEX) -> np.ndarray:
    """Returns class ids, int32 `[H, W]`. By default a palette is never expanded to colours."""
    if isinstance(path, Path) and path.suffix == ".mat":
        return _read_sbd_mask(path)
    if encoding.kind == "instances":
        return (read_instances(path) > 0).astype(np.int32)
    with open_mask(path) as picture:
        if encoding.kind == "binary":
            is_numeric = is_deep(picture) or picture.mode == "F"
            levels = np.asarray(picture) if is_numeric else colors_of(picture).max(axis=-1)
            if (no_data := no_data_of(picture)) is not None:
                is_known, levels = levels != no_data, np.where(levels == no_data, 0, levels)
            if 1 < (brightest := levels.max()) < 128 and picture.format not in ("JPEG", "WEBP"):
                raise UserError(
                    f"{path} reaches only {brightest}, so data.mask_format=binary would erase it. "
                    "That setting is for masks of 0 and 1, or of 0 to 255."
                )
            ids = (levels > (127 if brightest > 1 else 0)).astype(np.int32)
            return ids if no_data is None else np.where(is_known, ids, encoding.ignore_label)
        if picture.format == "JPEG" or picture.mode == "F":
            raise UserError(
                f"{path} is a {picture.format} in mode {picture.mode}, which cannot hold class ids "
                "exactly. Save it as a PNG. For black and white, semantic segmentation also takes "
                "data.mask_format=binary."
            )
        if encoding.kind == "colors":
            return _by_color(colors_of(picture), encoding, path)
        if len(picture.getbands()) == 1:
            ids = np.asarray(picture).astype(np.int32)
            if (no_data := no_data_of(picture)) is not None:
                ids[ids == no_data] = encoding.ignore_label
            return ids
        red, green, blue = np.moveaxis(colors_of(picture), -1, 0)
    if not np.array_equal(green, blue) or (green.any() and not np.array_equal(red, green)):
        raise UserError(
            f"{path} holds colours and not class ids. Save it as a palette or greyscale PNG with "
            "one id per pixel; semantic segmentation also takes each class's colour in data.colors."
        )
    return red.astype(np.int32)


def read_masks(paths: Sequence[Path], encoding: MaskEncoding) -> np.ndarray:
    """Merges the mask files of one image into int32 `[H, W]`. The highest class id wins."""
    masks = [read_mask(path, encoding) for path in paths]
    for path, mask in zip(paths, masks, strict=True):
        if mask.shape != masks[0].shape:
            raise UserError(f"{path} and {paths[0]} differ in size. Export them again.")
    return functools.reduce(np.maximum, masks)


def read_instances(path: Path | PackedFile) -> np.ndarray:
    """Returns each pixel's object number, int32 `[H, W]`. VOC's colours get VOC's numbers."""
    with open_mask(path) as picture:
        is_colored = len(picture.getbands()) > 1 and picture.format != "JPEG"
        colors = colors_of(picture) if is_colored else None
    if colors is None or not np.ptp(colors, axis=-1).any():
        return read_mask(path, MaskEncoding(ignore_label=0))
    used_colors, ranks = np.unique(np.append(0, _packed(colors)), return_inverse=True)
    numbers = {color: number for number, color in enumerate(_packed(PALETTE).tolist())}
    is_voc = numbers.keys() >= {*used_colors}
    table = [numbers[color] for color in used_colors] if is_voc else range(len(used_colors))
    return np.array(table, np.int32)[ranks[1:]].reshape(colors.shape[:2])


@contextlib.contextmanager
def open_mask(path: Path | PackedFile) -> Iterator[Image.Image]:
    with open_picture(path) as picture:
        yield turned_upright(picture) if isinstance(path, Path) else picture


def no_data_of(picture: Image.Image) -> float | None:
    """Returns a TIFF's mark for no data, unless it may be a class: GDAL often gives it 0."""
    value = picture.info.get("no_data")
    return None if value is None or 0 <= value <= 255 or not is_deep(picture) else value


def is_deep(picture: Image.Image) -> bool:
    return picture.mode.startswith("I")


def colors_of(picture: Image.Image) -> np.ndarray:
    """Returns uint8 `[H, W, 3]`, which is black where the picture is wholly transparent."""
    if not picture.has_transparency_data:
        return np.asarray(picture.convert("RGB"))
    channels = np.asarray(picture.convert("RGBA"))
    colors, alpha = channels[..., :3], channels[..., 3:]
    is_stencil = not (colors.any() or alpha.all())  # Black ink on nothing.
    return alpha.repeat(3, axis=-1) if is_stencil else colors * (alpha > 0)


def _packed(colors: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(colors.astype(np.int32), -1, 0)
    return red << 16 | green << 8 | blue


def _by_color(colors: np.ndarray, encoding: MaskEncoding, path: object) -> np.ndarray:
    listed, ids = map(np.array, zip(*sorted(encoding.colors), strict=True))
    known, pixels = _packed(listed), _packed(colors)
    rows = np.minimum(np.searchsorted(known, pixels), len(known) - 1)
    if (is_stray := known[rows] != pixels).any():
        strays, counts = np.unique(pixels[is_stray], return_counts=True)
        commonest = sorted(zip(counts.tolist(), strays.tolist(), strict=True), reverse=True)
        listing = (f"{tuple(color.to_bytes(3))} on {counted(n, 'pixel')}" for n, color in commonest)
        raise UserError(
            f"{path} has colours that belong to no class: {first_few(listing, 3)}. List each "
            "class's colour in labelmap.txt, and export masks without smoothing."
        )
    return ids[rows].astype(np.int32)


def _read_sbd_mask(path: Path) -> np.ndarray:
    import scipy.io  # Slow to import, and only SBD needs it.

    try:
        with path.open("rb") as file:
            mask = scipy.io.loadmat(file)["GTcls"]["Segmentation"][0, 0].astype(np.int32)
    except FileNotFoundError:
        raise missing_file(path) from None
    except Exception as error:  # SciPy's reader fails in many ways on a damaged file.
        raise damaged_file(path, f"expected SBD's GTcls.Segmentation: {error!r}") from error
    if mask.ndim != 2:
        raise damaged_file(path, f"GTcls.Segmentation has the shape {mask.shape}")
    return mask
