"""A model's file and its export hold all that changes a prediction."""

import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
import tifffile
from zoo_recipes import segmentation_voc

import zoo
from tests.support.folders import save
from tests.support.runs import Stump  # noqa: F401
from tests.test_docs import ROOT, blocks
from zoo import serving

SETTINGS = {"data.bands": [4, 3, 2], "data.value_range": [0, 3000]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("bands"), np.random.default_rng(0)
    for index in range(8):
        (folder := root / "data" / ["field", "lake"][index % 2]).mkdir(parents=True, exist_ok=True)
        levels = random.integers(0, 3000, 4) + random.integers(0, 300, (32, 32, 4))
        tifffile.imwrite(folder / f"{index}.tif", levels.astype(np.uint16), photometric="rgb")
    flags = {"backbone": "Stump", "backbone_weights": "none", "image_size": 32, "batch_size": 2}
    flags |= {"epochs": 1, "steps_per_epoch": 2, "model_dir": root / "run"}
    return zoo.train("classification", root / "data", settings=SETTINGS, **flags)


def scene(run):
    return run.config.data.dir / "lake/1.tif"


def expected(run):
    """The network's output for the pixels as the settings describe them."""
    pixels = (tifffile.imread(scene(run))[..., [3, 2, 1]] / 3000).clip(0, 1) * 255
    return run.model.classify(pixels.round().astype(np.uint8)[None])["probabilities"][0]


def test_the_file_alone_reads_pixels_as_the_run_does(run, tmp_path):
    alone = shutil.copy(run.config.run_dir / "best.keras", tmp_path / "alone.keras")
    for model in run, zoo.load(alone):
        found = model.predict(scene(run))["probabilities"]
        np.testing.assert_allclose(found, expected(run), atol=1e-5)
    predictor = serving.ClassificationPredictor(keras.saving.load_model(alone))
    assert (predictor.decoding.bands, predictor.decoding.value_range) == ((4, 3, 2), (0, 3000))


def test_an_export_records_them(run, tmp_path):
    folder = zoo.load(run.config.run_dir / "best.keras").export(output_dir=tmp_path)
    metadata = json.loads((folder / "assets.extra/model.json").read_text())
    assert (metadata["bands"], metadata["value_range"]) == ([4, 3, 2], [0, 3000])

    (example,) = (each for each in blocks(ROOT / "docs/export.md", "py") if "def to_rgb" in each)
    exec(example, names := {"np": np})
    image = names["to_rgb"](tifffile.imread(scene(run)), metadata)
    exported = tf.saved_model.load(str(folder)).signatures["serving_default"](images=image[None])
    found = run.predict(scene(run))["probabilities"]
    np.testing.assert_allclose(exported["probabilities"][0], found, atol=1e-5)


def test_an_earlier_file_takes_them_from_its_run_and_no_file_names_code(run, tmp_path):
    copy = shutil.copytree(run.config.run_dir, tmp_path / "run")
    network = keras.saving.load_model(copy / "best.keras")
    network.set_prediction_settings({})
    network.save(copy / "best.keras")
    assert zoo.load(copy / "best.keras").config.data.bands == [4, 3, 2]

    save(module := tmp_path / "evil.py", "raise SystemExit")
    network.set_prediction_settings({"model.imports": [str(module)]})
    network.save(tmp_path / "other.keras")
    assert zoo.load(tmp_path / "other.keras").config.model.imports == []


def test_tiles_and_every_other_prediction_setting_travel_too():
    flags = ["--set=prediction.tile_size=64", "--set=data.bands=[1]", "--set=data.ignore_label=0"]
    assert segmentation_voc.command_line.parse(flags).prediction_settings() == {
        "data.bands": [1],
        "prediction.tile_size": [64, 64],
    }
