"""Runs a predictor over image and video files."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from zoo import console, files
from zoo.data.readers.images.decoder import IMAGE_SUFFIXES, is_image, read_image
from zoo.data.readers.layout.finding import files_below
from zoo.data.readers.layout.patterns import plain_name
from zoo.data.writers import formats
from zoo.data.writers.base import DatasetWriter
from zoo.data.writers.tracks import mot_lines
from zoo.errors import UserError, first_few
from zoo.serving.jobs import journal
from zoo.serving.predictors.base import OVERLAY, VIDEO_OVERLAY, ImagePredictor
from zoo.serving.results.base import Arrays, Input
from zoo.serving.video import video_files

_log = logging.getLogger(__name__)

_OF_A_VIDEO = "_frames", "_tracks.txt", VIDEO_OVERLAY
_NO_INPUT = (".txt", ".json", ".xml", ".csv", ".yaml", ".yml", ".md", ".db", ".ini")


def predict_files(
    predictor: ImagePredictor,
    source: Path,
    output_dir: Path,
    labels: formats.MakeWriter | None = None,
    settings: str | None = None,
) -> int:
    """Predicts an image, a video, or all below a folder. Returns the number of images and frames.

    Subfolders are repeated in `output_dir`. Files that fail are reported after all the rest.

    >>> model = models.Classifier(2, models.ResNetMini(), image_size=32)
    >>> serving.predict_files(serving.ClassificationPredictor(model), photos[0], Path("out"))
    1

    Args:
        labels: Makes the writer of `output_dir/dataset`, as `Task.label_writer` does.
        settings: Describes how the predictor is set up. With the same again, and the same weights
            and files, a job that was stopped goes on.
    """
    stems = _output_stems(source, output_dir, predictor)
    for path in _files_of_others(predictor, stems, output_dir.resolve(), labels is not None):
        raise UserError(f"{path} exists, and is not a prediction. Use another --output_dir.")
    # A data set is written whole, so a job that makes one starts afresh.
    can_resume = settings is not None and labels is None
    key = journal.key_of(predictor.model, settings or "", stems) if can_resume else None

    with formats.writing_dataset(output_dir, labels) as dataset:
        job = _Job(
            predictor, output_dir.resolve(), stems, journal.Journal(output_dir, key), dataset
        )
        job.run(can_resume)
        if not job.journal.done:
            job.report_failures()
    job.report_failures()
    return sum(job.journal.done.values())


@dataclasses.dataclass
class _Job:
    """One pass over the files. `stems` has each input's output path, without a suffix."""

    predictor: ImagePredictor
    output_dir: Path
    stems: dict[Path, Path]
    journal: journal.Journal
    dataset: DatasetWriter | None
    failures: list[str] = dataclasses.field(default_factory=list)

    def run(self, can_resume: bool) -> None:
        left, is_finished = [path for path in self.stems if path not in self.journal.done], False
        self.predictor.rows = self.journal.rows
        try:
            self.predict_images([path for path in left if not video_files.is_video(path)])
            for path in filter(video_files.is_video, left):
                with self._collecting_failure(path):
                    self.journal.commit(path, self.predict_video(path))
            self._summarise()
            is_finished = True
        except KeyboardInterrupt:
            self.journal.undo()
            self._summarise()
            done = f"{len(self.journal.done)} of {len(self.stems)} files"
            _log.info("Stopped after %s.%s", done, " The same command goes on." * can_resume)
            raise
        finally:
            self.journal.close(is_finished=is_finished or not can_resume)

    def predict_images(self, paths: Sequence[Path]) -> None:
        for item, prediction in self.predictor.predict_stream(self._readable(paths)):
            assert item.source is not None
            with self._collecting_failure(item.source):
                with contextlib.ExitStack() as stack:
                    targets = _outputs(self.stems[item.source], self.predictor.suffixes)
                    drafts = [stack.enter_context(files.atomic(each)) for each in targets]
                    self._write(item, prediction, drafts)
                self.journal.commit(item.source, 1)

    def predict_video(self, path: Path) -> int:
        """Writes a video's outputs, and returns the number of its frames."""
        predictor, count = self.predictor, 0
        folder, tracks, overlay = _outputs(self.stems[path], _OF_A_VIDEO)
        suffixes = [suffix for suffix in predictor.suffixes if suffix != OVERLAY]
        rate, length = video_files.frame_rate(path), video_files.frame_count(path)
        frames = console.track(video_files.read_inputs(path), path.name, length)
        with contextlib.ExitStack() as stack:
            film = stack.enter_context(files.atomic(overlay))
            append = stack.enter_context(video_files.writing(film, rate))
            open_tracks = functools.cache(lambda: stack.enter_context(files.writing_text(tracks)))
            if suffixes:
                (folder := stack.enter_context(files.atomic(folder))).mkdir()
            for item, prediction in predictor.predict_stream(frames, is_clip=True):
                targets = [folder / f"{item.frame:06d}{each}" for each in suffixes]
                self._write(item, prediction | {"frame": np.array(item.frame)}, targets)
                append(np.asarray((result := predictor.result(item, prediction)).plot()))
                if {"boxes", "ids"} <= result.keys():
                    open_tracks().writelines(mot_lines(count, result))
                count += 1
        _log.info("%s: %d frames, shown in %s", path.name, count, overlay)
        return count

    @contextlib.contextmanager
    def _collecting_failure(self, path: Path) -> Iterator[None]:
        """Notes a failure to read or write one file, so that the others go on."""
        try:
            yield
        except (UserError, OSError) as error:
            cause = (
                files.write_error(self.output_dir, error) if isinstance(error, OSError) else error
            )
            self.failures.append(str(cause) if str(path) in str(cause) else f"{path}: {cause}")
            with contextlib.suppress(OSError):
                self.journal.undo()

    def _summarise(self) -> None:
        if self.journal.done:
            self.predictor.finish(self.output_dir)

    def report_failures(self) -> None:
        if self.failures:
            done = f"{len(self.stems) - len(self.failures)} of {len(self.stems)}"
            summary = f"Predicted {done} files into {self.output_dir}."
            raise UserError("\n".join([summary, *self.failures]))

    def _readable(self, paths: Sequence[Path]) -> Iterator[Input]:
        decoding = self.predictor.decoding
        for path in console.track(paths, "Predicting", len(paths)):
            try:
                yield Input(read_image(path, decoding), path, decoding=decoding)
            except UserError as error:
                self.failures.append(str(error))

    def _write(self, item: Input, prediction: Arrays, paths: list[Path]) -> None:
        assert item.source is not None
        stem = self.stems[item.source].relative_to(self.output_dir)
        name = stem.with_name(item.source.name).as_posix()
        self.predictor.write(name, paths, item.image, prediction)
        if self.dataset is not None:
            number = "" if item.frame is None else f"_{item.frame:06d}"
            self.dataset.add(stem.as_posix() + number, self.predictor.result(item, prediction))


