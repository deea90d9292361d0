"""Private names can vanish in any release. The other engine tests show that the hooks work."""

import ast
from pathlib import Path

import keras
import pytest

import zoo
from tests.support.toys import PixelClassifier
from zoo.engine import keras_hooks


@pytest.mark.parametrize("name", ["_all_reduce_sum_gradients", "_use_weight_decay"])
def test_what_we_replace_on_an_optimizer_exists(name):
    assert callable(getattr(keras.optimizers.SGD, name))


def test_uncompiled_hides_and_gives_back():
    model = PixelClassifier()
    model.compile("adam", "mse", metrics=["mae"])
    optimizer = model.optimizer
    with keras_hooks.uncompiled(model):
        assert (model.optimizer, model.metrics, model.get_compile_config()) == (None, [], {})
    assert model.optimizer is optimizer and len(model.metrics) == 1


def test_no_other_file_reaches_for_a_private_name():
    own = "self", "cls", "super()", "type(self)", "os", "other"  # The last is a copy of `self`.

    def is_private(node):
        if isinstance(node, ast.ImportFrom):
            return node.module.startswith(("keras.src", "tensorflow.python"))
        return (
            isinstance(node, ast.Attribute)
            and (node.attr == "__internal__" or (node.attr[0] == "_" and node.attr[1] != "_"))
            and ast.unparse(node.value) not in own
            and node.attr not in ("_asdict", "_fields", "_make", "_replace")  # NamedTuple's API.
        )

    offenders = {
        path.name
        for path in Path(zoo.__file__).parent.rglob("*.py")
        if any(map(is_private, ast.walk(ast.parse(path.read_text()))))
    }
    assert offenders == {"keras_hooks.py"}
