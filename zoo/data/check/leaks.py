"""Warns of validation images that training has seen: as copies, or as frames of the same video."""

from collections.abc import Iterable

from zoo.data import duplicates
from zoo.data.check.findings import Findings, Problem
from zoo.data.records import Dataset, Record
from zoo.errors import first_few

_COPIES = (
    "in the training split too",
    "Remove the copies from one split. --set data.exclude_val=true leaves out training images "
    "that have a validation image's name.",
)
_AUGMENTED = (
    "augmented from the same original as a training image",
    "Keep all copies and tiles of an image in one split.",
)
_FRAMES = (
    "from the same video as a training image",
    "Keep each video in one split, and validate on other videos.",
)


def problems(dataset: Dataset, findings: dict[Record, Findings]) -> list[Problem]:
    """Returns a warning for each kind of leak. A validation image counts under the first kind."""
    if dataset.allows_overlap or not (dataset.train and dataset.val):
        return []
    records, first_val = [*dataset.train, *dataset.val], len(dataset.train)
    by_digest: dict[bytes, duplicates.Group] = {}
    for position, record in enumerate(records):
        if digest := findings[record].digest:
            by_digest.setdefault(digest, []).append(position)
    videos = [
        frames
        for frames in duplicates.videos(records)
        if not _repeats_names((records[n] for n in frames), findings)
    ]
    kinds = {
        _COPIES: list(by_digest.values()),
        _AUGMENTED: duplicates.augmented_copies(records),
        _FRAMES: videos,
    }
    warnings, counted = [], set[int]()
    for (cause, remedy), groups in kinds.items():
        mixed = ((min(group), group) for group in groups if min(group) < first_val)
        partners = {n: first for first, group in mixed for n in group if n >= first_val}
        if shared := sorted(partners.keys() - counted):
            counted.update(shared)
            names = ((records[n].name, records[partners[n]].name) for n in shared)
            pairs = (own if own == other else f"{own} and {other}" for own, other in names)
            message = (
                f"{len(shared)} of the {len(dataset.val)} validation images "
                f"{'is' if len(shared) == 1 else 'are'} {cause} ({first_few(pairs, 3)}), so the "
                f"scores will be too high. {remedy}"
            )
            warnings.append(Problem("warning", message))
    return warnings


def _repeats_names(frames: Iterable[Record], findings: dict[Record, Findings]) -> bool:
    """Tells whether two different pictures have one name, so that they are of two videos."""
    digests: dict[str, bytes | None] = {}
    named = ((f.image_file.name if f.image_file else f.name, findings[f].digest) for f in frames)
    return any(digests.setdefault(name, digest) != digest for name, digest in named)
