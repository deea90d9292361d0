"""With `--initial_checkpoint`, a class keeps its weights wherever it now stands."""

import numpy as np
import pytest

from tests.support import detectors, gans, panoptic
from tests.support.runs import Sprout, Stump
from zoo import models
from zoo.config.sections.model import InitialConfig
from zoo.engine.names import named_variables
from zoo.hub.converters.class_heads import fill_query_head
from zoo.training.setup import initial_classes, initial_weights

OLD = ["ant", "bee", "fly"]


def build(kind, names, **options):
    options["class_names"] = names
    if kind == "SNGAN":
        plain = {"kwargs": {"filters": 4, "spectral_norm": False}}  # That norm mixes the classes.
        return gans.model(kind, discriminator=plain, **options)
    if kind == "PanopticDeepLab":
        return panoptic.model(kind, len(names), **options)
    if kind in ("Classifier", "Sprout"):
        return (Sprout if kind == "Sprout" else models.Classifier)(len(names), Stump(), **options)
    return detectors.detector(kind, len(names), **options)


def randomised(model):
    random = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(weight + random.normal(0, 0.1, weight.shape))
    return model


@pytest.fixture
def start(monkeypatch, tmp_path):
    """Starts one model from another, without the cost of a file."""

    def start(model, source, **settings):
        weights = {name: v.numpy() for name, v in named_variables(source).items()}
        monkeypatch.setattr(initial_weights, "stored_weights", lambda *_: weights)
        monkeypatch.setattr(initial_classes, "_stored_class_names", lambda _: source.class_names)
        (path := tmp_path / "model.keras").touch()
        initial_weights.load_initial_weights(model, InitialConfig(checkpoint=path, **settings))
        return model

    return start


def by_class(model):
    """What the model's heads put out for each class, `[..., classes]`, on fixed inputs."""

    def ones(*shape):
        return np.ones(shape, np.float32)

    count = len(model.class_names)
    if isinstance(model, models.SNGAN):
        labels, noise = np.arange(count), model.noise(1).repeat(count, 0)
        logits = model.discriminator([ones(count, 8, 8, 3), labels])
        return [np.moveaxis(each, 0, -1) for each in (model.generator([noise, labels]), logits)]
    if isinstance(model, models.RetinaNet):
        return [np.reshape(model.head(ones(1, 1, 1, 8))[0], (9, count))]
    if isinstance(model, models.MaskRCNN):
        logits, deltas = map(np.array, model.box_heads[0](ones(1, 7, 7, 8)))
        masks = model.mask_head(ones(1, 14, 14, 8))
        return [logits[:, :-1] - logits[:, -1:], deltas.reshape(count, 4).T, masks]
    if isinstance(model, models.DETR):
        logits = np.array(model.classifier(ones(1, 8)))
        return [logits[:, :-1] - logits[:, -1:]]
    if isinstance(model, models.RFDETR):
        return [model.transformer.classifier(ones(1, 16))[:, :count]]
    return [model.head.get_layer("logits").kernel, model.head.get_layer("logits").bias]


@pytest.mark.parametrize(
    "kind",
    [
        "Classifier",
        "Sprout",
        "RetinaNet",
        "MaskRCNN",
        "DETR",
        "RFDETRSeg",
        "PanopticDeepLab",
        "SNGAN",
    ],
)
def test_classes_are_reordered_added_and_removed(kind, start):
    source, model = randomised(build(kind, OLD)), build(kind, ["fly", "wasp", "moth", "Ant"])
    for old, new in zip(by_class(source), by_class(start(model, source)), strict=True):
        old, new = np.array(old), np.array(new)
        np.testing.assert_allclose(new[..., [3, 0]], old[..., [0, 2]], atol=1e-4)
        assert not any(np.allclose(new[..., 1], old[..., label]) for label in range(3))


def test_a_published_query_head_keeps_all_its_logits(start):
    random, states = np.random.default_rng(0), np.ones((1, 8), np.float32)
    source = build("DETR", OLD, spare_logits=4)
    published = random.normal(size=(7, 8)), random.normal(size=7)
    fill_query_head(source, source.classifier.logits, *published, [[4, 1], [0], [2]])
    ant, bee, fly, nothing = np.exp(source.classifier(states)[0])
    model = start(build("DETR", ["fly", "ant"], spare_logits=4), source)
    np.testing.assert_allclose(np.exp(model.classifier(states)[0]), [fly, ant, nothing + bee], 1e-5)


def test_other_names_go_by_position_or_by_the_class_map(start, caplog):
    source = randomised(build("Sprout", ["background", "class_1", "class_2"]))
    bias = by_class(source)[1].numpy()
    model = start(build("Sprout", ["background", "cat", "dog"]), source)
    np.testing.assert_array_equal(by_class(model)[1], bias)
    assert "by position: background = background, cat = class_1" in caplog.text
    model = start(
        build("Sprout", ["background", "cat", "dog"]), source, class_map={"cat": "class_2"}
    )
    np.testing.assert_array_equal(by_class(model)[1], [bias[0], bias[2], 0])


def test_the_names_come_from_the_file_or_from_its_run(tmp_path, caplog):
    source = randomised(build("Sprout", OLD))
    source.save(tmp_path / "last.keras")
    source.save_weights(tmp_path / "last.weights.h5")

    def bias_from(name):
        model = build("Sprout", OLD[::-1])
        initial_weights.load_initial_weights(model, InitialConfig(checkpoint=tmp_path / name))
        return by_class(model)[1].numpy().tolist()

    bias = by_class(source)[1].numpy().tolist()
    assert bias_from("last.weights.h5") == bias and "has no class names" in caplog.text
    (tmp_path / "config.yaml").touch()
    assert bias_from("last.keras") == bias_from("last.weights.h5") == bias[::-1]
