"""Every way to ask a model, in plain Keras. As a script, it loads and asks a folder of models."""

import sys
from pathlib import Path

import keras
import numpy as np

METHODS = ("classify", "segment", "detect", "translate")


def answers(model, inputs):
    found = {"call": model(inputs), "predict": model.predict(inputs, verbose=0)}
    found |= {name: getattr(model, name)(inputs) for name in METHODS if hasattr(model, name)}
    if hasattr(model, "track"):
        _, state = model.track(inputs[0], model.initial_state())
        found["track"], _ = model.track(inputs[1], state)
    leaves = keras.tree.flatten_with_path(found)
    return {"/".join(path): keras.ops.convert_to_numpy(each) for path, each in leaves}


def stored_inputs(path):
    inputs = list(np.load(path.with_suffix(".in.npz")).values())
    return inputs if len(inputs) > 1 else inputs[0]


if __name__ == "__main__":
    from tests.support import detectors, dinov2  # noqa: F401
    from zoo.errors import UserError

    for path in sorted(Path(sys.argv[1]).glob("*.keras")):
        model, inputs = keras.saving.load_model(path), stored_inputs(path)
        found = answers(model, inputs)
        model.compile()
        try:
            model.fit(inputs)
        except UserError as error:
            found["refusal"] = str(error)
        np.savez(path.with_suffix(".out.npz"), **found)
