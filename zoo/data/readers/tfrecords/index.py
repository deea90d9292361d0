"""Indexes TFRecord files once, so that any example can be read on its own.

Exact resuming and sharding need that, and a stream of records cannot give it.
"""

import dataclasses
import re
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from zoo.data.readers.layout.finding import entries
from zoo.errors import UserError

_HEADER_BYTES, _FOOTER_BYTES = 12, 4
_SUFFIX = re.compile(r"\.(tf)?records?(-\d+-of-\d+)?$")

Features = dict[str, Sequence[Any]]

_latest = threading.local()  # One thread reads a sample's image, labels and depth in turn.


@dataclasses.dataclass(frozen=True, slots=True)
class Example:
    """Says where in its file a `tf.train.Example` lies."""

    path: Path
    number: int
    offset: int
    length: int

    def __str__(self) -> str:
        return f"{self.path}, record {self.number}"

    def features(self) -> Features:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return _parse(file.read(self.length), self)


@dataclasses.dataclass(frozen=True, slots=True)
class ExampleImage:
    """Points to the encoded picture under `key`, as a `PackedFile`."""

    example: Example
    key: str

    def __str__(self) -> str:
        return f"{self.example}, {self.key}"

    def read_bytes(self) -> bytes:
        if getattr(_latest, "example", None) is not self.example:
            _latest.features, _latest.example = self.example.features(), self.example
        return _latest.features[self.key][0]


def record_files(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if _SUFFIX.search(path.name)]


def scan(path: Path) -> Iterator[tuple[Example, Features]]:
    """Yields each example of a file. TensorFlow verifies their checksums."""
    number = offset = 0
    try:
        for number, raw in enumerate(tf.data.TFRecordDataset(str(path)).as_numpy_iterator(), 1):
            example = Example(path, number, offset + _HEADER_BYTES, len(raw))
            yield example, _parse(raw, example)
            offset += _HEADER_BYTES + len(raw) + _FOOTER_BYTES
    except tf.errors.OpError as error:
        raise UserError(
            f"{path}, record {number + 1} cannot be read: the file is damaged, cut short or "
            "compressed. Write it again, without compression."
        ) from error


def _parse(raw: bytes, example: Example) -> Features:
    try:
        features = tf.train.Example.FromString(raw).features.feature
    except DecodeError as error:
        raise UserError(f"{example} is not a tf.train.Example. Write the file again.") from error
    kinds = {key: feature.WhichOneof("kind") for key, feature in features.items()}
    return {key: getattr(features[key], kind).value for key, kind in kinds.items() if kind}
