"""The flags of every recipe, and the setting that each one stands for."""

import ast
import dataclasses
import json
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from absl import flags

from zoo.config import yaml_files
from zoo.config.dotted import Settings, flatten, merge_all, nest
from zoo.config.sections.teacher import listed_paths
from zoo.config.streams import without_secrets
from zoo.errors import UserError, suggestion


def _literal_dict(text: str) -> dict[str, Any]:
    for parse in ast.literal_eval, json.loads:
        try:
            if isinstance(value := parse(text.strip()), dict):
                return json.loads(json.dumps(value))  # As it will read back from config.yaml.
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise UserError(
        f"--model_kwargs must be a Python or JSON dict of plain values, such as "
        f"\"{{'dropout': 0.5}}\". Got: {text}"
    )


def _commas(text: str) -> list[str]:
    return text.split(",")


@dataclasses.dataclass(frozen=True)
class Flag:
    name: str
    setting: str
    help: str
    parse: Callable[[Any], Any] = str
    is_repeatable: bool = False


_GROUPS = {
    "What": [
        Flag("model_name", "model.name", "The model. `zoo models` lists them."),
        Flag("model_kwargs", "model.kwargs", "Its arguments, as a literal dict.", _literal_dict),
        Flag("backbone", "model.backbone", "The backbone."),
        Flag(
            "backbone_weights",
            "model.backbone_weights",
            "imagenet, a pretrained model, none or a file.",
        ),
        Flag("pretrained", "initial.pretrained", "A published checkpoint to start from."),
        Flag("initial_checkpoint", "initial.checkpoint", "A run or a file to start from."),
        Flag("trust_code", "trust_code", "Lets a run or a config file import its own code.", bool),
    ],
    "Data": [
        Flag("data_dir", "data.dir", "A folder of labelled images."),
        Flag(
            "dataset", "data.dataset", "A download, such as voc2012. The manual lists each task's."
        ),
        Flag(
            "images", "data.images", "For any layout, within --data_dir: 'img/{split}/{name}.jpg'."
        ),
        Flag("labels", "data.labels", "The label files that go with those: 'gt/{name}_mask.png'."),
        Flag("class_names", "data.class_names", "a,b,c in the order of ids, or a text file."),
        Flag("image_size", "data.image_size", "The size to train at: N or HEIGHTxWIDTH."),
    ],
    "Teacher": [
        Flag(
            "teacher",
            "teacher.model",
            "A run, a file or a pretrained model to learn from. auto first trains one.",
        ),
        Flag(
            "unlabelled",
            "teacher.unlabelled",
            "A folder or a video for the teacher to label. Repeatable.",
            listed_paths,
            is_repeatable=True,
        ),
    ],
    "Mode": [
        Flag(
            "mode",
            "mode",
            "train_and_eval (the default), train, eval, continuous_eval, predict, export, "
            "benchmark or check_data.",
        ),
        Flag(
            "checkpoint",
            "checkpoint",
            "What to resume from, score, predict with or export: a step number or a file; "
            "outside training, also best or last.",
        ),
    ],
    "Schedule": [
        Flag("epochs", "train.epochs", "The total, counting those already done."),
        Flag("steps_per_epoch", "train.steps_per_epoch", "By default one pass over the data."),
        Flag("minutes", "train.minutes", "Chooses the steps and the size to take about so long."),
        Flag("batch_size", "train.batch_size", "Over all devices together."),
        Flag("learning_rate", "optimizer.learning_rate", "The peak rate."),
        Flag("seed", "seed", "Of weights, shuffling, augmentation and dropout."),
    ],
    "Devices": [
        Flag("strategy", "devices.strategy", "auto, one_device, mirrored, multi_worker or tpu."),
        Flag("num_gpus", "devices.num_gpus", "How many GPUs to use; 0 for the CPU."),
        Flag("gpu_devices", "devices.gpu_devices", "Which GPUs to use, as 0,2.", _commas),
        Flag("tpu", "devices.tpu", "A TPU's name or address; `local` on a TPU VM."),
        Flag("cpu_replicas", "devices.cpu_replicas", "Splits the CPU into logical devices."),
        Flag(
            "mixed_precision", "devices.mixed_precision", "By default what suits the device.", bool
        ),
        Flag("jit_compile", "devices.jit_compile", "XLA for training. On for one GPU.", bool),
    ],
    "Output": [
        Flag("model_dir", "output.model_dir", "By default runs/<recipe>-<model>-<data>."),
        Flag(
            "weights_path",
            "output.weights_path",
            "Also saves weights when the score improves: weights_{epoch:02d}.h5.",
        ),
        Flag("tensorboard_path", "output.tensorboard_path", "By default in --model_dir."),
        Flag(
            "input",
            "input",
            "An image, a video or a folder to predict, or to calibrate an export on. For predict, "
            "also a camera's number or an rtsp:// address.",
        ),
        Flag(
            "line",
            "prediction.line",
            "For predict: counts the tracked boxes that cross x1,y1,x2,y2, in pixels.",
            _commas,
        ),
        Flag(
            "output_dir",
            "output_dir",
            "For eval, predict, export and benchmark. By default in the run, or else in runs/.",
        ),
        Flag(
            "threshold",
            "threshold",
            "For predict, eval and export: the score an object must pass. By default the model's.",
        ),
        Flag(
            "label_format",
            "label_format",
            "For predict: also writes a data set, as coco, yolo, labelme, voc or dota.",
        ),
        Flag("export_format", "export_format", "saved_model (the default), onnx or litert."),
    ],
}
_FLAGS = [flag for group in _GROUPS.values() for flag in group]
_SETTINGS_HELP = {
    "--config": "auto, realtime, another preset's name or a YAML file. --config_file is the same.",
    "--set": "Any setting, as section.key=value. Repeatable.",
}


