"""What the releases of format 1 built and stored, recorded from a commit or made by it now."""

import functools
import importlib
import io
import json
import shutil
import subprocess
import tarfile

import keras
import numpy as np
import pytest
from PIL import Image

from tests.compatibility import layouts
from tests.compatibility.snapshots import STORED
from tests.support import processes, runs
from tests.support.tensors import relative_gap
from zoo import models
from zoo.data.demo.scenes import Scene
from zoo.reporting import run_files
from zoo.runs import load

FIRST, LATEST = "21c1c00", "0883546"
RECIPES = {
    **layouts.TINY_RUNS,
    "classification_imagenet": [*layouts.SHORT, "--image_size=32"],
}
MODELS = sorted(path.stem for path in (STORED / "models").glob("*.json"))
# Trains a run and stores its predictions. Then it resumes a copy of each run that it is given.
IN_A_RELEASE = """
import importlib, json, pathlib, shutil, sys
import numpy as np
import zoo.runs

recipe, flags, run, photo, to_resume = json.loads(sys.argv[1])
module = importlib.import_module(f"zoo_recipes.{recipe}")
assert all(pathlib.Path(m.__file__).is_relative_to(pathlib.Path.cwd()) for m in (zoo, module))
module.train(module.command_line.parse([*flags, f"--model_dir={run}"]))
trained = zoo.runs.load(run)
if recipe == "gan":
    np.savez(f"{run}.npz", images=trained.model.generate(trained.model.noise(2)))
else:
    np.savez(f"{run}.npz", **trained.predict(photo))
for each in to_resume:
    longer = shutil.copytree(each, f"{each}-resumed")
    module.train(module.command_line.parse([*flags, "--epochs=2", f"--model_dir={longer}"]))
"""


def recorded(kind, name):
    return json.loads((STORED / kind / f"{name}.json").read_text())


def is_within(before, now):
    """Whether `now` only adds keys to `before`."""
    if isinstance(before, dict):
        return all(key in now and is_within(each, now[key]) for key, each in before.items())
    return before == now


def slow_if_large(name):
    is_large = issubclass(getattr(models, name), models.Backbone) and name != "ResNet18"
    return pytest.param(name, marks=[pytest.mark.slow] * is_large)


