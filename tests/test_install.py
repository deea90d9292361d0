"""The wheel holds the whole project, and works away from the checkout."""

import csv
import json
import zipfile

import pytest

from tests.support import installs, processes, runs
from zoo import __version__
from zoo.data.demo.picture_folders import write_figures

PACKAGES = {"zoo": "zoo", "recipes": "zoo_recipes"}
# One process runs every command, because importing TensorFlow takes longer than any of them.
USE = """
import importlib, json, pathlib, runpy, sys

site, commands, modules = pathlib.Path(sys.argv[1]), *map(json.loads, sys.argv[2:])
for command in commands:
    sys.argv = ["zoo", *command]
    try:
        runpy.run_path(str(site / "bin" / "zoo"), run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise
for name in modules:
    assert pathlib.Path(importlib.import_module(name).__file__).is_relative_to(site), name
"""


def expected_files():
    """The path in an install of each tracked file of the two packages."""
    paths = (name.partition("/") for name in installs.tracked_files())
    return {f"{PACKAGES[top]}/{rest}" for top, _, rest in paths if top in PACKAGES}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    source = installs.copy_tracked_files(folder / "source")
    processes.run("-m", "pip", "wheel", *installs.OFFLINE, source, cwd=folder)
    (path,) = folder.glob("*.whl")
    return path


def test_the_wheel_holds_every_tracked_file_of_the_packages_and_no_other(wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == expected_files()


def test_the_installed_wheel_trains_predicts_exports_and_imports(wheel, tmp_path):
    site = tmp_path / "site"
    processes.run("-m", "pip", "install", *installs.OFFLINE, "--target", site, wheel, cwd=tmp_path)
    write_figures(tmp_path / "figures", count=20, side=20)
    commands = [
        "models",
        "classification --config=demo --data_dir=figures --model_dir=run --backbone=ResNetMini "
        "--image_size=32 --batch_size=4 --epochs=1 --steps_per_epoch=2",
        "predict --model=run --input=figures --output_dir=predictions",
        "export --model=run --output_dir=exported",
    ]
    modules = [
        name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for name in sorted(expected_files())
        if name.endswith(".py")
    ]
    arguments = json.dumps([each.split() for each in commands]), json.dumps(modules)

    output = installs.run_installed(site, "-c", USE, site, *arguments, cwd=tmp_path)

    assert {"DeepLabV3Plus", "ResNet50V2", "voc_trainaug"} < set(output.split())
    classes = set(runs.scores(tmp_path / "run")["per_class"])
    assert "Confusion" in (tmp_path / "run" / "report.html").read_text()
    with (tmp_path / "predictions" / "predictions.csv").open() as file:
        labels = [row["label"] for row in csv.DictReader(file)]
    assert len(labels) == 20 and set(labels) <= classes
    assert "agrees with predict on 100.00%" in output
    assert len(list((tmp_path / "exported").rglob("saved_model.pb"))) == 1


@pytest.mark.slow
def test_an_install_from_git_holds_every_file_and_has_the_command(tmp_path):
    site, url = tmp_path / "site", f"git+{processes.ROOT.as_uri()}"
    processes.run("-m", "pip", "install", *installs.OFFLINE, "--target", site, url, cwd=tmp_path)
    assert [name for name in expected_files() if not (site / name).is_file()] == []
    output = installs.run_installed(site, site / "bin" / "zoo", "--version", cwd=tmp_path)
    assert output.split() == ["zoo", __version__]
