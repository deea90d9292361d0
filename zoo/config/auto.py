"""What `--config=auto` has been given, before it has seen the data."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from zoo.config.flags import Arguments


@dataclasses.dataclass(frozen=True)
class AutoRequest:
    """The presets to choose from, and the user's own arguments, which win over the choice."""

    presets: Mapping[str, Path]
    arguments: Arguments
