"""Stores a training step as StableHLO, and runs it through JAX. It needs no TensorFlow."""

import dataclasses
import json
import os
import re
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU.

import jax
import jax.extend
import numpy as np

_MOST_STORED = 4096
_ALIAS = re.compile(r"parameter_number = (\d+) : i64}, output_index = array<i64: (\d+)>")


@dataclasses.dataclass(frozen=True)
class Module:
    """The `text` of a step on `batch` images, and its `arguments`: the batch, then the state."""

    text: str
    arguments: list[np.ndarray]
    batch: int
    dtype: str

    def write(self, path: Path) -> None:
        """Of a large float array it keeps the mean and the deviation, so that the files travel."""
        spreads = {
            number: [float(each.mean()), float(each.std()), each.shape]
            for number, each in enumerate(self.arguments)
            if each.dtype == np.float32 and each.size > _MOST_STORED
        }
        whole: Any = {str(n): each for n, each in enumerate(self.arguments) if n not in spreads}
        facts = json.dumps({"batch": self.batch, "dtype": self.dtype, "spreads": spreads})
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".mlir").write_text(self.text)
        np.savez_compressed(path.with_suffix(".npz"), facts=facts, **whole)

    @classmethod
    def read(cls, path: Path) -> "Module":
        arrays = dict(np.load(path.with_suffix(".npz")))
        facts, random = json.loads(str(arrays.pop("facts"))), np.random.default_rng(0)
        arrays |= {n: random.normal(*each).astype("f4") for n, each in facts["spreads"].items()}
        arguments = [arrays[number] for number in sorted(arrays, key=int)]
        return cls(path.with_suffix(".mlir").read_text(), arguments, facts["batch"], facts["dtype"])


class Executable:
    """A module, compiled for JAX's first device."""

    def __init__(self, module: Module) -> None:
        jax.config.update("jax_enable_x64", True)
        backend: Any = jax.extend.backend.get_backend()
        self.module, self.platform = module, backend.platform.upper()
        self._compiled = backend.compile_and_load(module.text, jax.devices()[:1])
        self._arguments = jax.device_put(module.arguments)
        self._aliases = [tuple(map(int, pair)) for pair in _ALIAS.findall(module.text)]

    @classmethod
    def read(cls, path: Path) -> "Executable":
        return cls(Module.read(path))

    def counts(self) -> str:
        """Describes the step's cost. On a GPU, XLA's own counts would leave out all convs."""
        peak = f"{peak_bytes(self._compiled) / 1e9:.1f} GB at the peak"
        if has_gpu():
            return peak
        costs = self._compiled.cost_analysis()
        moved = costs["bytes accessed"] / 1e9
        return f"{costs['flops'] / 1e9:,.0f} GFLOP, {moved:.1f} GB moved, {peak}"

    def step(self) -> np.ndarray:
        """Takes a step, and returns each loss's total and count, `[losses, 2]`."""
        outputs = jax.block_until_ready(self._compiled.execute(self._arguments))
        for argument, output in self._aliases:  # The step has written over the old state.
            self._arguments[argument] = outputs[output]
        return np.asarray(outputs[0])


def peak_bytes(compiled: Any) -> int:
    memory = compiled.get_compiled_memory_stats()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes
    return held - memory.alias_size_in_bytes + memory.temp_size_in_bytes


def has_gpu() -> bool:
    return jax.default_backend() == "gpu"
