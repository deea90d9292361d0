"""Writes a model for another runtime, and keeps it only if it agrees there with `predict`."""

import contextlib
import importlib
import itertools
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo import files, remote
from zoo.config.tasks.base import PRECISIONS
from zoo.data.demo.scenes import Scene
from zoo.data.readers.layout.finding import entries
from zoo.errors import UserError, first_line
from zoo.ops.accelerators import without_tf32
from zoo.ops.backend import require_tensorflow
from zoo.outputs import files_in, output_folder
from zoo.serving.export import litert, onnx, saved_model
from zoo.serving.export.job import Job, Runner
from zoo.serving.predictors.base import Predictor, Signature
from zoo.serving.results.base import Arrays

_log = logging.getLogger(__name__)

FORMATS: dict[str, Any] = {"saved_model": saved_model, "onnx": onnx, "litert": litert}
# The agreement that each precision must reach, and the factor on what counts as agreeing.
_DEMANDS = {"float32": (0.98, 1), "float16": (0.9, 2), "int8": (0.9, 8)}
_COMPARED, _COMPARED_IN_INT8 = 3, 20
_LONGEST_COMPARED_SIDE = 1024


class Validation(NamedTuple):
    """Labelled `images`, and the `name` of the score that they give.

    Attributes:
        score: Takes a function from uint8 RGB `[H, W, 3]` to what the task's evaluator adds up.
    """

    name: str
    images: int
    score: Callable[[Callable[[np.ndarray], Arrays]], float]


@without_tf32()
def export_model(
    predictor: Predictor,
    path: Path,
    format: str = "saved_model",
    *,
    precision: str = "float32",
    input_size: Sequence[int] | None = None,
    images: Sequence[np.ndarray] = (),
    for_cpu: bool = False,
    validation: Validation | None = None,
    max_score_drop: float = 0.02,
    is_checked: bool = True,
) -> dict[str, Any]:
    """Writes the folder `path`. Returns its `model.json`, and the "agreement" with `predict`.

    That is None where neither found anything to compare. With `validation`, the result also has
    the export's "score", and the "float32_score" of `predict` on the same inputs.

    >>> model = models.Classifier(2, models.ResNetMini(), image_size=32)
    >>> serving.export_model(serving.ClassificationPredictor(model), Path("exported"))["agreement"]
    1.0

    Args:
        format: "saved_model", "onnx" or "litert".
        precision: "float32"; for ONNX and LiteRT also "int8"; for LiteRT also "float16".
        input_size: Fixes the (height, width) of the images. LiteRT needs it, and takes one.
        images: uint8 RGB `[H, W, 3]` like those it is going to see. int8 is calibrated on them.
            The first few serve the comparison, for which generated scenes can stand in.
        for_cpu: For ONNX: a larger file that does less arithmetic, on one image of `input_size`.
        validation: Lets the score decide whether the export is kept, in place of the agreement. It
            may fall by `max_score_drop`.
        is_checked: With False, the export is kept without being run.
    """
    require_tensorflow("export_model")
    require_support(predictor, format, precision, for_cpu)
    if for_cpu and input_size is None:
        raise UserError("export.for_cpu is for models that take one image of export.input_size.")
    module = FORMATS[format]
    signatures = predictor.signatures()
    default = signatures["serving_default"] = _fixed(
        signatures["serving_default"], input_size, takes_one=for_cpu or format == "litert"
    )
    if precision == "int8" and not images and default.inputs[0].shape.rank == 4:
        raise UserError("int8 is calibrated on your images. Name a folder of them with --input.")
    scenes = [Scene(seed, 96 + 27 * seed, 160).frame().image for seed in range(_COMPARED)]
    sized = [stretched(e, input_size) if input_size else _subsampled(e) for e in images or scenes]
    calls = calls_for(predictor, sized)
    metadata = {
        "class_names": list(getattr(predictor.model, "class_names", ())),
        "parameters": predictor.model.count_params(),
        "precision": precision,
        "inputs": {each.name: _described(each) for each in default.inputs},
        "thresholds": {},
        **(_preparation(predictor) if predictor.takes_images else {}),
        **predictor.metadata(),
    }

    checks: dict[str, float | None] = {}
    with _replacing_export(path, module.MARKER) as draft, _explained(format):
        job = Job(predictor.model, signatures, files.as_json(metadata), precision, calls, for_cpu)
        module.write(job, draft)
        if is_checked:
            run = module.load(draft)
            checks["agreement"] = _agreement(predictor, run, sized, calls, precision)
            if validation:
                checks |= _scores(predictor, run, input_size, validation)
                _require_score(checks, validation, max_score_drop, precision)
            else:
                _require_agreement(checks["agreement"], predictor, format, precision)
    return metadata | checks


