"""Finds images by the end of their paths, since tools write paths of their own machine."""

import collections
import functools
import re
from pathlib import Path
from urllib.parse import unquote

from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.finding import files_below
from zoo.data.readers.layout.pairing import without_suffix
from zoo.data.readers.layout.patterns import below, plain_name

_UPLOAD_MARK = re.compile(r"^[0-9a-f]{8}-")  # Label Studio's, before a file's own name.

Tail = tuple[str, ...]
"""The last folders of a path, and its file's stem."""


class ImageIndex:
    """Lists the images below `root` under each tail of their paths, so a search is a look-up."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._by_tail: dict[Tail, list[Path]] = collections.defaultdict(list)
        for path in filter(is_image, files_below(root)):
            parts = (plain_name(root.name), *below(path.with_suffix(""), root).split("/"))
            for start in range(len(parts)):
                self._by_tail[parts[start:]].append(path)
        self._closest = functools.cache(self._choose)

    def find(self, file_name: str, folder: Path, split: str) -> Path | None:
        """Returns the image that a label file in `folder` means, or None unless there is one."""
        written = plain_name(file_name.rpartition("?d=")[2])
        for text in written, unquote(written.partition("?")[0]):
            *folders, name = text.split("/")
            stem = without_suffix(name)
            for own in stem, _UPLOAD_MARK.sub("", stem) if "/data/upload/" in text else stem:
                tails = ((*folders[start:], own) for start in range(len(folders) + 1))
                if tail := next((tail for tail in tails if tail in self._by_tail), None):
                    return self._closest(tail, name.removeprefix(stem), folder, split)
        return None

    def _choose(self, tail: Tail, suffix: str, folder: Path, split: str) -> Path | None:
        def similarity(path: Path) -> tuple[bool, bool, bool]:
            is_in_split = split.lower()[:3] in below(path.parent, self._root).lower()
            return path.suffix == suffix, folder in path.parents, is_in_split

        candidates = self._by_tail[tail]
        if len(candidates) > 1:
            best = max(map(similarity, candidates))
            candidates = [path for path in candidates if similarity(path) == best]
        return candidates[0] if len(candidates) == 1 else None
