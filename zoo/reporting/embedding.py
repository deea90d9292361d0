"""Encodes pictures as data URLs, so that a page needs no other file."""

import base64
import io

from PIL import Image


def to_data_url(picture: Image.Image) -> str:
    """Encodes a picture as a JPEG data URL."""
    content = io.BytesIO()
    picture.convert("RGB").save(content, "JPEG", quality=85)
    return data_url(content.getvalue(), "image/jpeg")


def data_url(content: bytes, media_type: str) -> str:
    """Encodes bytes as a data URL."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