def _outputs(stem: Path, suffixes: Sequence[str]) -> list[Path]:
    return [stem.with_name(stem.name + each) for each in suffixes]


def _suffixes(path: Path, predictor: ImagePredictor) -> Sequence[str]:
    return _OF_A_VIDEO if video_files.is_video(path) else predictor.suffixes


def _files_of_others(
    predictor: ImagePredictor, stems: dict[Path, Path], output_dir: Path, has_dataset: bool
) -> Iterator[Path]:
    """Yields the files in the way that no prediction wrote. Ours always come with overlays."""
    dataset, exists = output_dir / formats.FOLDER, os.path.exists  # That never raises.
    for path, stem in stems.items():
        if has_dataset and dataset in stem.parents:
            raise UserError(
                f"The predictions for {path} would go into {dataset}. Rename its folder."
            )
        own = _outputs(stem, _suffixes(path, predictor))
        yield from (each for each in own[:-1] if exists(each) and not exists(own[-1]))
        if video_files.is_video(path) and predictor.suffixes and exists(own[0]):
            # The folder of frames is replaced as a whole.
            yield from (e for e in own[0].glob("*") if not _is_frame(e, predictor.suffixes))
    summary = output_dir / predictor.summary if predictor.summary else None
    if summary and summary.exists() and not predictor.is_own_summary(summary):
        yield summary


def _is_frame(path: Path, suffixes: Sequence[str]) -> bool:
    return path.is_file() and any(path.name.removesuffix(each).isdecimal() for each in suffixes)


def input_files(source: Path, output_dir: Path, suffixes: Sequence[str]) -> tuple[Path, list[Path]]:
    """Returns the folder that names are relative to, and the file `source` or those below it."""
    source, output_dir = source.parent.resolve() / source.name, output_dir.resolve()
    root = source.resolve() if source.is_dir() else source.parent
    if output_dir == root:
        raise UserError(
            f"Predictions could overwrite the images in {root}. Use another --output_dir."
        )
    if not source.is_dir():
        return root, [source]
    # Earlier predictions in a folder below the input are not input.
    skipped = output_dir if root in output_dir.parents else None
    paths, others = [], []
    for path in sorted(each for each in files_below(root) if skipped not in each.parents):
        if path.suffix.lower() in suffixes or is_image(path):
            paths.append(path)
        elif path.suffix.lower() not in (*_NO_INPUT, *video_files.VIDEO_SUFFIXES):
            others.append(path.name)
    if not paths:
        raise UserError(f"There is no image ({' '.join(suffixes)}) in {source}. Check --input.")
    if others:
        _log.warning("Passing over %d files of other kinds: %s", len(others), first_few(others))
    return root, paths


def _output_stems(source: Path, output_dir: Path, predictor: ImagePredictor) -> dict[Path, Path]:
    """Gives each input an output name of its own, even on a disk that ignores letter case."""
    root, paths = input_files(source, output_dir, IMAGE_SUFFIXES + video_files.VIDEO_SUFFIXES)

    def claims(path: Path, stem: Path) -> list[str]:
        names = _outputs(stem, _suffixes(path, predictor) or [""])
        return [plain_name(str(each)).casefold() for each in names]

    # a.jpg and a.png would both give a.png, so such files keep their whole names.
    uses = collections.Counter(c for path in paths for c in claims(path, path.with_suffix("")))
    is_alone = {p: all(uses[c] == 1 for c in claims(p, p.with_suffix(""))) for p in paths}
    stems, taken = {}, set[str]()
    for path in sorted(paths, key=is_alone.__getitem__):
        numbered = (path.with_name(f"{path.name}_{number}") for number in itertools.count(2))
        choices = itertools.chain([path.with_suffix("")] * is_alone[path], [path], numbered)
        stems[path] = next(each for each in choices if taken.isdisjoint(claims(path, each)))
        taken.update(claims(path, stems[path]))
    return {path: output_dir.resolve() / stems[path].relative_to(root) for path in paths}
