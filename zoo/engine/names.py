"""Names for a model's variables that are the same in every process."""

import collections
import re
from collections.abc import Iterable, Iterator

import keras

from zoo.engine import keras_hooks
from zoo.errors import UserError, first_few


def named_variables(model: keras.Layer) -> dict[str, keras.Variable]:
    """Maps paths such as `backbone/stage1_block1_1_conv/kernel` to variables.

    Keras' own paths will not do: they repeat, and depend on what else the process has built.
    """
    first_names: dict[int, tuple[str, keras.Variable]] = {}
    for name, variable in _walk(model):
        first_names.setdefault(id(variable), (name, variable))
    return dict(first_names.values())


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """Returns the names that match the regular expression. Matching none is an error."""
    names = list(names)
    matched = [name for name in names if re.search(pattern, name)]
    if not matched:
        examples = first_few(names[:: max(len(names) // 4, 1)])
        raise UserError(f"The pattern {pattern!r} matches no weight. Names look like: {examples}.")
    return matched


def named_layers(layer: keras.Layer) -> Iterator[tuple[str, keras.Layer]]:
    """Yields every layer below `layer`, with the path that its variables' names begin with."""
    for name, child in _children(layer):
        yield name, child
        yield from ((f"{name}/{path}", below) for path, below in named_layers(child))


def own_variables(layer: keras.Layer) -> list[keras.Variable]:
    """Returns the layer's variables without those of its sublayers."""
    inherited = {id(v) for child in keras_hooks.sublayers(layer) for v in child.variables}
    return [variable for variable in layer.variables if id(variable) not in inherited]


def _walk(model: keras.Layer) -> Iterator[tuple[str, keras.Variable]]:
    for path, layer in [("", model), *named_layers(model)]:
        variables = own_variables(layer)
        names = _numbered(re.sub(r"^variable_\d+$", "variable", v.name) for v in variables)
        for name, variable in zip(names, variables, strict=True):
            yield f"{path}/{name}".removeprefix("/"), variable


def _children(layer: keras.Layer) -> list[tuple[str, keras.Layer]]:
    """Calls a child by the attribute that holds it, else by its given name, else by its class."""
    attributes = {id(value): key for key, value in vars(layer).items() if key[0] != "_"}
    children = keras_hooks.sublayers(layer)
    names = _numbered(attributes.get(id(child)) or _without_counter(child) for child in children)
    return list(zip(names, children, strict=True))


def _without_counter(layer: keras.Layer) -> str:
    stem = re.sub(r"_\d+$", "", layer.name)
    is_automatic = stem.replace("_", "") == type(layer).__name__.lower().replace("_", "")
    return stem if is_automatic else layer.name


def _numbered(names: Iterable[str]) -> list[str]:
    seen: collections.Counter[str] = collections.Counter()
    unique = []
    for name in names:
        unique.append(f"{name}_{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return unique
