"""What all jobs on files share: skipping what is done, collecting failures, and stopping well."""

import contextlib
import hashlib
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from zoo import files
from zoo.data.writers.base import DatasetWriter
from zoo.data.writers.formats import MakeWriter, writing_dataset
from zoo.errors import UserError, counted, first_few
from zoo.outputs import OutputFolder, files_in, output_folder
from zoo.serving import counting
from zoo.serving.jobs.journal import Entry, Journal
from zoo.serving.predictors.base import ImagePredictor, Predictor
from zoo.serving.results.base import Arrays, Input, Result
from zoo.spool import Spool

_log = logging.getLogger(__name__)

# What the files of a stopped job count as made from, and their subfolder if they need one.
_PARTIAL = "partial"
# The keys of the rows that the job adds among the predictor's own.
_COUNTS, _TRACKS = "zoo_counts", "zoo_tracks"


class Source(NamedTuple):
    """One input of a job: an image, a video, or a folder of `frames`.

    Attributes:
        stem: With each of `suffixes`, it names an output, relative to the output folder.
        frame_folders: The subfolders of the output that get a file for each frame.
    """

    path: Path
    stem: Path
    suffixes: tuple[str, ...]
    frame_folders: tuple[Path, ...] = ()
    frames: tuple[Path, ...] = ()

    @property
    def name(self) -> str:
        """What the summaries call it."""
        return self.stem.with_name(self.path.name).as_posix()

    @property
    def outputs(self) -> list[Path]:
        return [self.stem.with_name(self.stem.name + suffix) for suffix in self.suffixes]


