"""A SavedModel, which needs TensorFlow alone."""

from pathlib import Path

import tensorflow as tf

from zoo import files
from zoo.serving.export.job import Job, Runner
from zoo.serving.results.base import Arrays

MARKER = "saved_model.pb"
NEEDS = ()


def write(job: Job, folder: Path) -> None:
    module = tf.Module()
    module.weights = [variable.value for variable in job.model.variables]
    signatures = {
        name: tf.function(each.function, each.inputs, autograph=False)
        for name, each in job.signatures.items()
    }
    module.serve = signatures["serving_default"]
    try:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=True)
        tf.saved_model.save(module, str(folder), signatures, options)
    except tf.errors.OpError as error:
        raise OSError(error.message) from error
    files.write_text(folder / "assets.extra" / "model.json", job.metadata)


def load(folder: Path, threads: int | None = None) -> Runner:
    """Opens it. TensorFlow has one number of `threads` in a process, which must be set first."""
    assert threads in (None, tf.config.threading.get_intra_op_parallelism_threads())
    module = tf.saved_model.load(str(folder))

    def run(inputs: Arrays) -> Arrays:
        tensors = tf.nest.map_structure(tf.constant, inputs)
        prediction = module.signatures["serving_default"](**tensors)
        return {name: each.numpy() for name, each in prediction.items()}

    return run
