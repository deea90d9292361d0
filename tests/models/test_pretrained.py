"""The catalogue's models. The expected figures are transformers' and timm's."""

import re

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

import zoo
from tests.support.processes import ROOT
from tests.support.published import DETR, PORTRAIT, SAM, pixels
from zoo import models
from zoo.errors import UserError
from zoo.hub import catalogue
from zoo.hub import download as hub
from zoo.models import pretrained as loading


@pytest.fixture(scope="module")
def detr():
    return zoo.load(DETR)


def test_detr_on_a_photo(detr):
    found = detr.predict(PORTRAIT)
    assert [detr.class_names[each] for each in found["classes"]] == ["person", "tie"]
    np.testing.assert_allclose(found["scores"], [0.9992, 0.9115], atol=2e-3)
    expected = [[0, 41.3, 511.8, 598.5], [225.3, 445.8, 286.4, 531.3]]
    np.testing.assert_allclose(found["boxes"], expected, atol=0.2)


def test_a_new_head_answers_as_the_rows_that_it_began_from(detr):
    features = np.random.default_rng(0).normal(0, 1, (1, 50, 256)).astype(np.float32)
    names = ["TIE", "platelet", "vehicle"]
    model = models.from_pretrained(DETR, class_names=names, class_map={"vehicle": ["car", "bus"]})
    new, old = (np.exp(each.classifier(features)[0]) for each in (model, detr.model))
    new /= 1 - new[:, 1:2]  # The unknown class starts at random.
    old = dict(zip(detr.class_names, old.T, strict=False))
    np.testing.assert_allclose(new[:, 0], old["tie"], rtol=1e-2)
    np.testing.assert_allclose(new[:, 2], old["car"] + old["bus"], rtol=1e-2)


@pytest.mark.parametrize(
    ("name", "label", "probability"),
    [
        ("resnet18_imagenet", 457, 0.6088),
        pytest.param("resnet50_imagenet", 652, 0.5447, marks=pytest.mark.slow),
    ],
)
def test_a_classifier_on_a_photo(name, label, probability):
    found = zoo.load(name).predict(PORTRAIT)["probabilities"]
    assert found.argmax() == label and found[label] == pytest.approx(probability, abs=0.02)


@pytest.mark.slow
def test_sam_on_a_photo():
    sam, box = zoo.load(SAM), [160, 20, 370, 340]
    found = sam.predict(pixels(), box)
    assert found["masks"].sum() == pytest.approx(19_669, abs=15)
    assert found["scores"] == pytest.approx([0.9775], abs=5e-4)
    scores = sam.predict(pixels(), box, multimask=True)["scores"]
    np.testing.assert_allclose(scores, [[0.9302, 0.9551, 0.8866]], atol=1e-3)


@pytest.mark.slow
def test_detrs_backbone_serves_other_models(detr):
    images = pixels()[None, :64, :64]
    ours, its = models.ResNet50(weights=DETR), detr.model.backbone
    np.testing.assert_array_equal(*(each.features(images)["P5"] for each in (ours, its)))
    with pytest.raises(UserError, match="ResNet50"):
        models.ResNet18(weights=DETR)


def test_a_file_that_does_not_fit(tmp_path, monkeypatch):
    tensors = safetensors.numpy.load_file(hub.fetch(catalogue.RESNET18))
    tensors["stray"], tensors["fc.bias"] = tensors.pop("bn1.bias"), np.zeros(7, np.float32)
    safetensors.numpy.save_file(tensors, path := tmp_path / "model.safetensors")
    monkeypatch.setattr(loading, "fetch", lambda source: path)
    with pytest.raises(UserError, match=r"lacks bn1\.bias; .*extra stray; .*shape for fc\.bias"):
        models.from_pretrained("resnet18_imagenet")


def test_offline_the_message_says_where_to_put_which_file(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    source = catalogue.PRETRAINED[DETR].source
    with pytest.raises(UserError, match=f"resolve/{source.revision}/model.safetensors") as error:
        models.from_pretrained(DETR)
    place = tmp_path / re.search(r"put it at (\S+)\.", str(error.value))[1]
    place.parent.mkdir(parents=True)
    safetensors.numpy.save_file({"bias": np.zeros(1)}, place)
    assert hub.fetch(source) == place


def test_the_catalogue_is_pinned_and_in_the_manual():
    table = (ROOT / "docs" / "model_table.md").read_text()
    assert {DETR, "resnet18_imagenet", "resnet50_imagenet", SAM} < set(models.list_pretrained())
    presets = "".join(path.read_text() for path in (ROOT / "recipes" / "configs").iterdir())
    for record in catalogue.PRETRAINED.values():
        if record.measured == catalogue.NOT_RUN:
            assert record.name not in presets
        else:
            assert re.fullmatch("[0-9a-f]{40}", record.source.revision)
        assert f"| {record.published} | {record.measured} |" in table


def test_a_mistyped_name():
    for load in models.from_pretrained, zoo.load:
        with pytest.raises(UserError, match=f"Did you mean .?{DETR}"):
            load("detr_resnet50")
