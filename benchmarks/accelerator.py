"""The training steps of one GPU as StableHLO: XLA's counts, and on a GPU the times.

python -m benchmarks.accelerator --steps=steps          # Writes them. It needs TensorFlow.
python -m benchmarks.accelerator --steps=steps --reuse  # It needs JAX and PyTorch alone.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import h100, timing
from benchmarks.jax_steps import Executable, has_gpu
from benchmarks.workloads import WORKLOADS, Workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", default=list(WORKLOADS), choices=WORKLOADS)
    parser.add_argument("--steps", type=Path, help="the folder for the modules")
    parser.add_argument("--reuse", action="store_true", help="takes the modules in --steps")
    parser.add_argument("--check", action="store_true", help="compares losses, on small batches")
    parser.add_argument("--h100", action="store_true", help="also compiles for one, without it")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float32"])
    parser.add_argument("--rounds", type=int, default=21)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in flags.models:
            workload, path = WORKLOADS[name], (flags.steps or Path(scratch)) / name
            print(f"\n{name}")
            if flags.check:
                _check(workload)
                continue
            if not flags.reuse:
                _write(workload, flags.batch, flags.dtype, path)
            executable = Executable.read(path)
            print(f"Compiled for the {executable.platform}: {executable.counts()}")
            if flags.h100:
                print(f"Compiled for an H100: {h100.counts(executable.module)}")
            if has_gpu():
                _race(workload, executable, flags.rounds)
            else:
                print("Times: not run, as JAX finds no GPU.")


def _write(workload: Workload, batch: int, dtype: str, path: Path) -> None:
    from benchmarks import stablehlo

    print(
        f"Op by op, without XLA: {stablehlo.uncompiled_bytes(workload, batch, dtype) / 1e9:.1f} GB"
    )
    stablehlo.lowered(workload, batch, dtype)[0].write(path)


def _check(workload: Workload) -> None:
    from benchmarks import stablehlo

    module, in_tensorflow = stablehlo.lowered(workload._replace(size=(96, 128)), 2, "float32")
    steps = Executable(module).step, in_tensorflow
    ours, theirs = (np.array([step()[:, 0], step()[:, 0]]) for step in steps)
    print(f"The losses' totals of two steps are\n{ours} in JAX, and\n{theirs} in TensorFlow.")
    if abs(ours - theirs).max() > 1e-3 * abs(theirs).max():
        raise SystemExit("They differ.")


def _race(workload: Workload, executable: Executable, rounds: int) -> None:
    batch, dtype = executable.module.batch, executable.module.dtype
    steps = {"zoo": executable.step} | {
        name: workload.peer(workload.batch(batch), device="cuda", dtype=dtype, compiled=compiled)
        for name, compiled in (("eager", False), ("compiled", True))
    }
    timing.alternate(steps, 5)  # They compile, and tune their kernels.
    timing.report(timing.alternate(steps, rounds), "zoo")
    if not np.isfinite(executable.step()).all():
        raise SystemExit("Our losses are not finite, so the times say nothing.")


if __name__ == "__main__":
    main()
