"""From launch to an answer: `--help`, a mistyped flag, and the demo's first step with no cache."""

import functools
import os
import subprocess
import sys
import tempfile

from benchmarks import timing

_CASES = {
    "--help": (["--help"], "--model_name"),
    "mistyped flag": (["--epoch=3"], "Unknown flag"),
    "first step": (["--epochs=1", "--steps_per_epoch=1"], "Epoch 1/1"),
}


def wait_for(flags: list[str], sign: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "recipes/segmentation_voc.py", f"--model_dir={folder}/run"]
        with subprocess.Popen(
            [*command, "--mode=train", *flags],
            env=os.environ | {"ZOO_CACHE_DIR": folder, "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            assert process.stdout and any(sign in line for line in process.stdout)
            process.kill()


if __name__ == "__main__":
    cases = {name: functools.partial(wait_for, *case) for name, case in _CASES.items()}
    timing.report(timing.alternate(cases, 3), "--help")
