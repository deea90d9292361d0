"""Runs a predictor over image files."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from zoo import console, files
from zoo.data.readers.finding import files_below
from zoo.data.readers.images import IMAGE_SUFFIXES, is_image, read_image
from zoo.errors import UserError
from zoo.serving.protocol import Arrays, Predictor


def predict_files(predictor: Predictor, source: Path, output_dir: Path) -> int:
    """Predicts an image, or every image below a folder, and returns how many there were.

    Subfolders are repeated in `output_dir`. Unreadable files are reported after all the rest.

    >>> model = models.Classifier(2, models.ResNetMini(), image_size=32)
    >>> serving.predict_files(serving.ClassificationPredictor(model), photos[0], Path("out"))
    1
    """
    stems = _output_stems(source, output_dir)
    targets = {
        path: [stem.with_name(stem.name + suffix) for suffix in predictor.suffixes]
        for path, stem in stems.items()
    }
    for path in _of_others(predictor, targets.values(), output_dir):
        raise UserError(f"{path} exists, and is not a prediction. Use another --output_dir.")

    answer = answerer(predictor)
    failures = []
    for path in console.track(stems, "Predicting", len(stems)):
        try:
            image = read_image(path)
        except UserError as error:
            failures.append(str(error))
            continue
        outputs = answer(image)
        with contextlib.ExitStack() as stack:
            drafts = [stack.enter_context(files.atomic(each)) for each in targets[path]]
            name = stems[path].with_name(path.name).relative_to(output_dir.resolve()).as_posix()
            predictor.write(name, drafts, image, outputs)
    if len(failures) < len(stems):
        predictor.finish(output_dir)
    if failures:
        summary = (
            f"Predicted {len(stems) - len(failures)} of {len(stems)} images into {output_dir}."
        )
        raise UserError("\n".join([summary, *failures]))
    return len(stems)


def answerer(predictor: Predictor) -> Callable[[np.ndarray], Arrays]:
    """A function from one uint8 RGB `[H, W, 3]` to its answer, without the batch's axis."""
    return functools.partial(predictor.answer_whole, predictor.answer_one)


def input_files(source: Path, output_dir: Path, suffixes: Sequence[str]) -> tuple[Path, list[Path]]:
    """The folder that names are relative to, and the file `source` or all the files below it."""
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
    paths = [
        path
        for path in sorted(files_below(root))
        if (path.suffix.lower() in suffixes or is_image(path)) and skipped not in path.parents
    ]
    if not paths:
        raise UserError(f"There is no image ({' '.join(suffixes)}) in {source}. Check --input.")
    return root, paths


def _of_others(
    predictor: Predictor, targets: Iterable[list[Path]], output_dir: Path
) -> Iterator[Path]:
    """Files in the way that no prediction wrote: ours always come with overlays."""
    yield from (own[0] for own in targets if own and own[0].exists() and not own[-1].exists())
    summary = output_dir / predictor.summary if predictor.summary else None
    if summary and summary.exists() and not predictor.is_own_summary(summary):
        yield summary


def _output_stems(source: Path, output_dir: Path) -> dict[Path, Path]:
    root, paths = input_files(source, output_dir, IMAGE_SUFFIXES)
    # a.jpg and a.png would both give a.png, so such files keep their whole names.
    uses = collections.Counter(path.with_suffix("") for path in paths)
    kept = {
        path: path if uses[path.with_suffix("")] > 1 else path.with_suffix("") for path in paths
    }
    return {path: output_dir.resolve() / stem.relative_to(root) for path, stem in kept.items()}
