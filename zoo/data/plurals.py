"""Words the counts in messages."""


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """Returns "1 image" or "2 images". With a verb, give both: "image has", "images have"."""
    return f"{count} {singular if count == 1 else plural or singular + 's'}"
