"""`zoo suggest`: picks the photos or frames to label next."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo import console, files, remote
from zoo.config.labelling import SuggestConfig
from zoo.data import Dataset, Record
from zoo.data.readers.images.decoding import PLAIN, Decoding
from zoo.data.readers.images.folders import images_below
from zoo.data.sources.splitting import shuffled
from zoo.data.writers.base import DatasetWriter
from zoo.data.writers.formats import FOLDER, writing_dataset
from zoo.data.writers.images import ImageFolder
from zoo.errors import UserError, counted
from zoo.labelling.model import LabellingModel
from zoo.labelling.selection import embeddings, most_useful
from zoo.outputs import OutputFolder, output_folder
from zoo.runs.commands.predict import create_predictor
from zoo.serving.results.base import Input
from zoo.serving.unlabelled import list_unlabelled

_log = logging.getLogger(__name__)

_LIST, _IMAGES = Path("suggested.txt"), Path("images")
_MAX_LABELLED = 1000  # So many show well enough what the labelled images cover.
_LEAST_WEIGHT = 0.1  # Of the mean uncertainty. A model may be sure and wrong.


def suggest(config: SuggestConfig, model: LabellingModel | None) -> None:
    """Writes `suggested.txt`, a copy of each image in it, and any drafts of their labels."""
    format = config.label_format
    writer = model.task.label_writer(model.model, format) if model and format else None
    with output_folder(config.output_dir) as folder:
        # Someone may be labelling the earlier suggestions where they lie.
        if not (folder.is_replaceable(_LIST) and folder.is_untouched(_IMAGES)):
            raise UserError(f"{folder.path} may hold your work. Use another --output_dir.")
        with writing_dataset(folder, writer) as drafts:
            chosen = _choose(config, model)
            if model and drafts:
                _draft_labels(chosen, model, drafts)
        if not writer and folder.is_untouched(Path(FOLDER)):  # Drafts of earlier suggestions.
            folder.remove(folder.written(Path(FOLDER)))
        _write_images(chosen, folder, config.output_dir)
    _log.info("Suggested %s in %s", counted(len(chosen), "image"), config.output_dir / _LIST)
    _log.info("Copies of them, to open in your labelling tool: %s", config.output_dir / _IMAGES)
    if writer:
        _log.info("Model-labelled drafts, to correct and train on: %s", config.output_dir / FOLDER)


def _choose(config: SuggestConfig, model: LabellingModel | None) -> list[Record]:
    decoding = Decoding.of(model.config.data) if model else PLAIN
    labelled, val = _labelled(config, model, decoding)
    pool = list_unlabelled(config.input, decoding, config.max_images, labelled=labelled, val=val)
    if len(pool) < config.count:
        _log.warning("There are only %d different images, so all are suggested.", len(pool))
    weights = np.ones(len(pool))
    if model:
        own = Dataset("", model.model.class_names, [], [])
        predictions = model.predict(pool, range(own.num_classes), own)
        weights = np.array([model.labeller.uncertainty(read()) for read in predictions])
        weights += _LEAST_WEIGHT * weights.mean() or 1
    vectors = embeddings([*pool, *shuffled(labelled)[:_MAX_LABELLED]])
    picks = most_useful(vectors[: len(pool)], vectors[len(pool) :], weights, config.count)
    return [pool[index] for index in picks]


def _labelled(
    config: SuggestConfig, model: LabellingModel | None, decoding: Decoding
) -> tuple[list[Record], list[Record]]:
    """Returns the training and validation images that have labels already, if any are known."""
    if config.data_dir:
        paths = images_below(remote.pull(config.data_dir))
        records = [Record(path.stem, path, decoding=decoding) for path in paths]
        return records, records  # Any of them may be a validation image.
    if model and model.config.data.dir:
        with contextlib.suppress(UserError):
            dataset = model.task.open_dataset(model.config)
            return list(dataset.train), list(dataset.val)
        _log.warning("The model's own data is not at hand. --data_dir names what is labelled.")
    return [], []


def _draft_labels(records: Sequence[Record], model: LabellingModel, drafts: DatasetWriter) -> None:
    """Writes what `zoo predict --label_format` would."""
    predictor = create_predictor(model.task, model.config, model.model)
    inputs = (Input(r.read_image(), r.image_file, decoding=r.decoding) for r in records)
    predictions = console.track(predictor.predict_stream(inputs), "Drafting", len(records))
    for record, pair in zip(records, predictions, strict=True):
        drafts.add(_stem(record), predictor.result(*pair))


def _write_images(records: Sequence[Record], folder: OutputFolder, output_dir: Path) -> None:
    """Lists a photo by its own path, and a video's frame by that of its copy."""
    with folder.draft() as draft:
        copies, lines = ImageFolder(draft / _IMAGES), []
        for record in records:
            copy = output_dir / copies.add(_stem(record), record.image).relative_to(draft)
            fits_a_line = str(record.image).isprintable()
            path = Path(str(record.image)) if fits_a_line and not record.clip else copy
            lines.append(remote.url_of(path) or str(path))
        files.write_text(draft / _LIST, "".join(f"{line}\n" for line in lines))
        folder.replace(draft, _IMAGES)


def _stem(record: Record) -> str:
    return Path(str(record.image)).stem
