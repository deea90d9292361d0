"""`zoo suggest`: picks the photos or frames to label next."""

from collections.abc import Sequence

from zoo.config import command_line, flags
from zoo.config.dotted import nest
from zoo.config.labelling import SuggestConfig
from zoo.config.sections.teacher import listed_paths
from zoo.config.validation import validate
from zoo.errors import UserError

from .arguments import read_arguments
from .using import MODEL_FLAGS, WORDS

SUMMARY = "Pick the photos or frames that are most worth labelling next."
_OWN = [
    flags.Flag("input", "input", "A folder or a video. Repeatable.", listed_paths, True),
    flags.Flag("count", "count", "How many to pick. By default 50."),
    flags.Flag("output_dir", "output_dir", "For suggested.txt and images/. By default suggested/."),
    flags.Flag("data_dir", "data_dir", "What is labelled already. By default the model's data."),
    flags.Flag("max_images", "max_images", "The most to look at, evenly spread. By default 5000."),
    flags.Flag(
        "label_format",
        "label_format",
        "Also has --model draft their labels, as coco, yolo, labelme or voc.",
    ),
    *flags.shared("num_gpus", "gpu_devices"),
]
_GROUPS = {
    "Suggest": _OWN,
    "A model, to add the images that it is unsure of": [
        *MODEL_FLAGS,
        WORDS,
        *flags.shared("threshold"),
    ],
}


def main(argv: Sequence[str]) -> None:
    if (arguments := read_arguments(argv, SUMMARY, _GROUPS)) is None:
        return
    with command_line.one_message_on_failure():
        given = arguments.flags
        own = {flag.setting: given.pop(flag.setting) for flag in _OWN if flag.setting in given}
        if "input" not in own:
            raise UserError("zoo suggest needs --input: a folder of photos, or a video.")
        config = validate(SuggestConfig, nest({"output_dir": "suggested"} | own))
        name = given.pop("model", None)
        unused = [*given, *dict(arguments.sets), *["config"] * bool(arguments.config)]
        for key in () if name else [*unused, *own.keys() & {"label_format"}]:
            raise UserError(f"{flags.label(key)} needs --model. Add that, or leave it out.")
        command_line.import_tensorflow(verbose=False)
        from zoo.labelling.model import LabellingModel
        from zoo.labelling.suggest import suggest
        from zoo.runs.devices import on_one_device

        on_one_device(config.devices)
        suggest(config, LabellingModel.open(name, arguments) if name else None)
