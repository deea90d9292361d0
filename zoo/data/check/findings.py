"""Holds what the data check learns about one image."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterable, Iterator

from zoo.errors import UserError, first_few


@dataclasses.dataclass(frozen=True)
class Problem:
    """Describes one problem. An "error" stops training, and a "warning" does not."""

    severity: str
    message: str
    file: str | None = None


@dataclasses.dataclass(slots=True)
class Findings:
    """Collects the problems and counts of one image.

    Attributes:
        counts: Pixels or objects, by class.
        size: The image's (height, width) if it is readable, and `digest` the hash of its pixels.
        brightest: Its highest level, of 255, and `is_deep` whether that was cut from 16 bits.
        entries: The names of objects that get a warning, by the kind of warning.
        totals: Other things that were counted, by name.
    """

    problems: list[Problem] = dataclasses.field(default_factory=list)
    counts: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    entries: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    totals: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    size: tuple[int, int] | None = None
    digest: bytes | None = None
    brightest: int = 255
    is_deep: bool = False

    @contextlib.contextmanager
    def recording_errors(self, file: object) -> Iterator[None]:
        """Notes an error in the block as a problem of `file`."""
        try:
            yield
        except UserError as error:
            self.problems.append(Problem("error", str(error), str(file)))


def summed(findings: Iterable[Findings]) -> Findings:
    """Adds up the counts, entries and totals of many images."""
    whole = Findings()
    for image_findings in findings:
        whole.counts.update(image_findings.counts)
        whole.totals.update(image_findings.totals)
        for kind, names in image_findings.entries.items():
            whole.entries.setdefault(kind, []).extend(names)
    return whole


def absent_classes(split: str, names: list[str]) -> list[Problem]:
    message = f"No {split} image has the class {first_few(names)}. --class_names sets the classes."
    return [Problem("warning", message)] if names else []
