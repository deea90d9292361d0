"""Turns the `data` settings into a `Dataset`, from a folder, a download or the demo set."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo import remote
from zoo.config.sections.data import DataConfig
from zoo.data.demo import demo_folder
from zoo.data.readers.images.decoding import PLAIN, Decoding
from zoo.data.readers.layout.finding import files_below
from zoo.data.records import Dataset, Record
from zoo.data.sources import registered
from zoo.data.sources.downloads import downloaded
from zoo.errors import UserError
from zoo.registry import Registry


@dataclasses.dataclass(frozen=True)
class Request:
    """Says what to read of a data set. Most attributes are arguments of `open_dataset`.

    Attributes:
        keypoint_names: A trained model's, for the labels to follow.
    """

    train: bool = True
    val: bool = True
    instance_masks: bool = False
    depth: bool = False
    pictures: str = "images"
    categories: Mapping[str, int] = dataclasses.field(default_factory=dict)
    keypoint_names: Sequence[str] | None = None


@dataclasses.dataclass(frozen=True)
class DataSource:
    """Says how one task reads its data.

    Attributes:
        settings: The class of its `data` section.
        read: Takes those settings, a folder or "tfds:NAME", and a `Request`.
        demo: Names the generated set that suits a request.
        keys: What each record of a user's registered data set must have.
    """

    settings: type[DataConfig]
    read: Callable[[Any, Any, Request], Dataset]
    demo: Callable[[Request], str]
    keys: tuple[str, ...] = ()

    def open(self, config: DataConfig, request: Request) -> Dataset:
        """Lists the records of the splits that are asked for. No image is read."""
        for extra in config.extra_train:
            remote.pull(extra.dir)
        needed = dataclasses.replace(request, val=request.val or config.exclude_val)
        if registered.is_registered(config):
            dataset = registered.open_registered(
                config, self.keys, train=needed.train, val=needed.val
            )
        else:
            dataset = self.read(config, self._locate(config, request), needed)
        train = without(dataset.train, dataset.val) if config.exclude_val else dataset.train
        if request.train and not train:
            raise UserError("data.exclude_val leaves no training image. Check the splits.")
        demo = "a generated demo set (--data_dir names your own), " * (config.dataset == "demo")
        return dataclasses.replace(
            dataset,
            description=demo + dataset.description,
            train=_decoded(train, config),
            val=_decoded(dataset.val, config) if request.val else [],
        )

    def _locate(self, config: DataConfig, request: Request) -> Path | str:
        if config.dir is not None:
            return _fetched(config.dir)
        if (name := config.dataset or "") == "demo":
            return demo_folder(self.demo(request))
        return name if ":" in name else downloaded("sbd" if name == "sbd" else "voc2012")


_sources: Registry[DataSource] = Registry("data source")


def register_source(source: DataSource) -> DataSource:
    _sources.add(source.settings.__name__, source, source.read.__module__)
    return source


def source_of(config: DataConfig) -> DataSource:
    """Returns the source for these settings, or else one that opens only registered data sets."""
    return _sources.nearest(type(config), lambda source: source.settings) or _REGISTERED_ONLY


def _fetched(folder: Path) -> Path:
    if (url := remote.url_of(folder)) and not any(files_below(remote.pull(folder))):
        raise UserError(f"There is nothing in {url}. Check --data_dir.")
    return folder


def _decoded(records: Sequence[Record], config: DataConfig) -> Sequence[Record]:
    decoding = Decoding.of(config)
    is_plain = decoding == PLAIN
    return records if is_plain else [dataclasses.replace(r, decoding=decoding) for r in records]


def without(records: Iterable[Record], others: Sequence[Record]) -> list[Record]:
    names = {record.name for record in others}
    return [record for record in records if record.name not in names]


def _no_reader(config: DataConfig, location: Path | str, request: Request) -> Dataset:
    raise UserError(
        f"This task cannot read {location}. Register a data set for --dataset=own:NAME."
    )


_REGISTERED_ONLY = DataSource(DataConfig, _no_reader, lambda _: "voc")
