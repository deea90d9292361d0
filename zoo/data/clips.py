"""Orders the frames of a video, finds gaps between them, and pairs them for a tracker."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Sequence

from zoo.data.records import Record


def frame_pairs(records: Sequence[Record], other_frame: int) -> list[Record]:
    """Gives each record the frame before (-1) or after it (1). At a clip's end, that is itself."""
    by_place: dict[object, Record] = {
        (record.clip, record.frame): record for record in records if record.clip
    }
    return [
        dataclasses.replace(
            record, other=by_place.get((record.clip, record.frame + other_frame), record)
        )
        for record in records
    ]


def as_clip(clip: object, frames: dict[str, Record]) -> list[Record]:
    """Puts frames in the order of their names. One that follows a gap carries that as an error."""
    names = in_natural_order(frames)
    problems = gaps(clip, names)
    records = [
        dataclasses.replace(frames[name], clip=str(clip), frame=place)
        for place, name in enumerate(names)
    ]
    return [
        record.with_error(problems[name]) if name in problems else record
        for name, record in zip(names, records, strict=True)
    ]


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sorts names by the numbers in them, so that frame9 comes before frame10."""

    def key(name: str) -> list[str | int]:
        return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", name))]

    return sorted(names, key=lambda name: (key(name), name))


def gaps(clip: object, names: Sequence[str]) -> dict[str, str]:
    """Returns a message for each name that follows missing frames, if most steps are equal."""
    columns = zip(*(map(int, re.findall(r"\d+", name)[::-1]) for name in names), strict=False)
    numbers = next((column for column in columns if len(set(column)) > 1), ())  # The last to vary.
    if len(numbers) < 3:
        return {}
    steps = [later - earlier for earlier, later in itertools.pairwise(numbers)]
    usual = min(steps)
    if usual < 1 or 2 * steps.count(usual) < len(steps):
        return {}
    return {
        later: f"The clip {clip} is missing frames between {earlier} and {later}. Restore them, "
        "or make two clips of it."
        for (earlier, later), step in zip(itertools.pairwise(names), steps, strict=True)
        if step >= 2 * usual
    }


def size_change(frame: object, size: Sequence[int], first_size: Sequence[int]) -> str:
    return (
        f"{frame} is {size[1]}x{size[0]} pixels, but its clip begins with frames of "
        f"{first_size[1]}x{first_size[0]}. Give each clip one size."
    )
