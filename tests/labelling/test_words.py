"""Classes from words, on a tiny SigLIP of random weights."""

import json
import os

import huggingface_hub.constants
import numpy as np
import onnxruntime
import pytest
from PIL import Image
from scipy.special import softmax

import zoo
from tests.support import processes, siglip
from tests.support.commands import zoo_command
from tests.support.published import PORTRAIT, pixels
from tests.support.siglip import NAME
from tests.test_docs import RECIPES
from zoo.errors import UserError
from zoo.labelling.teacher import Teacher

NAMES = ["Ripe_apple", "green apple", "pear"]
TEXTS = [f"a photo of a {name} ." for name in ("ripe apple", "green apple", "pear")]
_TRANSFORMERS = """
import sys, numpy, torch, transformers
from tests.support import siglip
from tests.support.published import pixels
model = transformers.SiglipModel.from_pretrained(sys.argv[1])
ids, image = map(torch.tensor, (siglip.token_ids(sys.argv[3:]), siglip.pixel_values(pixels())))
numpy.save(sys.argv[2], model(ids, image[None]).logits_per_image[0].detach().numpy())
"""


@pytest.fixture(autouse=True, scope="module")
def files(tmp_path_factory):
    cache = tmp_path_factory.mktemp("hub")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", os.fspath(cache))
        yield siglip.write(cache)


@pytest.mark.peers
def test_the_logits_in_numpy_are_those_of_transformers(files, tmp_path):
    processes.run("-c", _TRANSFORMERS, files, tmp_path / "logits.npy", *TEXTS)
    expected = np.load(tmp_path / "logits.npy")
    np.testing.assert_allclose(siglip.logits(pixels(), TEXTS), expected, atol=1e-3)


def test_it_predicts_saves_and_exports_without_its_text_tower(tmp_path):
    model, expected = zoo.load(NAME, class_names=NAMES), softmax(siglip.logits(pixels(), TEXTS))
    assert model.class_names == NAMES and np.ptp(expected) > 0.1
    np.testing.assert_allclose(model.predict(PORTRAIT)["probabilities"], expected, atol=2e-3)
    model.model.save(tmp_path / "words.keras")
    file = zoo.load(tmp_path / "words.keras").export("onnx", output_dir=tmp_path)
    session = onnxruntime.InferenceSession(file)
    (probabilities,) = session.run(["probabilities"], {"images": pixels()[None]})
    np.testing.assert_allclose(probabilities[0], expected, atol=2e-3)
    of_images = sum(v.size for k, v in siglip._tensors().items() if k.startswith("vision"))
    metadata = json.loads(file.with_name("model.json").read_text())
    assert metadata["parameters"] == of_images + 3 * (siglip.WIDTH + 1)


def test_a_prompt_and_the_commands(tmp_path):
    names = "--class_names=apple,pear", "--set=inference.prompt=a ripe {}"
    zoo_command(
        "predict", f"--model={NAME}", f"--input={PORTRAIT}", f"--output_dir={tmp_path}", *names
    )
    score = float((tmp_path / "predictions.csv").read_text().splitlines()[1].split(",")[2])
    expected = softmax(siglip.logits(pixels(), ["a ripe apple", "a ripe pear"]))
    assert score == pytest.approx(expected.max(), abs=2e-3)


def test_it_scores_and_teaches_the_classes_of_a_folder(tmp_path):
    images = {name: np.roll(pixels()[::8, ::8], 9 * n, 1) for n, name in enumerate("abcd")}
    for name, place in zip(
        "abcd", ["train/pear", "train/apple", "val/pear", "val/apple"], strict=True
    ):
        (tmp_path / "data" / place).mkdir(parents=True)
        Image.fromarray(images[name]).save(tmp_path / "data" / place / f"{name}.png")
    texts = ["a photo of a apple .", "a photo of a pear ."]
    answers = {name: siglip.logits(image, texts).argmax() for name, image in images.items()}
    zoo_command(
        "eval", f"--model={NAME}", f"--data_dir={tmp_path}/data", f"--output_dir={tmp_path}/e"
    )
    accuracy = json.loads((tmp_path / "e" / "metrics.json").read_text())["accuracy"]
    assert accuracy == np.mean([answers["c"] == 1, answers["d"] == 0])
    config = RECIPES["classification"].parse([f"--teacher={NAME}", f"--data_dir={tmp_path}/data"])
    taught = Teacher(NAME, config).open_dataset(config).train[2:]
    assert {r.image.stem: r.label for r in taught} == {name: answers[name] for name in "ab"}


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (NAME, {}, "two or more"),
        (NAME, {"class_names": ["pear", "PEAR"]}, "same words"),
        (NAME, {"class_names": ["pear", "a " * 20]}, "more than 12 tokens"),
        (NAME, {"class_names": NAMES, "settings": {"inference.prompt": "a"}}, "needs {}"),
        (NAME, {"class_names": NAMES, "settings": {"data.image_size": 64}}, "one size"),
        ("detr_resnet50_coco", {"class_names": NAMES}, "has its own classes"),
    ],
)
def test_mistakes(model, options, message):
    with pytest.raises(UserError, match=message):
        zoo.load(model, **options)
