"""How large an input may be. Past these, a file is refused before it is read into memory."""

import stat
from pathlib import Path

from zoo.errors import UserError

__all__: list[str] = []

PIXELS = 175_000_000  # Just below the count at which Pillow refuses.
NESTING = 64  # Of folders, XML and YAML. Python's JSON parser stops by itself.
IMAGE_BYTES = 2**30
COCO_BYTES = 2**31
TEXT_BYTES = 2**28  # A list, or one image's labels; LabelMe's may hold the image itself.
XML_BYTES = 2**25
YAML_BYTES = 2**20


def require_size(path: Path, max_bytes: int) -> None:
    """Refuses a file that is too large or not a plain one. A missing one raises an `OSError`."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise UserError(f"{path} is not a plain file. Replace it with one.")
    if status.st_size > max_bytes:
        raise UserError(
            f"{path} has {status.st_size / 2**20:,.0f} MiB, and such a file may have "
            f"{max_bytes / 2**20:,.0f}. Split it, or leave it out."
        )


class TooManyPixelsError(UserError):
    pass


def too_many_pixels(source: object) -> UserError:
    return TooManyPixelsError(
        f"{source} has more than the {PIXELS // 10**6} million pixels that an image may have. "
        "Cut it into smaller ones."
    )
