"""Maps `--label_format` to a writer, and manages the folder that the writer fills."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from zoo.data.writers.base import DatasetWriter
from zoo.data.writers.coco import CocoWriter
from zoo.data.writers.labelme import LabelMeWriter
from zoo.data.writers.voc import VocWriter
from zoo.data.writers.yolo import YoloWriter
from zoo.errors import UserError
from zoo.outputs import OutputFolder

FOLDER = "dataset"
WRITERS = {"coco": CocoWriter, "yolo": YoloWriter, "labelme": LabelMeWriter, "voc": VocWriter}

MakeWriter = Callable[[Path], DatasetWriter]
Writers = Mapping[str, Callable[..., DatasetWriter]]


def writer_of(format: str, writers: Writers = WRITERS) -> Callable[..., DatasetWriter]:
    """Returns the class that writes `--label_format`, among those of a task."""
    if format not in writers:
        raise UserError(f"For this model, --label_format is {' or '.join(writers)}, not {format}.")
    return writers[format]


@contextlib.contextmanager
def writing_dataset(
    output: OutputFolder, make: MakeWriter | None
) -> Iterator[DatasetWriter | None]:
    """Yields a writer whose data set appears once it is whole, and never replaces edits."""
    if make is None:
        yield None
        return
    _require_untouched(output)
    with output.draft() as draft:
        yield (writer := make(draft / FOLDER))
        writer.finish()
        _require_untouched(output)
        output.replace(draft, Path(FOLDER))


def _require_untouched(output: OutputFolder) -> None:
    if (root := output.path / FOLDER).is_file() or not output.is_untouched(Path(FOLDER)):
        raise UserError(
            f"{root} may hold your corrections. Move it away, or use another --output_dir."
        )
