"""What the check learns about one image."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator

from zoo.errors import UserError, first_few


@dataclasses.dataclass(frozen=True)
class Problem:
    """An "error" would stop training. A "warning" would not."""

    severity: str
    message: str
    file: str | None = None


@dataclasses.dataclass
class Findings:
    """`counts` are pixels or objects by class; `size` and `digest` are a readable image's.

    `depths` counts the pixels that have a depth, and `too_deep` those beyond the maximum.
    """

    problems: list[Problem] = dataclasses.field(default_factory=list)
    counts: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    bad_boxes: list[str] = dataclasses.field(default_factory=list)
    size: tuple[int, int] | None = None
    digest: bytes | None = None
    depths: int = 0
    too_deep: int = 0

    @contextlib.contextmanager
    def blaming(self, file: object) -> Iterator[None]:
        """Notes an error in the block as a problem of `file`."""
        try:
            yield
        except UserError as error:
            self.problems.append(Problem("error", str(error), str(file)))


def absent_classes(split: str, names: list[str]) -> list[Problem]:
    message = f"No {split} image has the class {first_few(names)}. --class_names sets the classes."
    return [Problem("warning", message)] if names else []
