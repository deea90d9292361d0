"""Finds the best of several runs. Only runs that were scored on the same data compete."""

from collections.abc import Sequence

from zoo.reporting.glossary import direction_by_name
from zoo.reporting.run_files import RunSummary

DECIMALS = 3
"""Scores that are equal as they are shown are a tie."""


def by_data(runs: Sequence[RunSummary]) -> list[list[RunSummary]]:
    """Groups the runs that have scores by the data that they were scored on."""
    groups: list[list[RunSummary]] = []
    for run in (run for run in runs if run.scores):
        if group := next((g for g in groups if all(_share_data(run, each) for each in g)), None):
            group.append(run)
        else:
            groups.append([run])
    return groups


def leaders(rivals: Sequence[RunSummary], score: str) -> list[RunSummary]:
    """Returns the runs with the best value of a score: none if that parts no run from another."""
    scored = [run for run in rivals if score in run.scores]
    values = [round(run.scores[score], DECIMALS) for run in scored]
    if len(set(values)) < 2:
        return []
    is_error = scored[0].directions.get(score, direction_by_name(score)) == "min"
    best = min(values) if is_error else max(values)
    return [run for run, value in zip(scored, values, strict=True) if value == best]


def deciding_score(rivals: Sequence[RunSummary]) -> str | None:
    """Returns the first score that all have, the main one of any run before the others."""
    names = [*(run.main_score for run in rivals), *rivals[0].scores]
    return next((name for name in names if all(name in run.scores for run in rivals)), None)


def winners(rivals: Sequence[RunSummary]) -> list[RunSummary]:
    """Returns the leaders by the deciding score."""
    return leaders(rivals, score) if (score := deciding_score(rivals)) else []


def _share_data(run: RunSummary, other: RunSummary) -> bool:
    ours, theirs = run.scored_on, other.scored_on
    if ours.conditions != theirs.conditions:
        return False
    # A model with masks has another main score, and hashes more labels, than one with boxes.
    if ours.fingerprint and theirs.fingerprint and run.main_score == other.main_score:
        return ours.fingerprint == theirs.fingerprint
    return ours.place == theirs.place
