"""Writes a video's keypoints as DeepLabCut does: a row for each frame, with likelihoods."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from zoo import files
from zoo.data.writers.base import LabelledImage
from zoo.spool import Spool

_SCORER = "model_labelled"
_COORDS = "x", "y", "likelihood"


@contextlib.contextmanager
def writing(
    names: Sequence[str], is_single: bool, path: Path
) -> Iterator[Callable[[LabelledImage], None]]:
    """Yields a function that adds a frame. The file is written at the end, also after Ctrl-C.

    Args:
        is_single: Writes each frame's best subject. Otherwise each track is an individual.
    """
    frames, ids = Spool(), {1} if is_single else set()

    def add(frame: LabelledImage) -> None:
        subjects = frame.instances()
        by_id = (
            dict(enumerate(subjects[:1], 1)) if is_single else {e.id: e for e in subjects if e.id}
        )
        ids.update(by_id)
        rows = {
            k: e.fields["keypoints"].astype(float).round(3).ravel().tolist()
            for k, e in by_id.items()
        }
        frames.append([frame.frame, rows])

    try:
        yield add
    finally:
        tracks = sorted(ids) or [1]
        columns = [(f"track_{n}", name, each) for n in tracks for name in names for each in _COORDS]
        header = {"scorer": [_SCORER] * len(columns)}
        header |= zip(
            ("individuals", "bodyparts", "coords"),
            map(list, zip(*columns, strict=True)),
            strict=True,
        )
        if is_single:
            del header["individuals"]
        absent = [None] * len(_COORDS) * len(names)
        with files.writing_text(path) as file:
            file.write(files.as_csv([title, *cells] for title, cells in header.items()))
            for number, rows in frames:
                cells = (cell for track in tracks for cell in rows.get(str(track), absent))
                file.write(files.as_csv([[number, *cells]]))
