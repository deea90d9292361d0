"""Runs a predictor on a camera or a network stream, until Ctrl-C."""

import contextlib
import datetime
import itertools
import logging
import signal
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from zoo.config.streams import Stream
from zoo.data.readers.layout.finding import entries
from zoo.data.writers.formats import MakeWriter
from zoo.errors import UserError, counted
from zoo.serving.jobs.job import open_job
from zoo.serving.jobs.videos import predict_frames, video_source
from zoo.serving.predictors.base import ImagePredictor
from zoo.serving.results.base import Input, Result
from zoo.serving.video.live import LiveReader
from zoo.serving.video.video_files import USUAL_RATE
from zoo.signals import STOP_SIGNALS, handling

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 2


def folder_for_stream(stream: Stream, output_dir: Path, *, is_chosen: bool) -> Path:
    """Returns a new folder in `output_dir`, named by the time, since a recording replaces nothing.

    An empty `output_dir` that the user has chosen serves as it is.
    """
    if is_chosen and not (output_dir.is_dir() and entries(output_dir)):
        return output_dir
    return output_dir / f"{stream.name}_{datetime.datetime.now():%Y-%m-%d_%H-%M-%S}"


def predict_live(
    predictor: ImagePredictor, stream: Stream, output_dir: Path, labels: MakeWriter | None = None
) -> int:
    """Writes what `predict_files` writes for a video. Returns the number of predicted frames."""
    if not isinstance(predictor, ImagePredictor):
        raise UserError("This model cannot skip frames, as a stream needs. Give it a video file.")
    reader, name = LiveReader(stream), Path(stream.name)
    source = video_source(predictor, name, name)
    _warm_up(predictor)
    failure = None
    with (
        handling(_stop_signals(), lambda _: reader.stop(), once=True),
        open_job(predictor, [source], output_dir, labels, None, is_recording=True) as job,
        contextlib.closing(iter(reader)) as frames,
    ):
        if (first := next(frames, None)) is None:
            raise UserError(f"Stopped before the first frame of {stream}.")
        _log.info("Reading %s. Ctrl-C stops, and writes the results.", stream)
        with job.predicting(source) as draft:
            everything = itertools.chain([first], frames)
            results = predict_frames(predictor, job, source, draft, everything, USUAL_RATE)
            try:
                with contextlib.closing(results):
                    _log_now_and_then(results)
            except (UserError, OSError) as error:  # The frames so far are worth keeping.
                if not draft.images:
                    raise
                failure = error
    if failure:
        kept = counted(job.images, "frame")
        raise UserError(f"Kept {kept} of {stream} in {output_dir}. Then this failed: {failure}")
    dropped = counted(reader.received - job.images, "frame")
    _log.info("Dropped %s of %d to keep up.", dropped, reader.received)
    return job.images


def _stop_signals() -> list[int]:
    """Returns those of Ctrl-C and `kill`, and that of a closed terminal unless under `nohup`."""
    hangup = getattr(signal, "SIGHUP", None)
    if hangup and signal.getsignal(hangup) == signal.SIG_DFL:
        return [*STOP_SIGNALS, hangup]
    return [*STOP_SIGNALS]


def _log_now_and_then(results: Iterable[Result]) -> None:
    """Takes all the results, and logs the frame rate and the latest one every few seconds."""
    since, frames = time.monotonic(), 0
    for result in results:
        frames += 1
        if (seconds := time.monotonic() - since) > _SECONDS_BETWEEN_LINES:
            _log.info("%.1f frames a second: %s", frames / seconds, result.summary())
            since, frames = time.monotonic(), 0


def _warm_up(predictor: ImagePredictor) -> None:
    """Traces the model as it runs on a clip, which the first frame would otherwise wait for."""
    blank = Input(np.zeros((64, 64, 3), np.uint8), frame=0, time=0, is_live=True)
    list(predictor.predict_stream([blank], is_clip=True))
