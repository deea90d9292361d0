"""Reads class ids from PNG masks and SBD's MATLAB files, and writes them as palette PNGs."""

from pathlib import Path

import numpy as np
from PIL import Image

from zoo.data.readers.images import PackedFile, damaged_file, missing_file, open_picture
from zoo.errors import UserError
from zoo.ops.palette import PALETTE


def read_mask(path: Path | PackedFile) -> np.ndarray:
    """Returns the stored ids, int32 `[H, W]`. A palette is never expanded to colours."""
    if isinstance(path, Path) and path.suffix == ".mat":
        return _read_sbd_mask(path)
    with open_picture(path) as picture:
        if len(picture.getbands()) > 1 or picture.mode == "F" or picture.format == "JPEG":
            raise UserError(
                f"{path} is a {picture.format} in mode {picture.mode}, which holds colours and not "
                "class ids. Save it as a palette or greyscale PNG with one id per pixel."
            )
        return np.asarray(picture).astype(np.int32)


def write_mask(path: Path, labels: np.ndarray) -> None:
    """Writes `[H, W]` ids with VOC's palette; past 255, as 16-bit grey."""
    if labels.max(initial=0) > 255:
        picture = Image.fromarray(labels.astype(np.uint16))
    else:
        picture = Image.fromarray(labels.astype(np.uint8))
        picture.putpalette(PALETTE.tobytes())
    picture.save(path, "PNG")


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
