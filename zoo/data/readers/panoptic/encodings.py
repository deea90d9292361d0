"""Decodes classes, instances and depth from PNG files."""

from pathlib import Path

import numpy as np

from zoo.data.readers.images.decoder import PackedFile, open_picture
from zoo.data.readers.masks.decoder import INDEX, MaskEncoding, read_instances, read_mask
from zoo.data.records import Maps
from zoo.errors import UserError

Segments = tuple[np.ndarray, np.ndarray]
"""Classes and instances, int32 `[H, W]`."""

DEPTH_SCALE = 256
HIGHEST = 2**16 - 1


def read_colors(path: Path | PackedFile) -> np.ndarray:
    """Reads an RGB label file as int32 `[H, W]` of red + 256 green + 256² blue."""
    with open_picture(path) as picture:
        if picture.format == "JPEG" or picture.mode not in ("RGB", "RGBA", "P"):
            raise UserError(
                f"{path} is a {picture.format} in mode {picture.mode}, and this layout keeps its "
                "labels in RGB PNGs. Save it as one."
            )
        colored = picture if picture.mode == "RGB" else picture.convert("RGB")
        pixels = np.frombuffer(colored.tobytes("raw", "RGBX"), "<i4")
        return pixels.reshape(picture.height, picture.width) & 0xFFFFFF


def read_step(path: Path) -> Segments:
    """Reads STEP's format, in which red is the class and 256 x green + blue the instance."""
    red, green, blue = read_colors(path) >> np.array([0, 8, 16], np.int32)[:, None, None] & 0xFF
    return red, 256 * green + blue


def read_ids_or_step(path: Path, divisor: int) -> Segments:
    """Reads one channel as class times `divisor` plus instance, and three in STEP's format."""
    with open_picture(path) as picture:
        is_step = picture.mode.startswith("RGB")
    return read_step(path) if is_step else np.divmod(read_mask(path), divisor)


def read_two_files(classes: Path, instances: Path, encoding: MaskEncoding = INDEX) -> Segments:
    labels, numbers = read_mask(classes, encoding), read_instances(instances)
    if labels.shape != numbers.shape:
        raise UserError(f"{classes} and {instances} differ in size. Export them again.")
    return labels, numbers


def depth_maps(path: Path | PackedFile, scale: float) -> Maps:
    return Maps(path, ("depth",), lambda: [read_depth(path, scale)])


def read_depth(path: Path | PackedFile, scale: float) -> np.ndarray:
    """Reads metres, float32 `[H, W]`. Unknown depth, stored as 0 or 65535, becomes 0."""
    with open_picture(path) as picture:
        if not picture.mode.startswith("I"):
            raise UserError(f"{path} is in mode {picture.mode}. Save depth as a 16-bit grey PNG.")
        stored = np.asarray(picture)
    return np.where(stored == HIGHEST, 0, stored / scale).astype(np.float32)
