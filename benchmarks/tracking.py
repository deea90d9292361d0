"""How well a detector's tracker keeps ids, on true tracks with noise added to their boxes.

python -m benchmarks.tracking FOLDER    # of clips, each a folder of KITTI-STEP's label maps
"""

import collections
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
from PIL import Image
from scipy.optimize import linear_sum_assignment

from zoo.serving.video.tracking import ByteTracker

Clip = list[np.ndarray]
"""For each frame `[N, 6]`: id, class, left, top, right, bottom."""
Pairs = Sequence[tuple[Sequence[int], Sequence[int]]]
"""For each frame, the true ids of the boxes that were shown, and the tracker's."""

_WEAK, _LOST, _THRESHOLD = 0.1, 0.05, 0.5


def kitti_tracks(folder: Path) -> list[Clip]:
    return [[*map(_boxes, sorted(clip.glob("*.png")))] for clip in sorted(folder.iterdir())]


def _boxes(path: Path) -> np.ndarray:
    labels, high, low = np.asarray(Image.open(path), int).transpose(2, 0, 1)
    keys = np.where(256 * high + low > 0, labels * 2**16 + 256 * high + low, 0)
    rows = []
    for key in np.setdiff1d(keys, 0):
        ((y, x),) = scipy.ndimage.find_objects((keys == key).view(np.uint8))
        rows.append([key, key >> 16, x.start, y.start, x.stop, y.stop])
    return np.reshape(rows, (-1, 6))


def tracked_with_noise(
    clips: Iterable[Clip], noise: float, seed: int, tracker: Callable[[], Any] = ByteTracker
) -> Iterator[Pairs]:
    """Each edge moves by `noise` of its box's side. Some boxes score low, and some are lost."""
    random = np.random.default_rng(seed)
    for clip in clips:
        update, frames = tracker().update, []
        for frame in clip:
            rows = random.permutation(frame[random.random(len(frame)) > _LOST])
            sides = np.tile(rows[:, 4:] - rows[:, 2:4], 2)
            boxes = rows[:, 2:] + random.normal(0, noise, sides.shape) * sides
            scores = np.where(random.random(len(rows)) < _WEAK, 0.3, 0.9)
            is_shown = scores > _THRESHOLD
            frames.append((rows[:, 0], update(boxes, scores, rows[:, 1], is_shown), is_shown))
        # Only now, as a track's first frames get their id when it is confirmed.
        yield [(true[shown].tolist(), ids[shown].tolist()) for true, ids, shown in frames]


def identity_scores(clips: Iterable[Pairs]) -> dict[str, float]:
    """IDF1 (Ristani et al., 2016) over the boxes shown, and how often a track changes its id."""
    kept = boxes = switches = 0
    for clip in clips:
        pairs = [pair for frame in clip for pair in zip(*frame, strict=True)]
        boxes += len(pairs)
        pairs = [(own, given) for own, given in pairs if given]  # Without an id, a box is a miss.
        true, found = (np.unique(each, return_inverse=True)[1] for each in zip(*pairs, strict=True))
        counts = np.zeros((true.max() + 1, found.max() + 1), int)
        np.add.at(counts, (true, found), 1)
        kept += counts[linear_sum_assignment(counts, maximize=True)].sum()
        tracks = collections.defaultdict(list)
        for own, given in pairs:
            tracks[own].append(given)
        switches += sum(int(np.count_nonzero(np.diff(each))) for each in tracks.values())
    return {"idf1": kept / boxes, "switches": switches, "boxes": boxes}


def main(folder: Path) -> None:
    clips = kitti_tracks(folder)
    for noise in 0, 0.05, 0.1:
        scores = identity_scores(p for s in range(20) for p in tracked_with_noise(clips, noise, s))
        switches = 100 * scores["switches"] / scores["boxes"]
        print(
            f"Noise {noise:.2f}: IDF1 {scores['idf1']:.3f}, {switches:.1f} switches per 100 boxes"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
