"""Matches `--images` and `--labels`: globs whose fields say which files belong together."""

import functools
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

ANY_NAME = "{name}"
_WILD = re.compile(r"(\{\w+\}|\*\*/|\.\*$|\*|\?)")
_GLOBS = {"**/": "(?:.*/)?", ".*": r"(?:\.[^./]*)?", "*": "[^/]*", "?": "[^/]"}


class Pattern:
    """Matches paths against a glob with fields.

    `{name}` may span folders. Any other field, `*` and `?` stay within one, and `**/` is any.
    Without a suffix, it takes any. Letter case does not count after the fixed folders.

    Attributes:
        folder: The fixed folders that it begins with.
        takes_several: Whether a wildcard lets several files have the same fields.
    """

    def __init__(self, text: str) -> None:
        self.text = text = plain_name(text)
        self.folder = _WILD.split(text)[0].rpartition("/")[0]
        rest = text.removeprefix(self.folder).lstrip("/")
        pieces = _WILD.split(rest if "." in re.split("[/}]", rest)[-1] else f"{rest}.*")
        self.fields = list(dict.fromkeys(p[1:-1] for p in pieces[1::2] if p.startswith("{")))
        self.takes_several = not {"*", "**/", "?"}.isdisjoint(pieces[1::2])
        self.fixed_length = len(self.folder) + sum(map(len, pieces[::2]))
        parts = []
        for index, piece in enumerate(pieces):
            if not index % 2:
                parts.append(re.escape(piece))
            elif piece in _GLOBS:
                parts.append(_GLOBS[piece])
            elif piece in pieces[1:index:2]:
                parts.append(f"(?P={piece[1:-1]})")
            else:
                # Before a `*`, a field takes all it can: `{name}_*` leaves that the last word.
                lazy = "?" * ("*" not in pieces[index + 2 :: 2] or pieces[-2] == ".*")
                parts.append(f"(?P<{piece[1:-1]}>{'.' if piece == ANY_NAME else '[^/]'}+{lazy})")
        self._regex = re.compile("".join(parts), re.IGNORECASE | re.DOTALL)

    def fields_of(self, below_folder: str) -> dict[str, str] | None:
        """Returns the fields of a path within `folder`, or None if it does not match."""
        return match.groupdict() if (match := self._regex.fullmatch(below_folder)) else None

    def shared_with(self, other: "Pattern") -> list[str]:
        """Returns the fields that pair two files, apart from the split."""
        return [field for field in self.fields if field in other.fields and field != "split"]


@functools.lru_cache(256)
def pattern(text: str) -> Pattern:
    return Pattern(text)


def name_of(fields: dict[str, str], keys: Collection[str]) -> str:
    return "/".join(fields[key] for key in keys)


def below(path: Path, folder: Path) -> str:
    return plain_name(path.relative_to(folder).as_posix())


def plain_name(name: str) -> str:
    """Normalises slashes and accents, so that a name in a list equals the name on disk."""
    return unicodedata.normalize("NFC", name.replace("\\", "/"))
