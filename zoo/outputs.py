"""A folder that we write results into, and that may also hold the user's own files and edits.

We replace or delete only what we wrote and nobody has changed since. A manifest in the folder's
`.zoo/` has the hash of each file that we wrote, and says what the file was made from.
"""

import contextlib
import filecmp
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from zoo import files, remote
from zoo.errors import UserError, counted, first_few
from zoo.spool import Spool

__all__: list[str] = []

_log = logging.getLogger(__name__)

STATE = ".zoo"
_MAX_SYNCED = 100  # Waiting for the disk after each frame of a video would take too long.


class _Entry(NamedTuple):
    """A file in the manifest.

    Attributes:
        hashes: Of its latest content, and of the one before. An entry is written just before its
            file is, so a kill may leave either.
    """

    hashes: list[str]
    made_from: str


@contextlib.contextmanager
def output_folder(path: Path) -> Iterator["OutputFolder"]:
    """Takes a folder for this process alone. A bucket's is fetched first, and sent at the end."""
    is_new, state = not os.path.exists(remote.pull(path)), path / STATE  # noqa: PTH110
    refusal = f"Another command is writing into {path}. Let it end, or use another --output_dir."
    with files.locked(state / ".lock", refusal):
        files.remove_unfinished(path)
        try:
            with contextlib.closing(OutputFolder(path)) as folder:
                yield folder
        except OSError as error:
            raise files.write_error(path, error) from error
        finally:
            if not any(each.stat().st_size for each in state.glob("[!.]*")):
                shutil.rmtree(state, ignore_errors=True)
            if is_new:
                _remove_if_empty(path)
            remote.push(path)


class OutputFolder:
    """Decides which files in `path` are ours. All names are relative to that folder.

    Attributes:
        state: A hidden folder, in which a job may keep notes for its next run.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.state = path, path / STATE
        self._kept: list[str] = []
        self._manifest = Spool(self.state / "manifest.jsonl")
        lines = {name: entry for name, *entry in self._manifest}
        self._entries = {name: _Entry(*entry) for name, entry in lines.items() if entry}

    @property
    def is_new(self) -> bool:
        """Whether the manifest is empty, so that no file here is known to be ours."""
        return not self._entries

    def made_from(self, name: Path) -> str | None:
        """Returns what we last made that file from, or None if we did not or it is gone."""
        entry = self._entries.get(name.as_posix())
        return entry.made_from if entry and self._exists(name) else None

    def is_foreign(self, name: Path) -> bool:
        """Returns whether something of that name exists, which we never wrote."""
        return name.as_posix() not in self._entries and self._exists(name)

    def is_replaceable(self, name: Path) -> bool:
        """Returns whether the file is absent, or exactly as we wrote it."""
        if not self._exists(name):
            return True
        entry, file = self._entries.get(name.as_posix()), self.path / name
        return bool(entry and file.is_file() and files.sha256(file) in entry.hashes)

    def is_untouched(self, folder: Path) -> bool:
        """Returns whether a subfolder is empty, or holds exactly what we wrote there."""
        present = files_in(self.path, folder)
        is_whole = not present or set(present) == set(self.written(folder))
        return is_whole and all(map(self.is_replaceable, present))

    def written(self, folder: Path = Path()) -> list[Path]:
        """Lists the files that we have written below a subfolder, edited or deleted ones too."""
        prefix = "" if folder == Path() else f"{folder.as_posix()}/"
        return [Path(name) for name in self._entries if name.startswith(prefix)]

    def require_replaceable(self, names: Iterable[Path]) -> None:
        """Refuses to go on if one of these files is the user's, or has the user's edits."""
        for name in names:
            if not self.is_replaceable(name):
                cause = "Zoo has no record of writing it"
                cause = cause if self.is_foreign(name) else "it has changed since Zoo wrote it"
                raise UserError(
                    f"{self.path / name} is in the way, and {cause}. Move it away, or use another "
                    "--output_dir."
                )

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """Yields an empty folder in which to lay files out as they are to lie in this one."""
        with files.draft_of(self.path.resolve(), within=self.path) as draft:
            draft.mkdir()
            yield draft

    def add(self, draft: Path, made_from: str = "", into: Path = Path()) -> list[Path]:
        """Moves a draft's files into place, and returns their names.

        Where the user's file or edit is in the way, that stays, and a warning names it at the end.
        """
        names = files_in(draft)
        for name in names:
            if len(names) < _MAX_SYNCED:
                files.sync(draft / name)
            self._add(draft / name, into / name, made_from)
        return [into / name for name in names]

    def replace(self, draft: Path, folder: Path = Path()) -> None:
        """Swaps our files in a subfolder for a draft's, which are of use only together.

        If the user's file or edit is in the way of one of them, nothing changes.
        """
        new, old = files_in(draft), self.written(folder)
        self.require_replaceable(name for name in new if not self._has(name, draft / name))
        self.remove(old)  # First, so that a kill cannot leave a mixture.
        self.add(draft)

    def remove(self, names: Iterable[Path]) -> None:
        """Deletes those of the files that are as we wrote them, and any folder left empty."""
        for name in names:
            if name.as_posix() in self._entries and self.is_replaceable(name):
                remote.remove(self.path / name)
                self._record(name, None)
                for parent in name.parents[:-1]:
                    _remove_if_empty(self.path / parent)

    def disown(self) -> None:
        """Makes all our files here count as the user's, so that no later command replaces them."""
        for name in self.written():
            self._record(name, None)

    def close(self) -> None:
        """Saves the manifest, and names the files that were kept."""
        with contextlib.suppress(OSError):
            self._manifest.close()
        if self._kept:
            _log.warning(
                "Kept your version of %s in %s: %s. Delete a file to have it written anew.",
                *(counted(len(self._kept), "file"), self.path, first_few(self._kept)),
            )

    def _add(self, file: Path, name: Path, made_from: str) -> None:
        if not (self.is_replaceable(name) or self._has(name, file)):
            self._kept.append(name.as_posix())
            return
        before = self._entries.get(name.as_posix(), _Entry([], ""))
        self._record(name, _Entry([files.sha256(file), *before.hashes[:1]], made_from))
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        file.replace(self.path / name)

    def _record(self, name: Path, entry: _Entry | None) -> None:
        self._manifest.append([name.as_posix(), *(entry or ())])
        self._manifest.mark()
        if entry:
            self._entries[name.as_posix()] = entry
        else:
            del self._entries[name.as_posix()]

    def _has(self, name: Path, file: Path) -> bool:
        """Returns whether the file of that name has the content of `file` already."""
        own = self.path / name
        return self._exists(name) and own.is_file() and filecmp.cmp(own, file, shallow=False)

    def _exists(self, name: Path) -> bool:
        return os.path.lexists(self.path / name)  # It never raises, even for too long a name.


def files_in(root: Path, folder: Path = Path()) -> list[Path]:
    """Lists the files below a subfolder of `root`, relative to `root`. The deepest come first."""
    names = (path.relative_to(root) for path in (root / folder).rglob("*") if not path.is_dir())
    return sorted(names, key=lambda name: (-len(name.parts), name))


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
