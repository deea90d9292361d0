"""Every model reloads in a new process, in safe mode, and predicts the same."""

import keras
import numpy as np
import pytest

from tests.contracts import cases
from tests.support import detectors, gans, panoptic, processes
from tests.support.tensors import direct_eager_ops, liven
from zoo import models

RELOAD = """
import pathlib, sys
import keras, numpy as np
from tests.support import detectors  # It registers Twig.
from zoo import models

for path in pathlib.Path(sys.argv[1]).glob("*.keras"):
    model = keras.saving.load_model(path)
    inputs = list(np.load(path.with_suffix(".in.npz")).values())
    found = model(inputs if len(inputs) > 1 else inputs[0])
    found = found if isinstance(found, dict) else {"plain": found}
    if isinstance(model, models.Segmenter):
        found["logits"] = model.segment(*inputs)["logits"]
    if isinstance(model, models.GAN):
        found["learning_rate"] = model.discriminator_optimizer.learning_rate.numpy()
    found["class_names"] = model.class_names
    found["category_ids"] = getattr(model, "category_ids", None) or []
    np.savez(path.with_suffix(".out.npz"), **found)
"""

IMAGES = np.random.default_rng(0).integers(0, 256, (1, 45, 70, 3), np.uint8)
LABELS = {"class_names": ["ground", "tête", "<b>"], "category_ids": [0, 7, 90]}
SEGMENTERS = {
    "DeepLabV3": {
        "ResNet18": {"output_stride": 8, "norm": "group", "deep_stem": True},
        "ResNet50V2": {"stackwise_dilations": [1, 1, 1, 2], "multi_grid": (1, 2, 4)},
        "MobileNetV3Small": {"norm": "frozen"},
    },
    "DeepLabV3Plus": {"ResNetMini": {"input_shape": (64, 64, 3)}},
    "LightSegmenter": {"DINOv2Small": {"output_stride": 16, "filters": 32}},
    "LiteUNet": {"Frond": {"norm": "frozen"}},
    "EoMT": {"ViT": {"width": 64, "depth": 3, "patch": 8, "registers": 1, "gated_mlp": True}},
}
ARGUMENTS = {
    "DeepLabV3": {"filters": 16},
    "DeepLabV3Plus": {"filters": 16, "auxiliary_head": True},
    "LiteUNet": {"filters": 8},
    "EoMT": {**detectors.SMALL_EOMT, "square": True},
}
ON_A_RESNET = ["RetinaNet", "MaskDETR", "MotionDeepLab"]
BUILT_IN = [name for name in models.list_models(models.Backbone) if name in models.__all__]
EVERY_MODEL = [(name, next(iter(SEGMENTERS.get(name, ["small"])))) for name in cases.TASK_MODELS]
OTHER_BACKBONES = [
    ("DeepLabV3" if name in SEGMENTERS["DeepLabV3"] else "DeepLabV3Plus", name)
    for name in BUILT_IN
    if name not in dict(EVERY_MODEL).values()
]


def small_backbone(name):
    usual = models.ResNetMini if name in ON_A_RESNET else detectors.Twig
    return detectors.small_backbone(name, usual)


def segmenter(name, backbone):
    model = models.create(
        name,
        num_classes=3,
        backbone=models.create(backbone, **SEGMENTERS[name].get(backbone, {})),
        class_names=LABELS["class_names"],
        image_size=(64, 96),
        **ARGUMENTS.get(name, {}),
        activation=None,
    )
    return liven(model)


def detector(name):
    dense = [*detectors.DENSE, *detectors.OF_OTHER_TASKS]
    anchored = {"short_side": 50, "anchor_ratios": (0.7, 3)}
    model = models.create(
        name,
        num_classes=3,
        backbone=small_backbone(name),
        image_size=(64, 96),
        **LABELS,
        **{} if name in [*detectors.QUERY_BASED, *dense] else anchored,
        **detectors.small_arguments(name),
    )
    liven(model.backbone)
    if name == "RetinaNet":  # Or its prior would keep every score under the threshold.
        model.head.get_layer("logits").bias.assign_add([4.0] * 18)
    if name in dense:
        model.head.get_layer("logits_P3").bias.assign_add([6.3] * 3)
    if "RFDETR" in name:
        model.transformer.classifier.bias.assign_add([4.0] * 3)
    return model


def model_and_inputs(name, backbone):
    if name in SEGMENTERS:
        return segmenter(name, backbone), [IMAGES]
    if name == "Classifier":
        model = models.Classifier(3, small_backbone(name), class_names=LABELS["class_names"])
        return liven(model), [IMAGES]
    if name in gans.NAMES:
        model = liven(gans.model(name))
        model.compile(None, keras.optimizers.SGD(0.125))
        return model, gans.inputs(model)
    if name in panoptic.WITH_EOMT:
        grouping = models.Grouping(0.1, 5, 9, score_threshold=0, overlap_threshold=0)
        options = {"things": [2, 1], "grouping": grouping, **LABELS}
        model = panoptic.model(name, 3, small_backbone(name), **options)
        frames = panoptic.clip(frames=2)["image"][:, :45, :70]
        return panoptic.make_eager_to_find_things(model), [frames]
    return detector(name), [IMAGES]


def saved(name, backbone, path):
    """Saves a model with its inputs, and returns its predictions for them."""
    keras.utils.set_random_seed(0)
    model, inputs = model_and_inputs(name, backbone)
    model.save(path)
    np.savez(path.with_suffix(".in.npz"), *inputs)
    found = model(inputs if len(inputs) > 1 else inputs[0])
    found = found if isinstance(found, dict) else {"plain": found}
    if name in SEGMENTERS:
        found["logits"] = model.segment(*inputs)["logits"]
    return {key: np.asarray(each) for key, each in found.items()}


def before_and_after(folder, chosen):
    """For each model, its predictions here, and those of its file in another process."""
    paths = {each: folder / f"{'-'.join(each)}.keras" for each in chosen}
    before = {each: saved(*each, path) for each, path in paths.items()}
    processes.run("-c", RELOAD, folder)
    for path in paths.values():
        path.unlink()
    return {each: (before[each], np.load(paths[each].with_suffix(".out.npz"))) for each in chosen}


def assert_reloads(name, expected, found):
    if name in gans.NAMES:
        assert found["learning_rate"] == 0.125 and expected["plain"].std() > 1
        np.testing.assert_allclose(1.0 * found["plain"], expected["plain"], atol=1)
        return
    assert found["class_names"].tolist() == LABELS["class_names"]
    if "plain" in expected:
        for key, values in expected.items():
            assert np.std(values, axis=(1, 2) if name in SEGMENTERS else 1).min() > 0
            np.testing.assert_allclose(found[key], values, atol=1e-5 * np.abs(values).max())
    else:
        assert found["category_ids"].tolist() == LABELS["category_ids"]
        assert expected["count"].min() > 1
        for key, values in expected.items():
            np.testing.assert_allclose(found[key], values, atol=1e-4, err_msg=key)


@pytest.fixture(scope="module")
def every_model(tmp_path_factory):
    with direct_eager_ops():
        return before_and_after(tmp_path_factory.mktemp("models"), EVERY_MODEL)


@pytest.mark.parametrize(("name", "backbone"), EVERY_MODEL)
def test_a_model_reloads(name, backbone, every_model):
    assert_reloads(name, *every_model[name, backbone])


@pytest.mark.slow
def test_every_other_backbone_reloads(tmp_path):
    for (name, _), outcomes in before_and_after(tmp_path, OTHER_BACKBONES).items():
        assert_reloads(name, *outcomes)
