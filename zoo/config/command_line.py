"""Turns a recipe into a command: flags in, and a quiet start and a clean end."""

import contextlib
import importlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Generic

from zoo import console, remote
from zoo.config import flags
from zoo.config.resolving import Config, resolve
from zoo.config.streams import without_secrets
from zoo.config.tasks.base import InferenceConfig
from zoo.errors import Interrupted, UserError

_log = logging.getLogger(__name__)

_READING_UNLABELLED = "train", "train_and_eval", "check_data"


class CommandLine(Generic[Config]):
    """The command line of the recipe whose settings are `schema`.

    >>> command_line = CommandLine(SegmentationConfig, resources.files("zoo_recipes") / "configs")
    >>> command_line.parse(["--epochs=5", "--set=augment.flip=false"]).train.epochs
    5

    Args:
        presets: A folder of `<recipe>_<preset>.yaml` files, with a `demo` and a `finetune`.
    """

    def __init__(self, schema: type[Config], presets: object) -> None:
        self._schema = schema
        self._config: Config | None = None
        self._presets = {
            path.stem.removeprefix(f"{schema.recipe}_"): path
            for path in sorted(Path(str(presets)).glob(f"{schema.recipe}_*.yaml"))
        }

    def parse(self, argv: Sequence[str]) -> Config:
        """Returns the config that flags such as `["--epochs=5"]` describe."""
        return self.resolve(flags.parse_arguments(argv))

    def resolve(self, arguments: flags.Arguments) -> Config:
        """Does what `parse` does, for flags that have been read already."""
        return resolve(self._schema, self._presets, arguments)

    def start(self) -> Config:
        """Reads this process's flags, exiting on a mistake, and then imports TensorFlow quietly."""
        if self._config is None:
            if asks_for_help(sys.argv[1:]):
                console.show(self._schema.__doc__, flags.help_text(list(self._presets)))
                sys.exit(0)
            console.show_log("info")
            with one_message_on_failure():
                self._config = self.parse(sys.argv[1:])
                check_paths(self._config)
                console.show_log(self._config.logging.level)
                import_tensorflow(verbose=self._config.logging.level == "debug")
        return self._config

    def run(self, main: Callable[[Config], object]) -> None:
        """Calls `main` with this process's config. A user's mistake ends in one message."""
        config = self.start()
        with one_message_on_failure():
            main(config)


def asks_for_help(argv: Sequence[str]) -> bool:
    return not {"-h", "-help", "--help", "--helpshort", "--helpfull"}.isdisjoint(argv)


def check_paths(config: InferenceConfig) -> None:
    """Refuses a command whose input or data is missing."""
    if config.mode == "predict" and config.input is None and config.predicts_from_input:
        raise UserError("Predicting needs --input: an image, a video, a folder or a camera.")
    reads_data = config.mode not in ("predict", "export", "benchmark")
    unlabelled = config.unlabelled if config.mode in _READING_UNLABELLED else []
    if reads_data and not (config.data.has_source or unlabelled):
        raise UserError("Scoring this model needs --data_dir, a folder of labelled images.")
    needed = {"--data_dir": config.data.dir if reads_data else None, "--input": config.input}
    for flag, path in (*needed.items(), *(("--unlabelled", each) for each in unlabelled)):
        if isinstance(path, Path) and not (remote.url_of(path) or path.exists()):
            raise UserError(f"{without_secrets(str(path))} does not exist. Check {flag}.")


def import_tensorflow(*, verbose: bool) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if verbose:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    with console.silenced():  # Some of its start-up notices come before it reads the log level.
        importlib.import_module("tensorflow").get_logger().setLevel("ERROR")


@contextlib.contextmanager
def one_message_on_failure() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        _log.debug("The error came from:", exc_info=True)
        _log.error("%s", error)
        _exit(1)
    except KeyboardInterrupt as stop:
        _exit(128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT))


def _exit(code: int) -> None:
    if os.environ.get("TF_CONFIG"):  # An orderly exit would wait for workers that may be gone.
        sys.stdout.flush()
        os._exit(code)
    sys.exit(code)
