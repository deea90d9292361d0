"""Writes tracks in MOTChallenge's text format, in the form that has a column for the class."""

from collections.abc import Iterator, Mapping

import numpy as np


def mot_lines(frame: int, tracks: Mapping[str, np.ndarray]) -> Iterator[str]:
    """Yields lines of frame, id, left, top, width, height, score, class, visibility and -1.

    `frame` and the classes count from 0, and in the lines from 1. The visibility is always 1.
    """
    columns = (tracks[key] for key in ("ids", "boxes", "scores", "classes"))
    for number, box, score, label in zip(*columns, strict=True):
        bbox = ",".join(f"{value:.2f}" for value in (*box[:2], *(box[2:] - box[:2])))
        if number:  # A box with the id 0 is on no track.
            yield f"{frame + 1},{number},{bbox},{score:.4f},{label + 1},1,-1\n"
