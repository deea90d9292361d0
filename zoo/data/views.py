"""Training images cut into tiles or shrunk, which are decoded once and then kept."""

import dataclasses
import itertools
import os
import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from zoo.data.fields.affine import Crop, Resize
from zoo.data.readers.images.decoder import upright_size
from zoo.data.records import Dataset, Record
from zoo.data.transforms.geometry import MIN_VISIBLE
from zoo.data.transforms.warping import warp
from zoo.ops.image.resizing import resize_like_pillow
from zoo.ops.image.tiles import Tiling

_MEMORY_BYTES, _SPARE_DISK_BYTES = 10**9, 10**10

Arrays = dict[str, np.ndarray]
Size = tuple[int, int]


class _Store:
    """Keeps samples in memory, or in a temporary file if they are many and the disk has room."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        self._offsets: dict[View, int] = {}
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def get(self, view: "View", make: Callable[[], Arrays]) -> Arrays:
        with self._lock:
            if view in self._offsets:
                self._file.seek(self._offsets[view])
                return pickle.load(self._file)
        content = pickle.dumps(sample := make())
        with self._lock:
            end = self._file.seek(0, os.SEEK_END)
            fits = end + len(content) <= _MEMORY_BYTES
            if fits or shutil.disk_usage(tempfile.gettempdir()).free > _SPARE_DISK_BYTES:
                self._file.write(content)
                self._offsets[view] = end
        return sample


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class View(Record):
    """A record whose `read` gives the `size` pixels from `start` on, resized to `scaled_size`.

    Its other attributes are those of the whole image.
    """

    start: Size
    size: Size
    scaled_size: Size
    ignore_label: int
    store: _Store

    def read(self) -> Arrays:
        return self.store.get(self, self._make)

    def _make(self) -> Arrays:
        sample: dict[str, tf.Tensor] = Record.read(self)
        whole = sample["image"].shape[:2]
        with tf.device("CPU:0"):
            if whole != self.size:
                old_size, start = tf.constant(whole), tf.constant(self.start)
                crop = Crop(old_size, self.size, start, self.ignore_label, min_visible=MIN_VISIBLE)
                sample = warp(sample, crop)
            if self.scaled_size != self.size:
                resize = Resize(tf.constant(self.size), self.scaled_size, resize=_antialiased)
                sample = warp(sample, resize)
        arrays = {name: np.asarray(value) for name, value in sample.items()}
        return arrays | {"image": arrays["image"].astype(np.uint8)}


def in_tiles(dataset: Dataset, tiling: Tiling | None) -> Dataset:
    """Returns the data with a training record for each tile. With None, it returns the data.

    A large scene is often mostly empty. So of the tiles without objects, it keeps at most as many
    as there are with objects.
    """
    if tiling is None:
        return dataset
    store, tiles = _Store(), []
    for record in dataset.train:
        down, across = tiling.axes(size_of_record(record))
        for start in itertools.product(down.starts.tolist(), across.starts.tolist()):
            tiles.append(_view(record, start, tiling.size, dataset.ignore_label, store))
    is_empty = np.array([_is_empty(tile) for tile in tiles])
    empty, others = np.flatnonzero(is_empty), np.flatnonzero(~is_empty)
    few = np.random.default_rng(0).permutation(empty)[: len(others) or None]
    return dataclasses.replace(dataset, train=[tiles[n] for n in np.union1d(others, few)])


def shrunk(records: Sequence[Record], scaled: Callable[[Size], Sequence[int]]) -> list[Record]:
    """Returns records whose images are shrunk once, and not at each step.

    A light model's step takes less time than decoding one photo from a phone.

    >>> (record,) = data.shrunk([data.Record("a", photos[0])], lambda size: (6, 8))
    >>> record.read()["image"].shape
    (6, 8, 3)

    Args:
        scaled: From an image's own size to the largest that it is trained at.
    """
    store, views = _Store(), list[Record]()
    for record in records:
        size = size_of_record(record)
        view = record if isinstance(record, View) else _view(record, (0, 0), size, 255, store)
        height, width = min(size, tuple(scaled(size)), key=np.prod)
        views.append(dataclasses.replace(view, scaled_size=(height, width)))
    return views


def size_of_record(record: Record) -> Size:
    """Returns the (height, width) of a record's image, without decoding it."""
    if isinstance(record, View):
        return record.scaled_size
    return (record.objects and record.objects.size) or upright_size(record.image)


def _view(record: Record, start: Size, size: Size, ignore_label: int, store: _Store) -> View:
    fields = {field.name: getattr(record, field.name) for field in dataclasses.fields(Record)}
    return View(
        **fields, start=start, size=size, scaled_size=size, ignore_label=ignore_label, store=store
    )


def _is_empty(tile: View) -> bool:
    if tile.objects is None:
        return False
    first, boxes = np.array(tile.start[::-1]), tile.objects.boxes
    return not ((boxes[:, 2:] > first) & (boxes[:, :2] < first + tile.size[::-1])).all(1).any()


def _antialiased(image: tf.Tensor, size: Sequence[int]) -> tf.Tensor:
    return resize_like_pillow(image[None], size)[0]
