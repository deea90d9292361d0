"""`zoo audit`: finds likely errors in a data set's labels."""

import dataclasses
import functools
from collections.abc import Sequence

from zoo.config import command_line, flags
from zoo.config.labelling import AuditConfig
from zoo.config.validation import validate

from .arguments import read_arguments
from .using import MODEL_FLAGS, take_model

SUMMARY = "List the images whose labels are likeliest to be wrong."
_OWN = [
    flags.Flag("output_dir", "output_dir", "For audit.csv and audit.html. By default audit/."),
    flags.Flag("folds", "folds", "How many heads judge the training images. By default 3."),
    flags.Flag("steps", "steps", "The training steps of each. By default fitted to the data."),
]
_GROUPS = {
    "Model": [*MODEL_FLAGS, *flags.shared("num_gpus", "gpu_devices")],
    "Audit": [*flags.shared("data_dir", "images", "labels", "dataset", "class_names"), *_OWN],
}


def main(argv: Sequence[str]) -> None:
    if (arguments := read_arguments(argv, SUMMARY, _GROUPS)) is None:
        return
    with command_line.one_message_on_failure():
        name, given = take_model(arguments, "audit"), arguments.flags
        own = {flag.setting: given.pop(flag.setting) for flag in _OWN if flag.setting in given}
        config = validate(AuditConfig, {"output_dir": "audit"} | own)
        command_line.import_tensorflow(verbose=False)
        from zoo.labelling.audit import audit
        from zoo.labelling.model import LabellingModel
        from zoo.training.cross_validation import cross_validate

        model = LabellingModel.for_command(
            name, dataclasses.replace(arguments, flags=given | {"mode": "eval"})
        )
        audit(config, model, functools.partial(cross_validate, model.task, model.config, config))
