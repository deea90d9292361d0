"""Names the folders that runs and scores go to by default."""

import hashlib
import re
from pathlib import Path

from zoo.config.dotted import Settings
from zoo.config.sections.teacher import listed_paths


def default_folder(kind: str, model: object, settings: Settings) -> Path:
    """Returns `runs/<kind>-<model>-<data>` for dotted `settings`, with "-taught" for a student."""
    folder = settings.get("data.dir") or [*listed_paths(settings.get("teacher.unlabelled")), ""][0]
    data = settings.get("data.dataset") or Path(str(folder)).resolve().name
    data = f"{data}-taught" if settings.get("teacher.model") else data
    return Path("runs", re.sub(r"[\\/:]", "_", f"{kind}-{model}-{data}"))


def folder_name(changes: Settings) -> str:
    """Returns a readable name that is different for any other dotted `changes`."""
    words = "-".join(f"{key.rpartition('.')[2]}={each}" for key, each in changes.items())
    digest = hashlib.sha256(repr(sorted(changes.items())).encode()).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9=._-]+', '_', words)[:60]}-{digest[:6]}"


def short_name(model: str) -> str:
    """Returns a name for a pretrained model, a run or a file, which suits a folder."""
    path = Path(model).expanduser().resolve()
    name = path.name.removesuffix(".keras")
    return f"{path.parent.name}-{name}" if path.name in ("best.keras", "last.keras") else name
