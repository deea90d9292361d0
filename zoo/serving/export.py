"""Writes a SavedModel that needs TensorFlow alone."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from zoo import files
from zoo.errors import UserError
from zoo.serving.protocol import Exportable


def export_saved_model(predictor: Exportable, path: Path) -> dict[str, Any]:
    """Saves the predictor's signatures. Returns its `model.json`."""
    if path.exists() and not (path / "saved_model.pb").is_file() and any(path.iterdir()):
        raise UserError(
            f"{path} holds something other than a SavedModel. Use another --output_dir."
        )
    model = predictor.model
    class_names = list(getattr(model, "class_names", ()))
    facts = {"class_names": class_names, "parameters": model.count_params()}
    facts |= predictor.facts()
    module = tf.Module()
    module.weights = [variable.value for variable in model.variables]
    signatures = {
        name: tf.function(each.function, each.inputs, autograph=False)
        for name, each in predictor.signatures().items()
    }
    module.serve = signatures["serving_default"]
    with files.atomic(path) as draft:
        try:
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, str(draft), signatures, options)
        except tf.errors.OpError as error:
            raise OSError(error.message) from error
        files.write_json(draft / "assets.extra" / "model.json", facts)
    return facts
