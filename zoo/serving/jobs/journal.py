"""Notes which inputs have been predicted into a folder, so that none is predicted twice."""

import contextlib
import hashlib
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from zoo import __version__
from zoo.data import memo
from zoo.outputs import OutputFolder
from zoo.spool import Spool


class Entry(NamedTuple):
    """A finished input.

    Attributes:
        images: The number of its images or frames.
        outputs: The files that were written for it.
        rows: The marks between which its rows of the summary lie.
    """

    images: int
    outputs: Sequence[str]
    rows: tuple[int, int]


class Journal:
    """Lives in an output folder's hidden state, with the `rows` of the summary.

    Args:
        key: Describes the model and the settings. With another, or with None, nothing is reused.
    """

    def __init__(self, folder: OutputFolder, key: str | None) -> None:
        self._folder = folder
        self._key = _hash(__version__, key or uuid.uuid4())
        self.rows = Spool(folder.state / "rows.jsonl")
        self._lines = Spool(folder.state / "inputs.jsonl")
        own = (line[1:] for line in self._lines if line[0] == self._key)
        entries = {fingerprint: Entry(*entry) for fingerprint, *entry in own}
        end = max((entry.rows[1] for entry in entries.values()), default=0)
        if not entries or end > self.rows.mark():  # A power cut may have lost rows.
            entries, end = {}, 0
            self._lines.cut_at(0)
        self._entries = entries
        self.rows.cut_at(end)

    def fingerprint(self, inputs: Sequence[Path], stem: Path) -> str:
        """Hashes all that decides the outputs of those files, whose names begin with `stem`."""
        return _hash(self._key, stem, memo.fingerprint(inputs))

    def find(self, fingerprint: str) -> Entry | None:
        """Returns the entry for that input, if all of its outputs are still there."""
        entry, made_from = self._entries.get(fingerprint), self._folder.made_from
        is_whole = entry and all(made_from(Path(name)) == fingerprint for name in entry.outputs)
        return entry if is_whole else None

    def commit(self, fingerprint: str, entry: Entry) -> None:
        self._lines.append([self._key, fingerprint, *entry])
        self._lines.mark()

    def close(self) -> None:
        for each in self.rows, self._lines:
            with contextlib.suppress(OSError):
                each.close()


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
