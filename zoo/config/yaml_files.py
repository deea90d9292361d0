"""Reads and writes settings as YAML, without YAML 1.1's surprises."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from zoo import files, limits
from zoo.errors import UserError

_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
}


class _Loader(yaml.SafeLoader):
    """`1e-3` is a number; `no`, `007` and `1:30` are text; repeated keys and aliases are errors."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # A few lines of them can unfold into gigabytes.
            mark = self.peek_event().start_mark
            raise yaml.MarkedYAMLError(problem="aliases (*name) are not read", problem_mark=mark)
        self._depth += 1
        if self._depth > limits.NESTING:
            raise yaml.MarkedYAMLError(problem=f"it is nested over {limits.NESTING} levels deep")
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if (text := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{text} is set twice", problem_mark=key.start_mark
                )
            seen.add(text)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes any text that either dialect would take for something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _kind, _pattern in _SCALARS.items():
    for _dialect in _Loader, _Dumper:
        _dialect.add_implicit_resolver(
            f"tag:yaml.org,2002:{_kind}", re.compile(f"^(?:{_pattern})$"), None
        )


def parse(text: str, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, TypeError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}," if mark else ""
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise UserError(f"{source}{place} is not valid YAML: {cause}. Correct it.") from error


def read(path: Path) -> Any:
    return parse(files.read_text(path, limits.YAML_BYTES), path)


def read_settings(path: Path, recipe: str | None = None) -> dict[str, Any]:
    """Reads a preset, a user's file or a run's `config.yaml`, which must suit the `recipe`."""
    settings = read(path)
    if not isinstance(settings, dict):
        raise UserError(f"{path} must hold sections of settings, such as `train: {{epochs: 5}}`.")
    files.require_known_format(settings.pop("format_version", files.FORMAT_VERSION), path)
    if (other := settings.pop("recipe", recipe)) != recipe and recipe:
        raise UserError(f"{path} is for the {other} recipe, not for {recipe}. Use that recipe.")
    return settings


def as_text(document: dict[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
