"""Writes a SavedModel that needs TensorFlow alone."""

from pathlib import Path

import tensorflow as tf

from zoo import files
from zoo.errors import UserError
from zoo.serving.protocol import IMAGES, Predictor


def export_saved_model(predictor: Predictor, path: Path) -> None:
    """Saves `predictor.answer` as the signature `serving_default`, with the class names."""
    if path.exists() and not (path / "saved_model.pb").is_file() and any(path.iterdir()):
        raise UserError(
            f"{path} holds something other than a SavedModel. Use another --output_dir."
        )
    module = tf.Module()
    module.weights = [variable.value for variable in predictor.model.variables]
    module.serve = tf.function(predictor.answer, [IMAGES], autograph=False)
    with files.atomic(path) as draft:
        try:
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, str(draft), {"serving_default": module.serve}, options)
        except tf.errors.OpError as error:
            raise OSError(error.message) from error
        description = {
            "input": "uint8 RGB [batch, height, width, 3], upright",
            "class_names": list(predictor.model.class_names),
        }
        files.write_json(draft / "assets.extra" / "model.json", description)
