"""Notes which files a prediction has finished, so that a stopped one goes on."""

import contextlib
import hashlib
import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

import keras

from zoo import files
from zoo.data import memo
from zoo.data.spool import Spool

_log = logging.getLogger(__name__)


class Journal:
    """Lives in `output_dir/.progress` until the job ends, with the `rows` of its summary.

    Args:
        key: What the predictions depend on. With another, or with None, the job starts afresh.

    Attributes:
        done: The number of images or frames of each finished file.
    """

    def __init__(self, output_dir: Path, key: str | None) -> None:
        self._folder = output_dir / ".progress"
        files.remove_unfinished(output_dir)
        stored = self._folder / "key"
        key = key and f"{files.FORMAT_VERSION} {key}"
        if not (stored.is_file() and files.read_text(stored) == key):
            shutil.rmtree(self._folder, ignore_errors=True)
            files.write_text(stored, key or "")
        self.rows = Spool(self._folder / "rows.jsonl")
        self._entries = Spool(self._folder / "done.jsonl")
        entries = list(self._entries)
        self._entries.cut_at(0)  # Its last line may be torn.
        for each in entries:
            self._entries.append(each)
        self.done = {Path(name): count for name, count, _ in entries}
        self._mark = entries[-1][2] if entries else 0
        self.undo()
        if self.done:
            _log.info("Going on after the %d files that are done.", len(self.done))

    def commit(self, path: Path, count: int) -> None:
        """Records that the file's outputs and rows are complete."""
        mark = self.rows.mark()
        self._entries.append([str(path), count, mark])
        self._entries.mark()
        self._mark, self.done[path] = mark, count

    def undo(self) -> None:
        """Drops the rows since the last `commit`."""
        self.rows.cut_at(self._mark)

    def close(self, *, is_finished: bool) -> None:
        for each in self.rows, self._entries:
            with contextlib.suppress(OSError):
                each.close()
        if is_finished:
            shutil.rmtree(self._folder, ignore_errors=True)


def key_of(model: keras.Model, settings: str, inputs: Iterable[Path]) -> str:
    """Hashes all that a job's predictions depend on: the weights, settings and input files."""
    digest = hashlib.sha256(
        f"{settings} {memo.fingerprint(inputs)}".encode(errors="backslashreplace")
    )
    for weight in model.weights:
        digest.update(keras.ops.convert_to_numpy(weight).tobytes())
    return digest.hexdigest()
