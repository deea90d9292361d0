"""`zoo label`: outlines each labelled box with SAM."""

from collections.abc import Sequence

from zoo import console
from zoo.config import command_line, flags
from zoo.config.dotted import nest
from zoo.config.labelling import LabelConfig
from zoo.config.validation import validate
from zoo.errors import UserError

SUMMARY = "Turn a data set of boxes into a COCO data set with masks, by SAM."
_FLAGS = [
    *flags.shared("data_dir", "images", "labels", "class_names", "num_gpus", "gpu_devices"),
    flags.Flag("output_dir", "output_dir", "For the new data set. The same command goes on."),
    flags.Flag("model", "model", "sam_vit_base (the default), or a SAM's .keras file."),
]


def main(argv: Sequence[str]) -> None:
    if command_line.asks_for_help(argv):
        console.show(SUMMARY, flags.describe({"Label": _FLAGS}, settings=False))
        return
    console.show_log("info")
    with command_line.one_message_on_failure():
        arguments = flags.parse_arguments(argv, _FLAGS)
        if arguments.config or arguments.sets:
            raise UserError("zoo label has no settings but its flags. --help lists those.")
        if not {"data.dir", "output_dir"} <= arguments.flags.keys():
            raise UserError("zoo label needs --data_dir, with boxes, and --output_dir.")
        config = validate(LabelConfig, nest(arguments.flags))
        command_line.import_tensorflow(verbose=False)
        from zoo.labelling.outline import label

        label(config)
