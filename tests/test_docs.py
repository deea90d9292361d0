"""The manual's examples run, and its tables are complete."""

import re
import shlex

import pytest
from zoo_recipes.segmentation_voc import command_line

from tests.support.processes import ROOT
from zoo import models
from zoo.config import flags
from zoo.config.resolving import flatten

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_python_examples_train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in blocks(ROOT / "docs/models.md", "python") + blocks(
        ROOT / "docs/runs.md", "python"
    ):
        exec(example, names := {"__name__": "example"})
        assert int(names["model"].optimizer.iterations) > 0


def test_commands_use_real_flags_and_settings(tmp_path):
    text = "".join(block for page in PAGES for block in blocks(page, "sh"))
    commands = re.findall(r"zoo segmentation (--[^&#\n]*)", text)
    assert len(commands) > 5
    for command in commands:
        arguments = shlex.split(command)
        config = command_line.parse([*arguments, "--mode=check_data"])
        assert flags.parse_arguments(arguments).flags.keys() <= flatten(config.model_dump()).keys()

    (tmp_path / "my.yaml").write_text(*blocks(ROOT / "docs/settings.md", "yaml"))
    assert command_line.parse([f"--config={tmp_path / 'my.yaml'}"]).data.image_size == (320, 480)


def test_every_setting_is_described():
    stored = command_line.parse([]).stored()
    names = {f"{key}.{name}" for key, value in stored.items() if key != "seed" for name in value}
    described = re.findall(r"`(\w+\.\w+)`", (ROOT / "docs/settings.md").read_text())
    assert names == set(described)


def test_every_model_is_an_attribute():
    built_in = [name for name in models.list_models() if name not in ("Sprout", "Stump", "Twig")]
    assert set(built_in) <= set(models.__all__) <= vars(models).keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#=]+)[)#]", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
