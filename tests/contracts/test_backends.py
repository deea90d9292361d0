"""A model file loads on JAX and on PyTorch, and answers there as on TensorFlow."""

import functools

import keras
import numpy as np
import pytest

from tests.contracts import answers, cases
from tests.support import detectors, gans, panoptic, processes
from tests.support.published import pixels, small_sam
from tests.support.tensors import liven
from zoo import models

QUICK = ["Classifier", "RetinaNet"]
REST = [name for name in (*cases.TASK_MODELS, "soft-NMS") if name not in QUICK]
BACKBONES = ["ResNet50V2", "MobileNetV3Small", "EfficientNetV2B0", "CSPDarkNetTiny", "DenseNet121"]
REST += [*BACKBONES, "keras.applications"]
WITHOUT_TENSORFLOW = """
import runpy, sys
from importlib.machinery import PathFinder
class Finder(PathFinder):
    def find_spec(name, *place):
        return None if name == "tensorflow" else PathFinder.find_spec(name, *place)
sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
runpy.run_module("tests.contracts.answers", run_name="__main__")
"""


def model_and_inputs(name):
    images = panoptic.clip(frames=2)["image"][:, :51, :77]
    if name in gans.NAMES:
        model = liven(gans.model(name))
        model.compile()  # Its optimizers must not stand in the way.
        return model, gans.inputs(model)
    if name in panoptic.WITH_EOMT:
        return panoptic.make_eager_to_find_things(panoptic.model(name, image_size=64)), [images]
    others = (
        "RetinaNet",
        "soft-NMS",
        *detectors.QUERY_BASED,
        *detectors.DENSE,
        *detectors.OF_OTHER_TASKS,
    )
    if "RCNN" in name or name in others:
        # The images fill the canvas: anchors on padding would tie, and rounding would order them.
        model = detectors.detector(name.replace("soft-NMS", "RetinaNet"), image_size=(64, 96))
        sigma = 0.5 if name == "soft-NMS" else None
        model.selection = models.Selection(0.001, soft_nms_sigma=sigma, max_detections=8)
        images = detectors.images_with_objects([2, 3], (48, 72))["image"].astype(np.uint8)
        return liven(model), [images]
    if name == "keras.applications":
        network = keras.applications.MobileNetV2(alpha=0.35, include_top=False, weights=None)
        return liven(models.DeepLabV3Plus(3, network, filters=8)), [images]
    if name in BACKBONES:
        model = models.DeepLabV3Plus(3, models.create(name), filters=8, activation=None)
        return liven(model), [images]
    model = cases.TASK_MODELS[name].build()
    model.infer_at((40, 40))
    return model, [images]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    @functools.cache
    def on_tensorflow(names):
        folder, expected = tmp_path_factory.mktemp("backends"), {}
        for name in names:
            keras.utils.set_random_seed(0)
            model, inputs = model_and_inputs(name)
            model.save(path := folder / f"{name}.keras")
            np.savez(path.with_suffix(".in.npz"), *inputs)
            expected[name] = answers.answers(model, answers.stored_inputs(path))
        return folder, expected

    @functools.cache
    def of_group(backend, names):
        folder, expected = on_tensorflow(names)
        # KerasCV imports TensorFlow.
        script = ("-c", WITHOUT_TENSORFLOW) if names == tuple(QUICK) else ("-m", answers.__name__)
        # JAX compiles each op by itself here, which is most of the time.
        env = {"KERAS_BACKEND": backend, "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
        processes.run(*script, folder, env=env, patience=1800)
        return {n: (dict(np.load(folder / f"{n}.out.npz")), expected[n]) for n in names}

    return lambda backend, name: of_group(backend, tuple(QUICK if name in QUICK else REST))[name]


@pytest.mark.parametrize(
    ("backend", "name"),
    [
        *(("jax", name) for name in QUICK),
        *(pytest.param("jax", name, marks=pytest.mark.slow) for name in REST),
        *(pytest.param("torch", name, marks=pytest.mark.peers) for name in QUICK + REST),
    ],
)
def test_it_answers_as_on_tensorflow(backend, name, outcomes):
    found, expected = outcomes(backend, name)
    assert "KERAS_BACKEND=tensorflow" in str(found.pop("refusal"))
    assert found.keys() == expected.keys()
    assert np.min(expected.get("call/count", 2)) > 1
    for key, values in expected.items():
        assert (found[key].shape, found[key].dtype) == (values.shape, values.dtype), key
        if values.dtype == np.uint8:
            np.testing.assert_allclose(found[key], values, atol=1, err_msg=key)
        elif key.endswith(("labels", "instances")):  # Rounding may decide a near tie.
            assert np.mean(found[key] != values) < 2e-3, key
        else:
            tolerance = 1e-3 * np.abs(values).max()
            np.testing.assert_allclose(found[key], values, atol=tolerance, err_msg=key)


OUTLINE = """
import sys, keras, numpy as np
from zoo import models

found = keras.saving.load_model(f"{sys.argv[1]}/sam.keras")(dict(np.load(f"{sys.argv[1]}/in.npz")))
np.save(f"{sys.argv[1]}/logits.npy", keras.ops.convert_to_numpy(found["logits"]))
"""


@pytest.mark.parametrize(
    "backend",
    [pytest.param("jax", marks=pytest.mark.slow), pytest.param("torch", marks=pytest.mark.peers)],
)
def test_sam_answers_as_on_tensorflow(backend, tmp_path):
    inputs = {"image": pixels()[::10, ::10], "boxes": np.float32([[5, 5, 30, 40]])}
    np.savez(tmp_path / "in.npz", **inputs)
    (model := small_sam()).save(tmp_path / "sam.keras")
    processes.run("-c", OUTLINE, tmp_path, env={"KERAS_BACKEND": backend})
    expected = model(inputs)["logits"].numpy()
    tolerance = 1e-3 * np.abs(expected).max()
    np.testing.assert_allclose(np.load(tmp_path / "logits.npy"), expected, atol=tolerance)
