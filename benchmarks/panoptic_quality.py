"""Matching the segments of one 1024x2048 image for PQ, beside a plain NumPy scorer.

The plain one takes the official scorer's way: it joins the two ids of each pixel, and counts with
`np.unique`. The prediction is the truth moved by a few pixels.
"""

import collections

import numpy as np

from benchmarks import timing
from zoo.config.command_line import import_tensorflow

_CLASSES, _DIVISOR, _OFFSET = 6, 1000, 256**3


def plain_tally(*maps: np.ndarray) -> np.ndarray:
    """For each class: the matches' summed IoU, their number, and the unmatched segments."""
    truth, found = (maps[n].astype(np.int64) * _DIVISOR + maps[n + 1] for n in (0, 2))
    pairs, counts = np.unique(truth * _OFFSET + found, return_counts=True)
    overlaps = {divmod(int(pair), _OFFSET): n for pair, n in zip(pairs, counts, strict=True)}
    true_areas: collections.Counter[int] = collections.Counter()
    found_areas = true_areas.copy()
    for (true_id, found_id), pixels in overlaps.items():
        true_areas[true_id] += pixels
        found_areas[found_id] += pixels
    tally = np.zeros((_CLASSES, 3))
    for each in *true_areas, *found_areas:
        tally[each // _DIVISOR, 2] += 1
    for (true_id, found_id), pixels in overlaps.items():
        iou = pixels / (true_areas[true_id] + found_areas[found_id] - pixels)
        if true_id // _DIVISOR == found_id // _DIVISOR and iou > 0.5:
            tally[true_id // _DIVISOR] += iou, 1, -2
    return tally


def main() -> None:
    import_tensorflow(verbose=False)
    from zoo.data.demo.scenes import Scene
    from zoo.evaluation.metrics.overlaps import count_overlaps
    from zoo.evaluation.metrics.quality import Classes, match_segments

    frame = Scene(0, 1024, 2048).frame()
    truth = [frame.classes.astype(np.int32), frame.instances.astype(np.int32)]
    maps = [*truth, *(np.roll(each, (5, 9), (0, 1)) for each in truth)]
    classes = Classes(_CLASSES, things=(), void=255)
    scorers = {
        "zoo": lambda: match_segments(count_overlaps(*maps), classes, spare_crowds=False),
        "numpy": lambda: plain_tally(*maps),
    }
    np.testing.assert_allclose(scorers["zoo"](), scorers["numpy"]())
    timing.report(timing.alternate(scorers, 15), "zoo")


if __name__ == "__main__":
    main()