def calls_for(predictor: Predictor, images: Sequence[np.ndarray]) -> list[Arrays]:
    """Makes the inputs of an export, by name, from uint8 RGB images, each `[H, W, 3]`."""
    names = [spec.name for spec in predictor.signatures()["serving_default"].inputs]
    return [dict(zip(names, call, strict=True)) for call in predictor.example_calls(images)]


def predicting_with(
    run: Runner | None, predictor: Predictor, input_size: Sequence[int] | None
) -> Callable[[np.ndarray], Arrays]:
    """Makes a function for `Validation.score` from a loaded export, or with None from `predict`.

    Each image is stretched to `input_size`, if the export has one.
    """

    def predict(image: np.ndarray) -> Arrays:
        sent = stretched(image, input_size) if input_size else image
        (call,) = calls_for(predictor, [sent])
        outputs = run(call) if run else predictor.expected_outputs(sent, list(call.values()))
        first = {name: each[:1] for name, each in outputs.items()}
        return predictor.as_prediction(first, sent.shape[:2], image.shape[:2])

    return predict


def _agreement(
    predictor: Predictor,
    run: Runner,
    images: Sequence[np.ndarray],
    calls: Sequence[Arrays],
    precision: str,
) -> float | None:
    count, slack = _COMPARED_IN_INT8 if precision == "int8" else _COMPARED, _DEMANDS[precision][1]
    shares = [
        predictor.agreement(predictor.expected_outputs(image, [*call.values()]), run(call), slack)
        for image, call in zip(images[:count], calls, strict=False)
    ]
    known = [each for each in shares if each is not None]
    return float(np.mean(known)) if known else None


def _scores(
    predictor: Predictor, run: Runner, input_size: Sequence[int] | None, validation: Validation
) -> dict[str, float]:
    runs = {"score": run, "float32_score": None}
    return {k: validation.score(predicting_with(v, predictor, input_size)) for k, v in runs.items()}


def _require_score(
    scores: Mapping[str, Any], validation: Validation, max_drop: float, precision: str
) -> None:
    ours, theirs = scores["float32_score"], scores["score"]
    if not ours - theirs <= max_drop + 1e-9:
        raise UserError(
            f"In {precision}, {validation.name} falls from {ours:.3f} to {theirs:.3f} on "
            f"{validation.images} validation images, so the export was not kept. Raise "
            "export.precision, or accept the loss with --set "
            f"export.max_score_drop={math.ceil(100 * (ours - theirs)) / 100:g}."
        )


def _require_agreement(
    agreement: float | None, predictor: Predictor, format: str, precision: str
) -> None:
    if agreement is not None and not agreement >= _DEMANDS[precision][0]:
        advice = (
            "Use another --export_format" if precision == "float32" else "Raise export.precision"
        )
        if precision == "int8" and predictor.has_scored_exports:
            advice += ", or let the score on labelled images decide, with --data_dir"
        raise UserError(
            f"The {format} export in {precision} agrees with predict on only {agreement:.1%} "
            f"of its outputs, and was not kept. {advice}."
        )


