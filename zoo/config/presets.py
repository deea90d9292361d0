"""Chooses a preset, and adapts it to the model and the start that the user has named."""

import copy
import functools
import logging
from collections.abc import Mapping
from pathlib import Path

from zoo.config.config_files import is_run_config
from zoo.config.dotted import Settings, flatten, merge, merge_all, nest
from zoo.config.tasks.base import BackboneRecipeConfig, RecipeConfig
from zoo.config.yaml_files import read_settings
from zoo.errors import UserError, suggestion
from zoo.hub.catalogue import PRETRAINED

_log = logging.getLogger(__name__)

# What a preset says of its own kind of optimizer, say, and must not say of another.
_OF_ONE_KIND = {
    "optimizer.name": ("kwargs", "momentum"),
    "schedule.name": ("power", "final_fraction", "decay_from", "boundaries", "factor"),
    "model.backbone": ("backbone_kwargs",),
    "model.generator.name": ("kwargs",),
    "model.discriminator.name": ("kwargs",),
}
STARTS = {"model.backbone", "model.backbone_weights", "initial.checkpoint", "initial.pretrained"}
"""The settings by which a user says which weights a run starts from."""


def preset_for_model(schema: type[RecipeConfig], path: Path, model: str) -> Settings:
    """Returns the dotted settings that the preset in `path` has for that model."""
    preset = _read_preset(path, schema.recipe)
    return flatten(with_per_model(schema, preset, schema.model_class_name(model)))


def base_settings(
    schema: type[RecipeConfig],
    presets: Mapping[str, Path],
    choice: str | None,
    from_file: Settings,
    layers: list[Settings],
) -> Settings:
    """Returns the settings below the flags: a preset, with the file of `--config` over it.

    Unless `choice` or the file names a preset, the data decides between `demo` and `finetune`.
    """
    if is_run_config(from_file):  # No preset may add to it.
        has_new_start = "initial.checkpoint" in flatten(merge_all(layers))
        left_out = ("versions", "initial") if has_new_start else ("versions",)
        return {key: value for key, value in from_file.items() if key not in left_out}
    recipe, named = schema.recipe, flatten(merge_all([from_file, *layers]))
    if "extends" in from_file:
        if (choice := from_file["extends"]) not in (None, *presets):
            raise UserError(f"extends must be null or a preset. {suggestion(str(choice), presets)}")
    elif choice is None or choice not in presets:
        is_demo = (
            not named.get("data.dir")
            and (default_data(named) | named).get("data.dataset") == "demo"
        )
        choice = "demo" if is_demo and not named.get("initial.pretrained") else "finetune"
    if choice is None:  # The file stands in a preset's place, as a copy of one does.
        preset, from_file, named = copy.deepcopy(from_file), {}, flatten(merge_all(layers))
    else:
        preset = _read_preset(presets[choice], recipe)
    record = PRETRAINED.get(str(named.get("initial.pretrained")))
    of_record = {**record.other_tasks, str(record.task): record.model} if record else {}
    usual = of_record.get(recipe, flatten(preset).get("model.name"))
    model = schema.model_class_name(str(named.get("model.name", usual)))
    preset = merge(nest(default_data(named)), with_per_model(schema, preset, model))
    from_file = with_per_model(schema, from_file, model)
    named |= flatten(merge_all([from_file, *layers]))
    _drop_replaced_checkpoint(preset, named, model)
    pretrained = (flatten(preset) | named).get("initial.pretrained")
    start = _start_from(pretrained, model) if issubclass(schema, BackboneRecipeConfig) else {}
    if "model.kwargs" in start:  # The checkpoint fixes the model's sizes.
        preset.get("model", {}).pop("kwargs", None)
    _drop_other_kinds(preset, start | named)
    return merge(preset, merge(nest(start), from_file))


def default_data(named: Settings) -> Settings:
    """Returns the dotted settings of the demo set, or of no labels if a teacher is to make all."""
    if named.get("teacher.unlabelled") and not (named.get("data.dir") or named.get("data.dataset")):
        return {key: named.get(key) for key in ("teacher.model", "teacher.unlabelled")}
    return {"data.dataset": "demo"}


def _read_preset(path: Path, recipe: str) -> Settings:
    """Reads a preset, over the one beside it that it `extends`."""
    preset = read_settings(path, recipe)
    if base := preset.get("extends"):
        return merge(_read_preset(path.with_name(f"{recipe}_{base}.yaml"), recipe), preset)
    return preset


def _drop_other_kinds(preset: Settings, named: Settings) -> None:
    """Takes out what a preset says of its optimizer, say, if the user has `named` another."""
    for setting, keys in _OF_ONE_KIND.items():
        *place, name = setting.split(".")
        section = functools.reduce(lambda outer, key: outer.get(key, {}), place, preset)
        kinds = {str(each).lower() for each in (section.get(name), named.get(setting))}
        if setting in named and len(kinds) > 1:
            for key in keys:
                section.pop(key, None)


def _start_from(pretrained: object, model: str) -> Settings:
    """Returns the dotted settings that `--pretrained` implies."""
    if (record := PRETRAINED.get(str(pretrained))) is None or record.backbone is None:
        return {}
    sizes, is_whole = record.sizes(), model in (record.model, *record.relatives)
    kwargs = {"model.kwargs": {**sizes.model, **record.tuning}} if is_whole else {}
    backbone: Settings = {"model.backbone": record.backbone, "model.backbone_weights": record.name}
    if sizes.backbone:  # A ViT, for which a preset's norm and stride mean nothing.
        backbone |= {"model.backbone_kwargs": sizes.backbone}
        backbone |= {"model.norm": None, "model.output_stride": None}
    return {"model.name": model, **kwargs, **backbone}


def _drop_replaced_checkpoint(preset: Settings, named: Settings, model: str) -> None:
    """Takes `initial.pretrained` out of a preset, if the user has `named` another start."""
    name = flatten(preset).get("initial.pretrained")
    implied = {"initial.pretrained": name, **_start_from(name, model)}
    starts = named.keys() & STARTS
    if name and any(named[key] != implied.get(key) for key in starts):
        del preset["initial"]["pretrained"]
        if "initial.checkpoint" not in named:
            _log.warning("%s cannot start from %s then, and will learn slowly.", model, name)
            preset.get("model", {}).pop("freeze", None)


def with_per_model(schema: type[RecipeConfig], settings: Settings, model: str) -> Settings:
    """Applies `per_model`: further settings, under the names of the models that they are for."""
    sections = settings.get("per_model") or {}
    if not (isinstance(sections, dict) and all(isinstance(v, dict) for v in sections.values())):
        raise UserError("per_model must hold settings by model, as `RetinaNet: {train: {...}}`.")
    layers = [{key: each for key, each in settings.items() if key not in ("extends", "per_model")}]
    names = {
        key: [schema.model_class_name(name.strip()) for name in str(key).split(",")]
        for key in sections
    }
    matching = [section for key, section in sections.items() if model in names[key]]
    for key in () if matching else sections:
        if any(name.lower() in model.lower() for name in names[key]):
            _log.warning("per_model's %s is not applied to %s. It takes whole names.", key, model)
    return merge_all([*layers, *matching])
