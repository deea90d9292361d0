"""The errors that end a command with one message and no traceback, and their wording."""

import difflib
from collections.abc import Iterable

__all__ = ["UserError"]


class UserError(ValueError):
    """Something the user can put right. The message names the file or setting, cause and remedy."""


class Interrupted(KeyboardInterrupt):
    """A signal has asked the work to stop, and it has reached a point where it can be saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


def suggestion(name: str, known: Iterable[str]) -> str:
    """Returns a sentence that points from a misspelt `name` to what exists."""
    by_lower_case = {option.lower(): option for option in sorted(known)}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    choices = f"Choose from: {', '.join(by_lower_case.values())}."
    return f"Did you mean {by_lower_case[close[0]]}? {choices}" if close else choices


def first_few(items: Iterable[str], limit: int = 5) -> str:
    """Joins `items` for a message, counting those past `limit`."""
    listed = list(items)
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """Returns "1 image" or "2 images". With a verb, give both: "image has", "images have"."""
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def first_line(error: BaseException) -> str:
    """Shortens another library's error for a message."""
    return str(error).strip().partition("\n")[0][:300]
