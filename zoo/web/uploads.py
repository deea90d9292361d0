"""Receives a request's body, and decodes it when its turn has come."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Iterator
from typing import IO

import numpy as np
from fastapi import Request
from PIL import Image
from starlette.requests import ClientDisconnect

from zoo import limits
from zoo.data.readers.images.decoder import HeldPicture, open_picture, pixels_of
from zoo.data.readers.images.decoding import Decoding
from zoo.errors import UserError
from zoo.web.errors import RefusedError

MOST_BYTES = 32 * 2**20
MOST_PIXELS = 40_000_000
_BYTES_IN_MEMORY = 2**20
_SECONDS_FOR_A_BODY, _SECONDS_TO_DISCARD = 60, 1
_NAME = "The uploaded file"


def check_headers(request: Request) -> None:
    """Refuses a body that is announced as a form, or as too large."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        message = "The body is a form. Send the image itself, as curl --data-binary @photo.jpg."
        raise RefusedError(415, message)
    _require_size(int(request.headers.get("content-length", 0)))


@contextlib.asynccontextmanager
async def received(request: Request) -> AsyncIterator[IO[bytes]]:
    """Yields the body as a file. A large one waits on disk, so a full queue takes little memory."""
    with tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY) as body:
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                async for chunk in request.stream():
                    _require_size(body.tell() + len(chunk))
                    body.write(chunk)
        except (TimeoutError, ClientDisconnect):
            message = f"The body did not arrive in {_SECONDS_FOR_A_BODY} s."
            raise RefusedError(408, message) from None
        body.seek(0)
        yield body


async def discard_body(request: Request) -> None:
    """Reads a refused body for a moment, since a client that is cut off may never read why."""
    if "expect" not in request.headers:  # Such a one waits for leave to send.
        with contextlib.suppress(TimeoutError, ClientDisconnect, RuntimeError):
            async with asyncio.timeout(_SECONDS_TO_DISCARD):
                async for _ in request.stream():
                    pass


def decoded(body: bytes, decoding: Decoding) -> np.ndarray:
    """Returns the upright uint8 RGB `[H, W, 3]` that `predict` would read from such a file."""
    with _opened(body, decoding) as picture:
        return pixels_of(picture, _NAME)


@contextlib.contextmanager
def _opened(body: bytes, decoding: Decoding) -> Iterator[Image.Image]:
    if not body:
        raise UserError("The body is empty. Send an image, as curl --data-binary @photo.jpg.")
    try:
        with open_picture(HeldPicture(body, _NAME), decoding, MOST_PIXELS) as picture:
            yield picture
    except limits.TooManyPixelsError as error:
        message = f"The image has over {MOST_PIXELS // 10**6} million pixels. Shrink it."
        raise RefusedError(413, message) from error
    except UserError as error:
        raise UserError(str(error).removesuffix(" Replace it, or leave it out.")) from error


def _require_size(count: int) -> None:
    if count > MOST_BYTES:
        raise RefusedError(
            413, f"The body is too large: over {MOST_BYTES // 2**20} MiB. Shrink it."
        )
