"""Whatever a message or the manual tells a user to type is something that the product takes."""

import ast
import re
import shlex

import pytest

from tests.support.processes import ROOT
from tests.test_docs import PAGES, RECIPES
from zoo.config import flags
from zoo.config.dotted import flatten
from zoo.errors import UserError

FILLED = "7"  # In place of what a message fills in.
OF_SUBCOMMANDS = {
    "count",
    "max_images",
    "folds",
    "steps",
    "model",
    "host",
    "port",
    "allowed_hosts",
    "html",
    "help",
    "version",
    "config",
    "config_file",
    "set",
}
NOT_OURS = {"name", "data-binary", "install", "experiment", "params_override", "input_type", "voc"}
FILES = (
    ".py",
    ".json",
    ".yaml",
    ".onnx",
    ".tflite",
    ".csv",
    ".html",
    ".keras",
    ".md",
    ".txt",
    ".safetensors",
)


def messages():
    """Each string of the source that is no docstring."""
    for path in [*(ROOT / "zoo").rglob("*.py"), *(ROOT / "recipes").rglob("*.py")]:
        tree = ast.parse(path.read_bytes())
        docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        parts = {
            id(v) for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for v in node.values
        }
        for node in ast.walk(tree):
            if isinstance(node, ast.JoinedStr):
                yield "".join(
                    getattr(each, "value", "") if isinstance(each, ast.Constant) else FILLED
                    for each in node.values
                )
            elif (
                isinstance(node, ast.Constant)
                and id(node) not in docstrings
                and id(node) not in parts
            ):
                yield re.sub("%[sdg]", FILLED, str(node.value))


@pytest.fixture(scope="module")
def texts():
    return [each for each in messages() if " " in each], [page.read_text() for page in PAGES]


@pytest.fixture(scope="module")
def settings():
    return {key for each in RECIPES.values() for key in flatten(each.parse([]).model_dump())}


def test_each_flag_exists(texts):
    known = set(re.findall(r"--(?:\[no\])?(\w+)", flags.help_text([]))) | OF_SUBCOMMANDS
    named = {name for text in texts[0] for name in re.findall(r"(?<![\w-])--([a-z][\w-]+)", text)}
    assert len(named) > 20
    assert {n for n in named - known - NOT_OURS if n.removeprefix("no") not in known} == set()


def test_each_setting_in_a_message_exists(texts, settings):
    sections = "|".join({key.partition(".")[0] for key in settings if "." in key})
    named = {
        n for text in texts[0] for n in re.findall(rf"(?<![\w./`])(?:{sections})\.[a-z_]+", text)
    }
    known = {".".join(key.split(".")[:2]) for key in settings} | {"model.kwargs", "loss.weights"}
    assert len(named) > 30 and {each for each in named - known if not each.endswith(FILES)} == set()


def test_each_assignment_is_taken_by_a_recipe_as_a_shell_passes_it(texts):
    pattern = r"--set ('[^']*'|\"[^\"]*\"|[a-z_]+\.[\w.]+=[^\s`]+)"
    found = {each for text in (*texts[0], *texts[1]) for each in re.findall(pattern, text)}
    assert len(found) > 30
    refused = []
    for written in found:
        text = written if written[0] in "'\"" else written.rstrip(".,;:")
        assert text[0] in "'\"" or shlex.quote(text) == text
        (assignment,) = shlex.split(text)
        key, value = flags.parse_arguments([f"--set={assignment}"]).sets[0]
        is_a_form = re.search(rf"{FILLED}|=\.*$|^section\.|=[A-Z]+$", assignment)
        if not is_a_form and not any(takes(r, key, assignment) for r in RECIPES.values()):
            refused.append(f"{key}={value}")
    assert refused == []


def takes(recipe, key, assignment):
    """Others of the settings may have to change with it."""
    try:
        recipe.parse([f"--set={assignment}"])
    except UserError as error:
        return not str(error).startswith(("Unknown setting", key))
    return True
