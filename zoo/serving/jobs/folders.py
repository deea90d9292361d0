"""Runs a predictor over image and video files."""

import collections
import contextlib
import itertools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from zoo import console
from zoo.data.readers.images.decoder import IMAGE_SUFFIXES, is_image, read_image
from zoo.data.readers.layout.finding import files_below
from zoo.data.readers.layout.patterns import plain_name
from zoo.data.writers import formats
from zoo.errors import UserError, first_few
from zoo.serving.jobs.job import Draft, Job, Source, open_job
from zoo.serving.jobs.videos import predict_frames, video_source
from zoo.serving.predictors.base import ImagePredictor
from zoo.serving.results.base import Input
from zoo.serving.video import video_files

_log = logging.getLogger(__name__)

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
        settings: Describes how the predictor is set up. With the same again, and the same model,
            the files that have been predicted already are skipped.
    """
    sources = _sources(source, output_dir, predictor)
    if predictor.line and not any(each.frame_folders for each in sources):
        _log.warning("Not used: --line. Only the objects in a video or a stream can cross it.")
    for each in sources:
        if labels and each.stem.parts[:-1][:1] == (formats.FOLDER,):
            raise UserError(
                f"The predictions for {each.path} would go into {output_dir / formats.FOLDER}. "
                "Rename its folder."
            )
    with open_job(predictor, sources, output_dir, labels, settings) as job:
        _predict_images(predictor, job, [each for each in job.pending if not each.frame_folders])
        for video in (each for each in job.pending if each.frame_folders):
            with job.predicting(video) as draft:
                _predict_video(predictor, job, video, draft)
                overlay = output_dir / video.outputs[-1]
                _log.info("%s: %d frames, shown in %s", video.path.name, draft.images, overlay)
    return job.images


def _predict_images(predictor: ImagePredictor, job: Job, sources: Sequence[Source]) -> None:
    by_path = {source.path: source for source in sources}

    def readable() -> Iterator[Input]:
        for path in console.track(by_path, "Predicting", len(by_path)):
            try:
                yield Input(read_image(path, predictor.decoding), path, decoding=predictor.decoding)
            except UserError as error:
                job.failures.append(str(error))

    for item, prediction in predictor.predict_stream(readable()):
        assert item.source is not None
        source = by_path[item.source]
        with job.predicting(source) as draft, draft.image(source.outputs) as paths:
            job.write(source, item, prediction, paths)


def _predict_video(predictor: ImagePredictor, job: Job, video: Source, draft: Draft) -> None:
    rate, length = video_files.frame_rate(video.path), video_files.frame_count(video.path)
    results = predict_frames(
        predictor, job, video, draft, video_files.read_inputs(video.path), rate
    )
    with contextlib.closing(results):  # After Ctrl-C, that ends the overlay before it is moved.
        for _ in console.track(results, video.path.name, length):
            pass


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


def _sources(source: Path, output_dir: Path, predictor: ImagePredictor) -> list[Source]:
    """Gives each input an output name of its own, even on a disk that ignores letter case."""
    root, paths = input_files(source, output_dir, IMAGE_SUFFIXES + video_files.VIDEO_SUFFIXES)

    def named(path: Path, stem: Path) -> Source:
        stem = stem.relative_to(root)
        if video_files.is_video(path):
            return video_source(predictor, path, stem)
        return Source(path, stem, predictor.suffixes)

    def claims(path: Path, stem: Path) -> list[str]:
        own = named(path, stem)
        names = [*own.outputs, *own.frame_folders] or [own.stem]
        return [plain_name(str(name)).casefold() for name in names]

    # a.jpg and a.png would both give a.png, so such files keep their whole names.
    uses = collections.Counter(c for path in paths for c in claims(path, path.with_suffix("")))
    is_alone = {p: all(uses[c] == 1 for c in claims(p, p.with_suffix(""))) for p in paths}
    stems, taken = {}, set[str]()
    for path in sorted(paths, key=is_alone.__getitem__):
        numbered = (path.with_name(f"{path.name}_{number}") for number in itertools.count(2))
        choices = itertools.chain([path.with_suffix("")] * is_alone[path], [path], numbered)
        stems[path] = next(each for each in choices if taken.isdisjoint(claims(path, each)))
        taken.update(claims(path, stems[path]))
    return [named(path, stems[path]) for path in sorted(paths, key=video_files.is_video)]