class Draft:
    """The files of one source while they are written, laid out as in the output folder.

    Attributes:
        images: How many of its images or frames are whole.
    """

    def __init__(self, folder: Path, rows: Spool) -> None:
        self.folder, self._rows, self.images = folder, rows, 0

    def place(self, name: Path) -> Path:
        """Returns the path at which to write the output of that name."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    @contextlib.contextmanager
    def image(self, names: Iterable[Path]) -> Iterator[list[Path]]:
        """Yields the paths of one image's or frame's files. Ctrl-C takes back what is half done."""
        paths, mark = [self.place(name) for name in names], self._rows.mark()
        try:
            yield paths
            self.images += 1
        except KeyboardInterrupt:
            self._rows.cut_at(mark)
            for path in paths:
                path.unlink(missing_ok=True)
            raise


@contextlib.contextmanager
def open_job(
    predictor: Predictor,
    sources: Sequence[Source],
    output_dir: Path,
    labels: MakeWriter | None,
    settings: str | None,
    *,
    is_recording: bool = False,
) -> Iterator["Job"]:
    """Yields a job whose `pending` sources the block predicts, and then writes the summary.

    The arguments are as in `predict_files`. Sources that fail are reported after all the rest.

    Args:
        is_recording: Whether the outputs cannot be made again, so that they must never be replaced.
    """
    key = None if settings is None else f"{settings} {model_fingerprint(predictor.model)}"
    with (
        output_folder(output_dir) as folder,
        contextlib.ExitStack() as at_the_end,
        contextlib.closing(Journal(folder, key)) as journal,
        writing_dataset(folder, labels) as dataset,
    ):
        if is_recording:
            at_the_end.callback(folder.disown)
        job = Job(predictor, sources, folder, journal, dataset)
        try:
            yield job
            job.finish()
        except KeyboardInterrupt:
            job.stop(can_resume=key is not None and labels is None)
            raise
        if not job.images:  # An empty data set must not replace an earlier one.
            job.report_failures()
    job.report_failures()


class Job:
    """One pass over some sources, into an output folder.

    Attributes:
        pending: The sources that are new or have changed, or whose outputs are gone.
        dataset: The writer of `--label_format`. It needs every image, so that none is skipped.
        failures: A message for each source that could not be read or written.
    """

    def __init__(
        self,
        predictor: Predictor,
        sources: Sequence[Source],
        folder: OutputFolder,
        journal: Journal,
        dataset: DatasetWriter | None,
    ) -> None:
        self._predictor, self._folder, self._journal = predictor, folder, journal
        self.dataset = dataset
        self.failures: list[str] = []
        self._unit = "clip" if predictor.is_stateful else "file"
        predictor.rows = journal.rows
        self._counter: counting.TrackCounter | None = None

        self._fingerprints = {s: journal.fingerprint(s.frames or [s.path], s.stem) for s in sources}
        earlier = {s: journal.find(fingerprint) for s, fingerprint in self._fingerprints.items()}
        self._done = {} if dataset else {s: entry for s, entry in earlier.items() if entry}
        self._stopped: dict[Source, Entry] = {}
        self.pending = [source for source in sources if source not in self._done]
        self._require_room()
        if self._done:
            _log.info("Skipping %s, which this model has predicted already.", self._progress())

    @property
    def images(self) -> int:
        """The number of images and frames that have predictions, earlier ones included."""
        return sum(entry.images for entry in self._done.values())

    @contextlib.contextmanager
    def predicting(self, source: Source) -> Iterator[Draft]:
        """Yields a draft for one source's files, and moves them into place after the block.

        A failure is noted, so that the other sources go on. Ctrl-C keeps the frames so far.
        """
        rows, fingerprint = self._journal.rows, self._fingerprints[source]
        start, self._counter = rows.mark(), None
        try:
            with self._folder.draft() as folder:
                draft = Draft(folder, rows)
                try:
                    yield draft
                except KeyboardInterrupt:
                    if draft.images:
                        self._add_track_counts(source)
                        self._stopped[source] = Entry(draft.images, [], (start, rows.mark()))
                        place = self._add_partial(folder)
                        frames = counted(draft.images, "frame")
                        _log.info("Kept the first %s of %s in %s", frames, source.path, place)
                    raise
                self._add_track_counts(source)
                outputs = [name.as_posix() for name in self._folder.add(folder, fingerprint)]
            self._remove_earlier_outputs(source)
            entry = Entry(draft.images, outputs, (start, rows.mark()))
            self._journal.commit(fingerprint, entry)
            self._done[source] = entry
        except (UserError, OSError) as error:
            path = self._folder.path
            cause = str(files.write_error(path, error) if isinstance(error, OSError) else error)
            self.failures.append(cause if str(source.path) in cause else f"{source.path}: {cause}")
            with contextlib.suppress(OSError):
                rows.cut_at(start)

    def write(self, source: Source, item: Input, prediction: Arrays, paths: list[Path]) -> Result:
        """Saves an `ImagePredictor`'s prediction for one image or frame, within `predicting`."""
        predictor = self._predictor
        assert isinstance(predictor, ImagePredictor)
        numbered = {} if item.frame is None else {"frame": np.array(item.frame)}
        predictor.write(source.name, paths, item.image, prediction | numbered)
        result = predictor.result(item, prediction)
        if self.dataset is not None:
            number = "" if item.frame is None else f"_{item.frame:06d}"
            self.dataset.add(source.stem.as_posix() + number, result)
        if predictor.counts_objects:
            self._journal.rows.append({_COUNTS: [source.name, item.frame, result.counts]})
        if {"boxes", "ids"} <= result.keys():
            self._counter = self._counter or counting.TrackCounter(predictor.line)
            self._counter.update(result)
        return result

    def finish(self) -> None:
        """Writes the summary, and removes what a stopped job has put beside finished files."""
        if self._done:
            with self._summary() as draft:
                self._folder.remove([Path(counting.TRACK_COUNTS)])  # These may be images alone.
                self._folder.add(draft)
            partial = self._folder.written(Path(_PARTIAL))
            self._folder.remove(each for each in partial if self._is_partial(each))

    def stop(self, *, can_resume: bool) -> None:
        """Writes a summary of what is done so far."""
        advice = " The same command does the rest." if can_resume else ""
        _log.info("Stopped after %s.%s", self._progress(), advice)
        if self._predictor.summary and (self._done or self._stopped):
            with self._summary() as draft:
                place = self._add_partial(draft)
            _log.info("The rows so far are in %s", place / self._predictor.summary)

    def report_failures(self) -> None:
        if self.failures:
            summary = f"Predicted {self._progress()} into {self._folder.path}."
            raise UserError("\n".join([summary, *self.failures]))

    def _add_track_counts(self, source: Source) -> None:
        if self._counter:
            self._journal.rows.append({_TRACKS: [source.name, self._counter.totals()]})
            for title, counts in self._counter.totals().items():
                found = first_few((f"{count} {name}" for name, count in counts.items()), 8)
                _log.info("%s, %s: %s", source.name, title.replace("_", " "), found or "none")

    def _progress(self) -> str:
        return f"{len(self._done)} of {counted(len(self._fingerprints), self._unit)}"

    def _require_room(self) -> None:
        """Refuses a folder in which the user's own files have the names of our outputs."""
        folder, summaries = self._folder, [self._predictor.summary]
        if self._predictor.counts_objects:
            summaries += counting.COUNTS, counting.TRACK_COUNTS
        names = (name for source in self.pending for name in self._outputs_of(source))
        in_the_way = [name for name in names if folder.is_foreign(name)]
        in_the_way += [Path(e) for e in summaries if e and not folder.is_replaceable(Path(e))]
        for name in in_the_way:
            raise UserError(
                f"{folder.path / name} exists, and is not a prediction as Zoo wrote it, so it may "
                "hold your work. Move it away, or use another --output_dir."
            )

    def _outputs_of(self, source: Source) -> Iterator[Path]:
        """Yields the names of a source's outputs, with the pictures in its folders of frames."""
        yield from source.outputs
        for folder in source.frame_folders:
            for pattern in "*.png", "*.jpg":
                yield from (folder / e.name for e in (self._folder.path / folder).glob(pattern))

    def _remove_earlier_outputs(self, source: Source) -> None:
        """Removes what the source no longer has, such as the last frames of a longer video."""
        made_from, fingerprint = self._folder.made_from, self._fingerprints[source]
        self._folder.remove([n for n in self._outputs_of(source) if made_from(n) != fingerprint])

    @contextlib.contextmanager
    def _summary(self) -> Iterator[Path]:
        """Yields a draft that holds the summary, with its rows in the order of the sources."""
        entries = self._stopped | self._done
        self._predictor.rows, own = Spool(), {_COUNTS: Spool(), _TRACKS: Spool()}
        for entry in (entries[source] for source in self._fingerprints if source in entries):
            for row in self._journal.rows.between(*entry.rows):
                key = next((key for key in own if isinstance(row, dict) and key in row), None)
                if key:
                    own[key].append(row[key])
                else:
                    self._predictor.rows.append(row)
        with self._folder.draft() as draft:
            self._predictor.finish(draft)
            if own[_COUNTS].mark():
                counting.write_counts(draft, self._predictor.model.class_names, own[_COUNTS])
            if videos := list(own[_TRACKS]):
                counting.write_track_counts(draft, self._predictor.model.class_names, videos)
            yield draft

    def _add_partial(self, draft: Path) -> Path:
        """Keeps unfinished files without replacing finished ones. Returns their folder."""
        taken = (name for name in files_in(draft) if self._folder.made_from(name) is not None)
        into = Path() if all(map(self._is_partial, taken)) else Path(_PARTIAL)
        self._folder.add(draft, _PARTIAL, into)
        return self._folder.path / into

    def _is_partial(self, name: Path) -> bool:
        return self._folder.made_from(name) == _PARTIAL


def model_fingerprint(model: keras.Model) -> str:
    """Hashes a model's weights and its config, which has its classes and thresholds."""
    config = json.dumps(model.get_config(), default=str)
    # Keras numbers the names of models, so they depend on what else the process has made.
    unnamed = json.loads(config, object_hook=lambda each: each | {"name": None})
    digest = hashlib.sha256(json.dumps(unnamed).encode())
    for weight in model.weights:
        digest.update(keras.ops.convert_to_numpy(weight).tobytes())
    return digest.hexdigest()
