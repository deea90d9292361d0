"""`zoo benchmark`: times and scores a model in each format and precision, on this machine."""

import functools
import json
import logging
import math
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo import files
from zoo.config import InferenceConfig
from zoo.config.tasks.base import PRECISIONS
from zoo.data.demo.scenes import Scene
from zoo.errors import UserError
from zoo.outputs import output_folder
from zoo.runs.commands import examples
from zoo.runs.source import default_output_root
from zoo.serving import Predictor, export_model
from zoo.serving.export.exporter import (
    FORMATS,
    Validation,
    calls_for,
    predicting_with,
    require_packages,
    stretched,
)
from zoo.tasks import Task

_log = logging.getLogger(__name__)

_FILE = Path("benchmark.json")
_USUAL_FRAME = 480, 640
_MIN_ROUNDS, _MAX_ROUNDS, _SECONDS = 5, 50, 10


class _Export(NamedTuple):
    """A row of the table so far, and a function that runs its export once."""

    row: dict[str, Any]
    run: Callable[[], object]


def benchmark(task: Task, predictor: Predictor, config: InferenceConfig) -> list[dict[str, Any]]:
    """Writes `benchmark.json`, logs its rows as a table, and returns them."""
    if not predictor.takes_images:
        raise UserError("benchmark is for models that take images. This one samples from noise.")
    path = config.output_dir or default_output_root(config) / "benchmark"
    with output_folder(path) as folder:
        folder.require_replaceable([_FILE])
        images = examples.example_images(task, config, path, examples.CALIBRATION_IMAGES)
        validation = examples.validation(task, config, predictor)
        frame = _frame(predictor, config, images)
        exports = list(_exports(predictor, config, frame, images, validation))
        if not exports:
            raise UserError("This model could not be exported in any format.")
        times = median_milliseconds([each.run for each in exports])
        rows = [
            e.row | {"milliseconds": round(ms, 2)} for e, ms in zip(exports, times, strict=True)
        ]
        with folder.draft() as draft:
            files.write_text(draft / _FILE, json.dumps(rows, indent=2) + "\n")
            folder.add(draft)
    _log.info("\n%s\n\nWritten to %s", _table(rows, validation), path / _FILE)
    return rows


def _frame(
    predictor: Predictor, config: InferenceConfig, images: Sequence[np.ndarray]
) -> np.ndarray:
    """Returns the image to time: one of a typical shape, at the size that the network sees."""
    by_shape = sorted(images, key=lambda image: image.shape[0] / image.shape[1])
    image = by_shape[len(images) // 2] if images else Scene(0, *_USUAL_FRAME).frame().image
    size: Sequence[int] = image.shape[:2]
    if config.export.input_size:
        size = config.export.input_size
    elif hasattr(predictor.model, "to_training_scale") and not getattr(predictor, "tiling", None):
        size = predictor.model.to_training_scale.scaled_size(size)
    return stretched(image, size)


def _exports(
    predictor: Predictor,
    config: InferenceConfig,
    frame: np.ndarray,
    images: Sequence[np.ndarray],
    validation: Validation | None,
) -> Iterator[_Export]:
    """Writes, loads and scores each export that can be made, and says why the others cannot."""
    (call,), threads = calls_for(predictor, [frame]), config.benchmark.threads
    for format, precision in ((f, p) for f in _installed(predictor) for p in PRECISIONS[f]):
        _log.info("Exporting to %s in %s", format, precision)
        module, size = FORMATS[format], frame.shape[:2] if format == "litert" else None
        with tempfile.TemporaryDirectory() as scratch:
            try:
                options = {"precision": precision, "input_size": size, "images": images}
                export_model(predictor, Path(scratch), format, **options, is_checked=False)  # type: ignore[arg-type]
            except UserError as error:
                _log.warning("Left out: %s", error)
                continue
            paths = [Path(scratch, module.MARKER), *Path(scratch).glob("variables/*")]
            score = None
            if validation:
                run = module.load(Path(scratch))
                score = validation.score(predicting_with(run, predictor, size))
            row = {
                "format": format,
                "precision": precision,
                "milliseconds": None,
                "megabytes": round(sum(each.stat().st_size for each in paths) / 1e6, 2),
                "score": score,
                "score_name": validation and validation.name,
                "input_size": list(frame.shape[:2]),
                "threads": threads,
            }
            yield _Export(row, functools.partial(module.load(Path(scratch), threads), call))


def _installed(predictor: Predictor) -> Iterator[str]:
    """Yields the model's formats whose packages are there, and says which are missing."""
    for format in predictor.formats:
        try:
            require_packages(format)
        except UserError as error:
            _log.warning("Left out: %s", error)
        else:
            yield format


def median_milliseconds(runs: Sequence[Callable[[], object]]) -> list[float]:
    """Times the runs in turns, so that a machine's slow spells fall on all of them alike."""

    def seconds(run: Callable[[], object]) -> float:
        began = time.perf_counter()
        run()
        return time.perf_counter() - began

    warm_up = sum(map(seconds, runs))
    count = min(max(math.ceil(_SECONDS / warm_up), _MIN_ROUNDS), _MAX_ROUNDS)
    rounds = [list(map(seconds, runs)) for _ in range(count)]
    return [1000 * statistics.median(times) for times in zip(*rounds, strict=True)]


def _table(rows: Sequence[dict[str, Any]], validation: Validation | None) -> str:
    layout = "{:<13}{:<11}{:>12}{:>11}{:>10}".format
    name = validation.name if validation else "score"
    lines = [layout("format", "precision", "milliseconds", "megabytes", name)]
    for row in rows:
        score = "-" if row["score"] is None else f"{row['score']:.3f}"
        figures = f"{row['milliseconds']:.1f}", f"{row['megabytes']:.1f}", score
        lines.append(layout(row["format"], row["precision"], *figures))
    (height, width), threads = rows[0]["input_size"], rows[0]["threads"]
    scored = f"Scored on {validation.images} validation images." if validation else "Not scored."
    timed = f"Timed on one image of {height}x{width}, with benchmark.threads={threads}."
    return "\n".join([*lines, "", f"{timed} {scored}"])
