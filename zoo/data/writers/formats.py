"""Maps `--label_format` to a writer, and manages the folder that the writer fills."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path

from zoo import files
from zoo.data.writers.base import DatasetWriter
from zoo.data.writers.coco import CocoWriter
from zoo.data.writers.labelme import LabelMeWriter
from zoo.data.writers.voc import VocWriter
from zoo.data.writers.yolo import YoloWriter
from zoo.errors import UserError

FOLDER = "dataset"
WRITERS = {"coco": CocoWriter, "yolo": YoloWriter, "labelme": LabelMeWriter, "voc": VocWriter}

MakeWriter = Callable[[Path], DatasetWriter]


@contextlib.contextmanager
def writing_dataset(output_dir: Path, make: MakeWriter | None) -> Iterator[DatasetWriter | None]:
    """Yields a writer whose data set appears whole or not at all, and never replaces edits."""
    if make is None:
        yield None
        return
    root, seal = output_dir / FOLDER, output_dir / f".{FOLDER}.sha256"
    _require_untouched(root, seal)
    with files.atomic(root) as draft:
        yield (writer := make(draft))
        writer.finish()
        _require_untouched(root, seal)
    files.write_text(seal, _fingerprint(root))


def _require_untouched(root: Path, seal: Path) -> None:
    is_ours = seal.is_file() and files.read_text(seal) == _fingerprint(root)
    if root.is_file() or (any(root.glob("*")) and not is_ours):
        raise UserError(
            f"{root} may hold your corrections. Move it away, or use another --output_dir."
        )


def _fingerprint(root: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(file for file in root.rglob("*") if not file.is_dir()):  # Hidden ones too.
        status = path.lstat()
        digest.update(ascii((path.relative_to(root), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()
