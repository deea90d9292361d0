"""Groups images by aspect ratio, so that a batch is padded less."""

import dataclasses
import logging
from collections.abc import Callable, Sequence

import numpy as np

from zoo.data.records import Record
from zoo.data.views import size_of_record

_log = logging.getLogger(__name__)

_MULTIPLE = 32  # The backbones' coarsest stride, to which a model would pad anyway.

Size = tuple[int, int]


@dataclasses.dataclass(frozen=True, eq=False)
class Bucket:
    """Holds the `indices` of the records that share one `canvas`, (height, width)."""

    canvas: Size
    indices: np.ndarray


def aspect_buckets(
    records: Sequence[Record], size: Size, count: int, scaled: Callable[[Size], Sequence[int]]
) -> list[Bucket]:
    """Groups records into at most `count` buckets, whose canvases are no larger than `size`.

    It begins with a bucket for each shape, and merges the two neighbours that add least padding.

    >>> records = [data.Record("a", photos[0]), data.Record("b", photos[1])]
    >>> [b.canvas for b in data.aspect_buckets(records, (96, 96), 2, lambda _: (50, 96))]
    [(64, 96)]

    Args:
        count: With 1, the canvas is `size`.
        scaled: From an image's own size to the one that it is trained at.
    """
    if count == 1:
        return [Bucket(size, np.arange(len(records)))]
    by_size: dict[Size, list[int]] = {}
    for index, record in enumerate(records):
        by_size.setdefault(size_of_record(record), []).append(index)
    by_canvas: dict[Size, list[int]] = {}
    for own, indices in by_size.items():
        height, width = np.minimum(
            -(-np.array(scaled(own)) // _MULTIPLE) * _MULTIPLE, size
        ).tolist()
        by_canvas.setdefault((height, width), []).extend(indices)

    tallest_first = sorted(by_canvas, key=lambda canvas: (canvas[1] / canvas[0], canvas))
    buckets = [Bucket(canvas, np.sort(by_canvas[canvas])) for canvas in tallest_first]
    while len(buckets) > count:
        at = min(range(len(buckets) - 1), key=lambda at: _added_padding(*buckets[at : at + 2]))
        first, second = buckets[at : at + 2]
        buckets[at : at + 2] = [
            Bucket(_around(first, second), np.union1d(first.indices, second.indices))
        ]
    if [bucket.canvas for bucket in buckets] == [tuple(size)]:
        _log.warning("data.buckets has no effect: every image fills the %dx%d canvas.", *size)
    return buckets


def _around(first: Bucket, second: Bucket) -> Size:
    return max(first.canvas[0], second.canvas[0]), max(first.canvas[1], second.canvas[1])


def _added_padding(*pair: Bucket) -> int:
    height, width = _around(*pair)
    return sum(len(e.indices) * (height * width - e.canvas[0] * e.canvas[1]) for e in pair)
