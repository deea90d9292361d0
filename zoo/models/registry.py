"""Finds backbones and task models by name."""

import inspect
from typing import Any, TypeVar

import keras

from zoo.errors import UserError, suggestion
from zoo.registry import Registry

ModelClass = TypeVar("ModelClass", bound=type)

_classes: Registry[type] = Registry("model")


def register(model_class: ModelClass) -> ModelClass:
    """Makes a class known by its name to `create`, to the recipes' flags and to `load_model`."""
    _classes.add(model_class.__name__, model_class, model_class.__module__)
    return keras.saving.register_keras_serializable("zoo")(model_class)


def list_models(kind: type = object) -> list[str]:
    """Returns the registered names, or only those of a `kind` such as `Backbone` or `Segmenter`.

    >>> "RetinaNet" in models.list_models(models.Detector)
    True
    """
    return sorted(name for name, known in _classes.items() if issubclass(known, kind))


def find(name: str, base: type = object, kind: str = "model") -> type[keras.Model]:
    """Returns the subclass of `base` that is registered as `name`. Messages call it a `kind`."""
    return _classes.find(name, lambda cls: issubclass(cls, base), kind)


def create(name: str, /, **kwargs: Any) -> keras.Model:
    """Builds the backbone or task model that is registered as `name`.

    >>> models.create("DeepLabV3", num_classes=3, backbone=models.create("ResNetMini")).class_names
    ['class_0', 'class_1', 'class_2']
    """
    model_class = find(name)
    if (accepted := keywords(model_class)) is not None:
        for unknown in kwargs.keys() - accepted:
            raise UserError(f"{name} has no argument {unknown!r}. {suggestion(unknown, accepted)}")
    return model_class(**kwargs)


def keywords(model_class: type) -> set[str] | None:
    """Returns the constructor's keywords, with inherited ones, or None if Keras gets the rest."""
    names: set[str] = set()
    for owner in (cls for cls in model_class.__mro__ if "__init__" in vars(cls)):
        if owner in keras.Model.__mro__:
            break
        _, *parameters = inspect.signature(vars(owner)["__init__"]).parameters.values()
        names |= {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        if all(p.kind is not p.VAR_KEYWORD for p in parameters):
            return names
    return None
