"""The classification recipe, from a folder to predictions."""

import csv
import json
import shutil
import tarfile

import keras
import numpy as np
import pytest
from PIL import Image
from zoo_recipes import classification_imagenet as recipe

from tests.support import processes, runs
from zoo.data.demo.picture_folders import write_figures
from zoo.errors import UserError
from zoo.runs import load

TINY = "--backbone=Stump", "--backbone_weights=none", "--image_size=16", "--batch_size=4"
SCRIPT = processes.ROOT / "recipes" / "classification_imagenet.py"


def main(*flags):
    words = [each if each.startswith("--") else f"--set={each}" for each in map(str, flags)]
    recipe.main(recipe.command_line.parse(words))


def predictions(run):
    with (run / "predictions" / "predictions.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    write_figures(root := tmp_path_factory.mktemp("figures"), count=40, side=20)
    (root / "car").rename(root / "=car")
    return root


def test_every_augmentation_resumes_exactly_and_the_run_is_usable(figures, tmp_path):
    flags = [*TINY, f"--data_dir={figures}", "--epochs=2", "--steps_per_epoch=3"]
    flags += [
        "augment={mixup: 0.4, cutmix: 1, rand_augment: 0.5, color: 0.2}",
        "checkpoints.keep=9",
    ]
    flags += ["checkpoints.every_steps=2", "inference={top_k: 2, crop_fraction: 0.8}"]
    main(*flags, f"--model_dir={(run := tmp_path / 'run')}")
    again = shutil.copytree(run, tmp_path / "again")
    main(*flags, f"--model_dir={again}", "--checkpoint=2")
    runs.assert_same_run(again, run)

    page = (run / "report.html").read_text()
    assert all(each in page for each in ("Confusion", "<th>recall</th>", "The worst validation"))
    main("--mode=predict", f"--model_dir={run}", f"--input={figures}")
    rows = predictions(run)
    assert len(rows) == 40 and list(rows[0]) == ["file", "label", "score", "label_2", "score_2"]
    assert rows[0]["file"].startswith("'=car/")

    photo = figures / rows[-1]["file"]
    alone = keras.saving.load_model(run / "best.keras").classify(
        np.asarray(Image.open(photo))[None]
    )
    np.testing.assert_allclose(alone["scores"][0], load(run).predict(photo)["scores"], atol=1e-6)
    assert float(rows[-1]["score"]) == pytest.approx(float(alone["scores"][0, 0]), abs=1e-4)

    (run / "predictions" / "predictions.csv").write_text("file,label\nmine.jpg,cat\n")
    with pytest.raises(UserError, match="is not a prediction"):
        main("--mode=predict", f"--model_dir={run}", f"--input={figures}")


def test_several_labels_an_image_are_learnt_from_cached_features(tmp_path):
    (folder := tmp_path / "colours").mkdir()
    rows = {f"{n}.png": [c for bit, c in enumerate("rgb") if n >> bit & 1] for n in range(48)}
    for number, (name, on) in enumerate(rows.items()):
        levels = tuple(40 + number + 120 * (each in on) for each in "rgb")
        Image.new("RGB", (16, 16), levels).save(folder / name)
    (folder / "labels.csv").write_text("".join(f"{k},{'|'.join(v)}\n" for k, v in rows.items()))
    flags = [*TINY, "--config=few_labels", "--batch_size=8", "--learning_rate=0.1", "--epochs=1"]
    flags += ["--steps_per_epoch=80", "model.kwargs.dropout=0"]
    main(*flags, f"--data_dir={folder}", f"--model_dir={(run := tmp_path / 'run')}")
    main("--mode=eval", f"--model_dir={run}")
    assert runs.scores(run)["mean_ap"] > 0.95
    main("--mode=predict", f"--model_dir={run}", f"--input={folder}")
    found = {row["file"]: set(row["label"].split("|")) - {""} for row in predictions(run)}
    assert np.mean([found[name] == set(on) for name, on in rows.items()]) > 0.8


@pytest.mark.slow(part="learn-classification")
def test_the_demo_and_its_exports(tmp_path):
    processes.run(SCRIPT, cwd=tmp_path)
    run = tmp_path / "runs" / "classification-Classifier-demo"
    assert runs.scores(run)["accuracy"] > 0.95
    for kind in "saved_model", "onnx", "litert":
        output = processes.run(SCRIPT, "--mode=export", f"--export_format={kind}", cwd=tmp_path)
        assert "agrees with predict on 100.00%" in output


@pytest.mark.slow(part="learn-classification")
def test_few_labels_on_cifar(real_data, tmp_path, monkeypatch):
    """Of each class, the first 50 files train and the next 50 validate."""
    with tarfile.open(real_data(".") / "cifar10_test.tar.gz") as archive:
        archive.extractall(tmp_path / "all", filter="data")
    for folder in (tmp_path / "all").iterdir():
        for index, path in enumerate(sorted(folder.iterdir())[:100]):
            place = tmp_path / "cifar" / ("train" if index < 50 else "val") / folder.name
            place.mkdir(parents=True, exist_ok=True)
            path.rename(place / path.name)
    monkeypatch.setattr(processes, "PATIENCE", 1800)
    processes.run(
        SCRIPT, "--config=few_labels", "--data_dir=cifar", "--model_dir=run", cwd=tmp_path
    )
    scores = json.loads((tmp_path / "run" / "metrics.json").read_text())
    print(f"accuracy {scores['accuracy']:.3f}, top 5 {scores['top5_accuracy']:.3f}")
    assert scores["images"] == 500 and scores["accuracy"] >= 0.862
