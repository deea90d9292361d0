"""Every public name has a docstring, and the examples in docstrings run."""

import doctest
import importlib
import inspect
import pkgutil
from importlib import resources
from pathlib import Path
from typing import ClassVar

import keras
import numpy as np
import pytest
from zoo_recipes import classification_imagenet, segmentation_voc

import zoo
from zoo import config, data, evaluation, models, runs, serving, tasks, training

MODULES = [
    *("zoo", "zoo.config", "zoo.data", "zoo.data.transforms", "zoo.errors", "zoo.evaluation"),
    *("zoo.layers", "zoo.losses", "zoo.models", "zoo.ops", "zoo.ops.random", "zoo.runs"),
    *("zoo.serving", "zoo.training", "zoo.training.callbacks", "zoo.training.modes"),
    *("zoo_recipes.segmentation_voc", "zoo_recipes.detection_coco", "zoo_recipes.panoptic_coco"),
    *("zoo_recipes.video_step", "zoo_recipes.gan", "zoo_recipes.classification_imagenet"),
    "zoo.tasks",
]
EXAMPLES = [
    example
    for module in pkgutil.walk_packages(zoo.__path__, "zoo.")
    for example in doctest.DocTestFinder().find(importlib.import_module(module.name))
    if example.examples
]
ENTRY_POINTS = [
    *(config.CommandLine, data.open_dataset, data.register_dataset, data.training_samples),
    *(models.create, models.list_models, models.KerasBackbone, models.Classifier),
    *(models.Segmenter, models.Detector, models.PanopticDeepLab, models.Tracker, models.Sampler),
    *(models.Translator, evaluation.Scorer, serving.predict_files, serving.export_model),
    *(tasks.find, tasks.register, training.Run, runs.load, zoo.load, zoo.train),
    *(models.from_pretrained, models.list_pretrained, models.DETR, models.SAM),
]


def test_every_public_name_has_a_docstring_of_its_own():
    bare = []
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            text = value.__doc__ or ""
            is_generated = text.startswith(f"{name}(")
            if not text or is_generated:
                bare.append(f"{module.__name__}.{name}")
            if inspect.isclass(value):
                bare += [
                    f"{name}.{key}"
                    for key, member in vars(value).items()
                    if not key.startswith("_")
                    and (inspect.isfunction(member) or isinstance(member, property))
                    and not (inspect.getdoc(member) or is_inherited(value, key))
                ]
    assert bare == []


def is_inherited(owner, key):
    """An override is described in its base class."""
    return any(hasattr(base, key) for base in owner.__mro__[1:])


def test_every_entry_point_has_an_example():
    examples_in = doctest.DocTestParser().get_examples
    assert [each for each in ENTRY_POINTS if not examples_in(each.__doc__)] == []


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_runs(example, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    modules = [data, evaluation, keras, models, resources, runs, serving, tasks, training, zoo]
    modules += [classification_imagenet, segmentation_voc]
    example.globs = {
        **{module.__name__.rpartition(".")[2]: module for module in modules},
        **{name: getattr(config, name) for name in config.__all__},
        "__name__": "example",
        "np": np,
        "Path": Path,
        "ClassVar": ClassVar,
        "scenes": scenes,
        "photos": sorted(scenes.rglob("*.jpg")),
    }
    assert doctest.DocTestRunner().run(example).failed == 0
