"""The manual's examples run, and its tables are complete."""

import re
import shlex

import pytest
from zoo_recipes import (
    classification_imagenet,
    detection_coco,
    gan,
    keypoints_coco,
    oriented_dota,
    panoptic_coco,
    segmentation_voc,
    video_step,
)

from tests.support.processes import ROOT
from zoo import models
from zoo.config import flags
from zoo.config.dotted import flatten
from zoo.models.registry import find

RECIPES = {
    "classification": classification_imagenet.command_line,
    "segmentation": segmentation_voc.command_line,
    "detection": detection_coco.command_line,
    "oriented": oriented_dota.command_line,
    "keypoints": keypoints_coco.command_line,
    "panoptic": panoptic_coco.command_line,
    "video": video_step.command_line,
    "gan": gan.command_line,
}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.slow
def test_python_examples_train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = [ROOT / "docs" / f"{name}.md" for name in ("models", "runs", "gan", "export")]
    for example in (block for page in pages for block in blocks(page, "python")):
        exec(example, names := {"__name__": "example"})
        assert int(names["model"].optimizer.iterations) > 0


def test_commands_use_real_flags_and_settings(tmp_path):
    text = "".join(block for page in PAGES for block in blocks(page, "sh"))
    commands = re.findall(rf"zoo ({'|'.join(RECIPES)}) (--[^&#\n]*)", text)
    assert len(commands) > 5
    for recipe, command in commands:
        arguments = shlex.split(command)
        config = RECIPES[recipe].parse([*arguments, "--mode=check_data"])
        assert flags.parse_arguments(arguments).flags.keys() <= flatten(config.model_dump()).keys()

    (tmp_path / "my.yaml").write_text(*blocks(ROOT / "docs/settings.md", "yaml"))
    config = RECIPES["segmentation"].parse([f"--config={tmp_path / 'my.yaml'}"])
    assert config.data.image_size == (320, 480)
    (tmp_path / "my.yaml").write_text(*blocks(ROOT / "docs/gan.md", "yaml"))
    config = RECIPES["gan"].parse([f"--config_file={tmp_path / 'my.yaml'}"])
    assert config.for_discriminator().optimizer.learning_rate == 4e-4


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_setting_is_described(recipe):
    stored = RECIPES[recipe].parse([]).stored()
    names = {f"{key}.{name}" for key, value in stored.items() if key != "seed" for name in value}
    sections = (ROOT / "docs/settings.md").read_text().split("\n## ")
    titles = "every", recipe, *["panoptic"] * (recipe == "video"), *["with"] * (recipe != "gan")
    titles += ("crops",) * (recipe not in ("gan", "classification"))
    titles += ("objects",) * (recipe in ("detection", "oriented", "keypoints"))
    titles += ("teacher",) * (recipe in ("classification", "segmentation", "detection"))
    text = "".join(each for each in sections if each.lower().startswith(titles))
    assert names == set(re.findall(r"`(\w+\.\w+)`", text))


def test_every_model_is_an_attribute():
    built_in = [name for name in models.list_models() if find(name).__module__.startswith("zoo.")]
    assert set(built_in) <= set(models.__all__)
    assert all(hasattr(models, name) for name in models.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#=]+)[)#]", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text()):
        titles = re.findall(r"^#+ (.+)", (page.parent / link if link else page).read_text(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
