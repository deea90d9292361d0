"""Builds the models of the catalogue, and gives a model a published checkpoint's weights."""

import logging
from collections.abc import Sequence
from typing import Any

import keras

from zoo.errors import UserError
from zoo.hub.catalogue import NOT_RUN, PRETRAINED, Pretrained
from zoo.hub.class_matching import ClassMap, log_matches, match_classes
from zoo.hub.class_names import NamedClass
from zoo.hub.converters.architectures import CONVERTERS, assign_checkpoint
from zoo.hub.download import fetch
from zoo.layers.attention import Linear
from zoo.models.registry import create, find
from zoo.models.task import set_inference
from zoo.models.zero_shot import from_class_names

_log = logging.getLogger(__name__)

NEW_CLASSES = "These classes are learnt from scratch."


def list_pretrained() -> list[str]:
    """Returns the names that `from_pretrained` and `zoo.load` take.

    >>> "detr_resnet50_coco" in models.list_pretrained()
    True
    """
    return sorted(PRETRAINED)


def from_pretrained(
    name: str,
    *,
    num_classes: int | None = None,
    class_names: Sequence[str] | None = None,
    class_map: ClassMap | None = None,
    prompt: str | None = None,
    **arguments: Any,
) -> keras.Model:
    """Builds the Keras model of a published checkpoint, which is downloaded once.

    >>> models.from_pretrained("resnet18_imagenet").class_names[:2]
    ['tench', 'goldfish']

    Args:
        num_classes: Gives it a new head, to train.
        class_names: Also gives it a new head, in which a known class starts from its weights.
            `siglip2_base` needs them, and knows them all without training.
        class_map: Maps any of `class_names` to the checkpoint's name for it, or a list of those.
        prompt: For `siglip2_base`, a sentence with `{}` in the place of a class's name.
        arguments: Go to the model's constructor, such as `image_size`.
    """
    record = PRETRAINED.find(name)
    if record.prompt and (num_classes or class_map):
        raise UserError(f"{name} takes its classes from class_names alone. Give only those.")
    if record.prompt:
        return from_class_names(record, class_names, prompt, **arguments)
    if prompt:
        raise UserError(f"{name} reads no words. Leave prompt out.")
    known, config = record.classes(), dict(record.config)
    if class_map and class_names is None:
        raise UserError("class_map maps your classes to the checkpoint's. Give class_names too.")
    if not known and (num_classes or class_names):
        raise UserError(f"{name} has no classes. Leave num_classes and class_names out.")

    matches: list[list[NamedClass]] = [[named] for named in known]
    if class_names is not None:
        matches = match_classes(class_names, known, class_map or {}, "class_map")
        log_matches(class_names, matches, "class_map", NEW_CLASSES)
        config |= {**record.tuning, "class_names": class_names}
    elif num_classes is not None:
        matches = [[] for _ in range(num_classes)]
    elif known:
        config["class_names"] = [named.name for named in known]
        config |= record.own_labels

    fetch(record.source)  # Before the model is built, so that a failure is quick.
    if record.backbone:
        sizes = record.sizes()
        backbone = create(record.backbone, **sizes.backbone)
        backbone.is_pretrained = True
        config |= {**sizes.model, "num_classes": num_classes or len(matches), "backbone": backbone}
    inference = config.pop("inference", {})
    model = create(record.model, **config | arguments)
    set_inference(model, inference)
    load_pretrained(model, record, matches)
    return model


def takes_whole_checkpoint(model_class: type, record: Pretrained) -> bool:
    """Returns whether such a model can load all of the checkpoint, and not only its backbone."""
    return issubclass(model_class, tuple(map(find, (record.model, *record.relatives))))


def load_pretrained(
    model: keras.Model, record: Pretrained, matches: Sequence[Sequence[NamedClass]]
) -> None:
    """Loads a published checkpoint into `model`.

    `matches` holds, for each of the model's classes, the checkpoint's classes that it stands for.
    """
    converter = CONVERTERS[record.model]
    if record.measured == NOT_RUN:
        _log.warning(
            "%s: %s. Loading it was tested only on files with random weights; "
            "docs/pretrained.md shows how to check its score.",
            record.name,
            NOT_RUN,
        )
    variables, heads = converter.rest(model), converter.heads(model)
    if converter.backbone:
        variables |= converter.backbone(model.backbone, record.prefix)
    for name, layer in heads.items():
        published = Linear(layer.kernel.shape[0], record.head_rows)
        variables |= {f"{name}.weight": published.kernel, f"{name}.bias": published.bias}
    tensors = assign_checkpoint(variables, model, record, fetch(record.source), converter.unused)
    rows = [[named.row for named in classes] for classes in matches]
    for name, layer in heads.items():
        converter.fill(model, layer, tensors[f"{name}.weight"], tensors[f"{name}.bias"], rows)
