"""`zoo predict`, `eval`, `export` and `benchmark`: a recipe's modes, for a model of any task."""

import dataclasses
from collections.abc import Sequence

from zoo import console
from zoo.config import command_line, flags
from zoo.errors import UserError

from .arguments import read_arguments

SUMMARIES = {
    "predict": "Write a model's predictions for an image, a video, a folder or a camera.",
    "eval": "Score a model on labelled images.",
    "export": "Write a model as a SavedModel, or for ONNX or LiteRT.",
    "benchmark": "Time and score a model in each format and precision, on this machine.",
}
MODEL_FLAGS = [
    flags.Flag("model", "model", "A pretrained name (see `zoo models`), a run or a .keras file."),
    *flags.shared("trust_code", "checkpoint", "image_size"),
]
WORDS = flags.Flag("class_names", "data.class_names", "For siglip2_base: the classes, as a,b,c.")
_ONE_DEVICE = "num_gpus", "gpu_devices", "mixed_precision"
_FLAGS = {
    "predict": [WORDS, *flags.shared("input", "line", "threshold", "label_format", *_ONE_DEVICE)],
    "eval": flags.shared(
        *("data_dir", "images", "labels", "dataset", "class_names", "threshold"),
        "strategy",
        "tpu",
        "cpu_replicas",
        *_ONE_DEVICE,
    ),
    "export": [WORDS, *flags.shared("export_format", "input", "data_dir", "threshold")],
    "benchmark": [WORDS, *flags.shared("input", "data_dir")],
}


def main(mode: str, argv: Sequence[str]) -> None:
    groups = {"Model": MODEL_FLAGS, mode.capitalize(): [*_FLAGS[mode], *flags.shared("output_dir")]}
    if (arguments := read_arguments(argv, SUMMARIES[mode], groups)) is None:
        return
    with command_line.one_message_on_failure():
        model = take_model(arguments, mode)
        _run(model, dataclasses.replace(arguments, flags={"mode": mode} | arguments.flags))


def take_model(arguments: flags.Arguments, command: str) -> str:
    """Takes `--model` out of the flags, as it is no setting."""
    if not (model := arguments.flags.pop("model", None)):
        raise UserError(
            f"zoo {command} needs --model: a run, a .keras file or a name that `zoo models` lists."
        )
    return model


def _run(model: str, arguments: flags.Arguments) -> None:
    command_line.import_tensorflow(verbose=("logging.level", "debug") in arguments.sets)
    from zoo.runs.commands import run_command
    from zoo.runs.locating import locate

    task, config = locate(model, arguments)
    task.check_mode(config.mode)
    command_line.check_paths(config)
    console.show_log(config.logging.level)
    run_command(task, config, task.evaluator)