def require_support(predictor: Predictor, format: str, precision: str, for_cpu: bool) -> None:
    """Refuses an export that cannot be made, before any work."""
    if format not in predictor.formats:
        raise UserError(
            f"This model, with these settings, exports to {' and '.join(predictor.formats)}, and "
            f"not to {format}. Change --export_format."
        )
    if precision not in PRECISIONS[format]:
        raise UserError(f"For {format}, export.precision is {' or '.join(PRECISIONS[format])}.")
    if for_cpu and format != "onnx":
        raise UserError("export.for_cpu is for --export_format=onnx. Leave it out.")
    require_packages(format)


def require_packages(format: str) -> None:
    """Refuses a format whose optional packages are not installed."""
    for module in FORMATS[format].NEEDS:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise UserError(
                f"--export_format={format} needs {module}, which failed to import ({error}). "
                f"Install the package with its extra: pip install '.[{format}]'."
            ) from error


@contextlib.contextmanager
def _replacing_export(path: Path, marker: str) -> Iterator[Path]:
    """Yields a draft that replaces our earlier export in `path`. The user's files there stay."""
    with output_folder(path) as folder:
        if folder.is_new and entries(path) and not (path / marker).is_file():
            raise UserError(
                f"{path} holds something other than an export. Use another --output_dir."
            )
        folder.require_replaceable(folder.written())
        with folder.draft() as draft:
            yield draft
            if folder.is_new:  # Release 0.1.0 kept no manifest, so edits to its files do not show.
                _set_aside(path, [name for name in files_in(draft) if folder.is_foreign(name)])
            folder.replace(draft)


def _set_aside(folder: Path, names: Sequence[Path]) -> None:
    aside = next(p for n in itertools.count(1) if not (p := folder / f"earlier_{n}").exists())
    for name in names:
        remote.move(folder / name, aside / name)
    if names:
        _log.info("Moved the earlier export to %s", aside)


@contextlib.contextmanager
def _explained(format: str) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError):
        raise
    except Exception as error:  # A model of one's own may have any op, and converters fail freely.
        cause = first_line(error)
        raise UserError(
            f"This model cannot be written or run as {format} ({cause}). Use another "
            "--export_format or export.precision; --set logging.level=debug shows more."
        ) from error


def _preparation(predictor: Predictor) -> dict[str, Any]:
    """Returns what `predict` does to a file before the exported part. None stands for nothing."""
    decoding = predictor.decoding
    return {
        "bands": decoding.bands and list(decoding.bands),
        "value_range": decoding.value_range and list(decoding.value_range),
    }


def _fixed(signature: Signature, size: Sequence[int] | None, *, takes_one: bool) -> Signature:
    takes_images = signature.inputs[0].shape.rank == 4
    if size is not None and not takes_images:
        raise UserError("export.input_size is for models that take images as arrays. Leave it out.")
    if size is None and not takes_one:
        return signature
    if size is None and takes_images:
        raise UserError("A LiteRT model takes images of one size. Give it as export.input_size.")
    inputs = []
    for each in signature.inputs:
        batch, *rest = each.shape
        shape = [(batch or 1) if takes_one else batch, *([*size, 3] if size else rest)]
        inputs.append(tf.TensorSpec(shape, each.dtype, each.name))
    return signature._replace(inputs=inputs)


def stretched(image: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Resizes uint8 `[H, W, 3]` to the (height, width) that an export takes."""
    return np.asarray(Image.fromarray(image).resize((size[1], size[0])))


def _subsampled(image: np.ndarray) -> np.ndarray:
    step = -(-max(image.shape) // _LONGEST_COMPARED_SIDE)
    return image[::step, ::step]


def _described(spec: tf.TensorSpec) -> dict[str, Any]:
    return {"dtype": spec.dtype.name, "shape": spec.shape.as_list()}
