"""Writes the predictions for the frames of one video or stream."""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import TextIO

import numpy as np

from zoo import files
from zoo.data.writers.base import class_list
from zoo.data.writers.tracks import mot_lines
from zoo.serving.jobs.job import Draft, Job, Source
from zoo.serving.predictors.base import OVERLAY, VIDEO_OVERLAY, ImagePredictor
from zoo.serving.results.base import Input, Result
from zoo.serving.video import video_files

_FRAMES, _SUFFIXES = "_frames", ("_tracks.txt", "_labels.txt", VIDEO_OVERLAY)


def video_source(predictor: ImagePredictor, path: Path, stem: Path) -> Source:
    """Names the outputs of a video."""
    return Source(
        path, stem, (*predictor.video_files, *_SUFFIXES), (stem.with_name(stem.name + _FRAMES),)
    )


def predict_frames(
    predictor: ImagePredictor,
    job: Job,
    video: Source,
    draft: Draft,
    frames: Iterable[Input],
    rate: Fraction,
) -> Generator[Result, None, None]:
    """Writes each frame's files, rows, tracks and overlay, and then yields its result."""
    (folder,), (*own, tracks, names, overlay) = video.frame_folders, map(draft.place, video.outputs)
    suffixes = [suffix for suffix in predictor.suffixes if suffix != OVERLAY]
    with contextlib.ExitStack() as stack:
        draw = stack.enter_context(_drawing(overlay, rate))
        further = zip(predictor.video_files.values(), own, strict=True)
        appends = [stack.enter_context(open_file(path)) for open_file, path in further]

        @functools.cache
        def open_tracks() -> TextIO:
            files.write_text(names, class_list(predictor.model.class_names))
            return stack.enter_context(tracks.open("w", newline=""))

        for item, prediction in predictor.predict_stream(frames, is_clip=True):
            assert item.frame is not None
            with draft.image(folder / f"{item.frame:06d}{each}" for each in suffixes) as paths:
                result = job.write(video, item, prediction, paths)
                draw(item, result)
                for append in appends:
                    append(result)
                if {"boxes", "ids"} <= result.keys():
                    open_tracks().writelines(mot_lines(item.frame, result))
            yield result


@contextlib.contextmanager
def _drawing(path: Path, rate: Fraction) -> Iterator[Callable[[Input, Result], None]]:
    """Yields a function that adds a result to the overlay.

    A live frame is drawn in the background, and is left out if the one before is not done yet.
    """
    with video_files.writing(path, rate) as append, ThreadPoolExecutor(1) as thread:
        latest: Future[None] = thread.submit(lambda: None)
        latest.result()

        def draw(item: Input, result: Result) -> None:
            nonlocal latest
            if not item.is_live:
                append(np.asarray(result.plot()), item.time)
            elif latest.done():
                latest.result()  # A full disk must end the job.
                latest = thread.submit(lambda: append(np.asarray(result.plot()), item.time))

        yield draw
        latest.result()