@dataclasses.dataclass(frozen=True)
class Arguments:
    """What the user has given to one command, on the command line or in Python.

    Attributes:
        config: The value of `--config`.
        flags: The other flags' values, by the dotted setting that each stands for.
        sets: Each `--set`, in order.
        trust_code: Whether a config file may import the modules that it names.
    """

    config: str | None
    flags: Settings
    sets: list[tuple[str, Any]]
    trust_code: bool = False

    @property
    def layers(self) -> list[Settings]:
        """The flags and then each `--set`, as nested settings."""
        return [nest(self.flags), *(nest({key: value}) for key, value in self.sets)]

    @property
    def given(self) -> Settings:
        """The value that each dotted setting ends up with."""
        return flatten(merge_all(self.layers))


def of_keywords(keywords: Mapping[str, Any], settings: Mapping[str, Any] | None) -> Arguments:
    """Reads Python's arguments: each keyword is a flag's name, and `settings` are `--set`."""
    if not isinstance(settings, Mapping | None):
        raise UserError('settings must be a dict, such as {"train.epochs": 5}.')
    if not isinstance(keywords.get("trust_code", False), bool):
        raise UserError(f"trust_code must be True or False, not {keywords['trust_code']!r}.")
    known = {flag.name: flag for flag in _FLAGS}
    for name in keywords.keys() - known.keys():
        raise UserError(f"Unknown keyword {name}. {suggestion(name, known)}")
    values = {
        known[name].setting: known[name].parse(value) if isinstance(value, str) else value
        for name, value in keywords.items()
        if value is not None
    }
    values = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in values.items()}
    return Arguments(None, values, list((settings or {}).items()), values.pop("trust_code", False))


def parse_arguments(
    argv: Sequence[str], known: Sequence[Flag] = _FLAGS, positional: list[str] | None = None
) -> Arguments:
    """Parses a command line. Words that are not flags go into `positional`, or are refused."""
    values = flags.FlagValues()  # Our own, so that importing zoo defines no global flag.
    for flag in known:
        define = flags.DEFINE_bool if flag.parse is bool else flags.DEFINE_string
        define = flags.DEFINE_multi_string if flag.is_repeatable else define
        define(flag.name, None, flag.help, flag_values=values, module_name=__name__)
    flags.DEFINE_string("config", None, "See --help.", flag_values=values, module_name=__name__)
    flags.DEFINE_alias("config_file", "config", flag_values=values, module_name=__name__)
    flags.DEFINE_multi_string("set", [], "See --help.", flag_values=values, module_name=__name__)
    try:
        _, *leftovers = values(["zoo", *argv])
    except flags.UnrecognizedFlagError as error:
        advice = suggestion(f"--{error.flagname}", [f"--{name}" for name in values])
        advice = advice.partition("Choose from")[0]
        raise UserError(f"Unknown flag --{error.flagname}. {advice}--help lists them.") from error
    except flags.Error as error:
        raise UserError(f"{error}. See --help.") from error
    if positional is not None:
        positional += leftovers
    elif leftovers:
        raise UserError(
            f"Unexpected argument {without_secrets(leftovers[0])!r}. Flags look like --name=value."
        )

    given = [flag for flag in known if values[flag.name].present]
    settings = {flag.setting: flag.parse(values[flag.name].value) for flag in given}
    sets = [_assignment(each) for each in values["set"].value]
    return Arguments(values["config"].value, settings, sets, settings.pop("trust_code", False))


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        shown = without_secrets(text)
        raise UserError(f"--set takes section.key=value, such as train.epochs=5. Got: {shown}")
    return key.strip(), yaml_files.parse(value, f"The value of --set {key}")


def label(setting: str) -> str:
    """Names a setting for a message, with its flag if it has one."""
    for flag in _FLAGS:
        if flag.setting == setting:
            return f"--{flag.name}" if flag.name == setting else f"{setting} (--{flag.name})"
    return setting


def shared(*names: str) -> list[Flag]:
    """Returns the recipes' flags of these names, for another command to take."""
    return [flag for flag in _FLAGS if flag.name in names]


def help_text(presets: Sequence[str]) -> str:
    order = f"Later wins: preset, --config, flags, --set. Presets: {', '.join(presets)}."
    return f"{describe(_GROUPS)}\n\n{order}"


def describe(groups: Mapping[str, Sequence[Flag]], *, settings: bool = True) -> str:
    described = {
        title: {f"--{'[no]' * (flag.parse is bool)}{flag.name}": flag.help for flag in group}
        for title, group in groups.items()
    }
    lines = []
    for title, entries in (described | ({"Settings": _SETTINGS_HELP} if settings else {})).items():
        lines.append(f"\n{title}")
        for name, text in entries.items():
            indent = f"  {name:<23}"
            lines += textwrap.wrap(text, 100, initial_indent=indent, subsequent_indent=" " * 25)
    return "\n".join(lines)
