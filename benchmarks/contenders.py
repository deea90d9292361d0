"""Times steps side by side. Each contender lives in a process of its own."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Mapping

from benchmarks import timing

Step = Callable[[], object]


def compare(
    module: str, races: Mapping[str, Mapping[str, Callable[..., Step]]], *needs: str
) -> None:
    """The command line of `module`. In each race, the first contender is the reference.

    Args:
        needs: Further flags, whose values each contender is given.
    """
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--models", nargs="*", default=list(races), choices=races)
    parser.add_argument("--without", nargs="*", default=[], help="contenders to leave out")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    for name in needs:
        parser.add_argument(f"--{name}", required=True)
    arguments = parser.parse_args()
    if arguments.serve:
        _serve(races[arguments.models[0]][arguments.serve](*map(vars(arguments).get, needs)))
        return

    for model in arguments.models:
        names = [name for name in races[model] if name not in arguments.without]
        contenders = {name: _Contender(module, model, name) for name in names}
        steps = {name: contender.step for name, contender in contenders.items()}
        print(model)
        timing.report(timing.alternate(steps, arguments.rounds), names[0])
        for name, contender in contenders.items():
            print(
                f"{name}: {contender.peak_gigabytes:.1f} GB at the peak, "
                f"{contender.first_step_seconds:.0f} s from launch to the end of the first step"
            )
            contender.process.communicate()


def _serve(step: Step) -> None:
    """Takes a step for each line of input, and answers with its peak memory in GB."""
    for _ in sys.stdin:
        step()
        print(timing.peak_megabytes() / 1000, flush=True)


class _Contender:
    def __init__(self, module: str, model: str, name: str) -> None:
        command = [
            sys.executable,
            "-m",
            module,
            *sys.argv[1:],
            f"--models={model}",
            f"--serve={name}",
        ]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        began = time.perf_counter()
        self.step()
        self.first_step_seconds = time.perf_counter() - began
        self.step()

    def step(self) -> None:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(b"\n")
        self.peak_gigabytes = float(self.process.stdout.readline())
