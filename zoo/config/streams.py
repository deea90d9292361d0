"""Names a camera or a network stream, as `--input` takes one."""

import dataclasses
import os
import re

_NETWORK = re.compile(r"(rtsps?):/+(.+)", re.IGNORECASE)  # A `Path` keeps only one slash.
_CREDENTIALS = re.compile(r"[^\s/\\:]+:[^\s/\\]+@([\w.:-]+).*")
_CAMERA = re.compile(r"(?:/dev/video)?([0-9]{1,3})")


@dataclasses.dataclass(frozen=True, repr=False)
class Stream:
    """A camera's number, or an RTSP address. As text, it never shows a password."""

    address: int | str

    @classmethod
    def of(cls, source: object) -> "Stream | None":
        """Returns the stream that `source` names. A file or folder called `0` is no camera."""
        if isinstance(source, cls):
            return source
        if isinstance(source, bool) or not isinstance(source, int | str | os.PathLike):
            return None
        if network := _NETWORK.match(text := str(source)):
            return cls("://".join(network.groups()))
        if isinstance(source, os.PathLike):
            return None
        is_file = isinstance(source, str) and (os.path.isfile(text) or os.path.isdir(text))  # noqa: PTH112, PTH113
        return cls(int(match[1])) if (match := _CAMERA.fullmatch(text)) and not is_file else None

    @property
    def name(self) -> str:
        """What the names of its outputs begin with."""
        return f"camera{self.address}" if isinstance(self.address, int) else "stream"

    def __repr__(self) -> str:
        is_camera = isinstance(self.address, int)
        return f"camera {self.address}" if is_camera else without_secrets(str(self.address))


def without_secrets(text: str) -> str:
    """Cuts a URL down to its scheme and host. So is one that was typed without its scheme.

    Many cameras take their password in the path or the query, and few users escape an @ in it.
    """
    scheme, separator, rest = text.partition("://")
    if not separator:
        return _CREDENTIALS.sub(r"...@\1", text)
    is_plain = re.fullmatch(r"(?:[^/?#]*@)?((?:[\w.-]+|\[[\w:]+\])(?::\d+)?)(?:[/?#][^@]*)?", rest)
    return f"{scheme}://{is_plain[1] if is_plain else '...'}"
