"""Writes tracks in MOTChallenge's text format."""

from collections.abc import Iterator, Mapping

import numpy as np


def mot_lines(frame: int, tracks: Mapping[str, np.ndarray]) -> Iterator[str]:
    """Yields lines of frame, id, left, top, width, height and score. `frame` counts from 0."""
    for number, box, score in zip(tracks["ids"], tracks["boxes"], tracks["scores"], strict=True):
        bbox = ",".join(f"{value:.2f}" for value in (*box[:2], *(box[2:] - box[:2])))
        yield f"{frame + 1},{number},{bbox},{score:.4f},-1,-1,-1\n"