@pytest.mark.parametrize("name", [*map(slow_if_large, MODELS)])
def test_a_model_has_its_released_weights_and_config(name):
    before, now = recorded("models", name), layouts.model_layout(layouts.build(name))
    assert now["weights"] == before["weights"]
    assert now["file"] == before["file"]
    assert is_within(before["config"], now["config"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The files of each release, in a folder of its name, and a photo."""
    folder = tmp_path_factory.mktemp("releases")
    for release in FIRST, LATEST:
        archive = subprocess.check_output(["git", "archive", release], cwd=processes.ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder / release, filter="data")
        shutil.copytree(folder / release / "recipes", folder / release / "zoo_recipes")
    Image.fromarray(Scene(1, 70, 90).frame().image).save(folder / "photo.png")
    return folder


def releases_with(recipe):
    return [FIRST, LATEST] if recipe in layouts.TINY_RUNS else [LATEST]


@functools.cache
def released_runs(folder, recipe):
    """Each release's run, by release. `<run>-resumed` is what the latest release makes of it."""
    made = {release: folder / f"{recipe}-{release}" for release in releases_with(recipe)}
    for release, run in made.items():
        to_resume = list(made.values()) if release == LATEST else []
        job = [recipe, RECIPES[recipe], run, folder / "photo.png", to_resume]
        processes.run("-c", IN_A_RELEASE, json.dumps(job, default=str), cwd=folder / release)
    return made


def of_recipe(recipe, *more):
    return pytest.param(recipe, *more, marks=[pytest.mark.slow, pytest.mark.xdist_group(recipe)])


def main(recipe, *flags):
    module = importlib.import_module(f"zoo_recipes.{recipe}")
    module.main(module.command_line.parse(list(flags)))


@pytest.mark.parametrize(
    ("recipe", "release"),
    [of_recipe(recipe, release) for recipe in RECIPES for release in releases_with(recipe)],
)
class TestARunOfARelease:
    def test_opens_and_predicts_the_same(self, recipe, release, folder):
        run = released_runs(folder, recipe)[release]
        trained = load(run)
        if recipe == "gan":
            found = {"images": trained.model.generate(trained.model.noise(2))}
        else:
            # The releases' `zoo.runs.load` kept detections from a score of 0.05.
            options = {"threshold": 0.05} if recipe == "detection_coco" else {}
            found = trained.predict(folder / "photo.png", **options)
        expected = np.load(f"{run}.npz")
        assert found.keys() == expected.keys()
        assert recipe != "detection_coco" or len(expected["boxes"]) > 0
        for key, values in expected.items():
            np.testing.assert_allclose(found[key], values, atol=1e-4, err_msg=key)
        last = keras.saving.load_model(run / "last.keras")
        assert last.class_names == trained.class_names

    def test_gives_the_same_scores(self, recipe, release, folder, tmp_path):
        run = shutil.copytree(released_runs(folder, recipe)[release], tmp_path / "run")
        expected = {k: v for k, v in runs.scores(run).items() if isinstance(v, float)}
        (run / "metrics.json").unlink()
        main(recipe, "--mode=eval", f"--model_dir={run}")
        (written,) = run.rglob("metrics.json")
        found = {key: runs.scores(written.parent)[key] for key in expected}
        assert expected and found == pytest.approx(expected, rel=1e-4, abs=1e-4)

    def test_keeps_its_training_time(self, recipe, release, folder):
        run = released_runs(folder, recipe)[release]
        (line,) = (each for each in (run / "run.log").read_text().splitlines() if " s)" in each)
        assert f"({run_files.summary(run, 'old').seconds} s)" in line

    def test_resumes_as_the_latest_release_does(self, recipe, release, folder, tmp_path):
        """The first release cannot be the reference: it trained on pixels that were not rounded."""
        made = released_runs(folder, recipe)[release]
        run = shutil.copytree(made, tmp_path / "run")
        main(recipe, *RECIPES[recipe], "--epochs=2", f"--model_dir={run}")
        resumed = made.with_name(f"{made.name}-resumed")
        start, ours, theirs = map(runs.newest, (made, run, resumed))
        assert "Resuming from step 2" in (run / "run.log").read_text()
        assert ours.position == theirs.position
        assert relative_gap(ours.weights(), theirs.weights()) < 1e-4
        changes = [
            [
                each.arrays[f"weights/{name}"] - start.arrays[f"weights/{name}"]
                for name in start.trained
            ]
            for each in (ours, theirs)
        ]
        assert relative_gap(*changes) < 1e-3
        layout = layouts.checkpoint_layout(run)
        layout["callbacks"].remove("Advice#1")  # No release had it, and it keeps no state.
        assert layout == layouts.checkpoint_layout(made)
        if release == FIRST:
            assert layout == recorded("checkpoints", recipe)


@pytest.mark.parametrize("recipe", [*map(of_recipe, RECIPES)])
def test_a_copy_of_the_latest_releases_recipe_still_runs(recipe, folder, tmp_path):
    script = shutil.copy(folder / LATEST / "recipes" / f"{recipe}.py", tmp_path)
    processes.run(script, *RECIPES[recipe], "--model_dir=run", cwd=tmp_path)
    released = released_runs(folder, recipe)[LATEST]
    assert layouts.checkpoint_layout(tmp_path / "run") == layouts.checkpoint_layout(released)
    photo = [] if recipe == "gan" else [f"--input={folder / 'photo.png'}"]
    output = processes.run(script, "--model_dir=run", "--mode=predict", *photo, cwd=tmp_path)
    assert "Predicted " in output
