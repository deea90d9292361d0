"""The sections that a trained model's commands read too: devices, logs, scoring and export."""

from typing import Literal, Self

from pydantic import model_validator

from zoo.config.sections.types import (
    ClassMap,
    Count,
    Fraction,
    Positive,
    PositiveCount,
    Section,
    SmallSize,
)

GrapplerOption = Literal[
    "arithmetic_optimization", "auto_mixed_precision", "constant_folding", "debug_stripper",
    "dependency_optimization", "disable_meta_optimizer", "disable_model_pruning",
    "function_optimization", "implementation_selector", "layout_optimizer", "loop_optimization",
    "pin_to_host_optimization", "remapping", "scoped_allocator_optimization", "shape_optimization",
]  # fmt: skip


class ExportConfig(Section):
    precision: Literal["float32", "float16", "int8"] = "float32"
    input_size: SmallSize | None = None
    for_cpu: bool = False
    max_score_drop: Fraction = 0.02


class BenchmarkConfig(Section):
    threads: PositiveCount = 1


class EvaluationConfig(Section):
    every_epochs: PositiveCount = 1
    max_images: PositiveCount | None = None
    timeout_seconds: Positive = 3600
    class_map: ClassMap | None = None


class DevicesConfig(Section):
    strategy: Literal["auto", "one_device", "mirrored", "multi_worker", "tpu"] = "auto"
    num_gpus: Count | None = None
    gpu_devices: list[Count] | None = None
    memory_growth: bool = True
    tpu: str | None = None
    cpu_replicas: PositiveCount | None = None
    mixed_precision: bool | None = None
    dtype: Literal["float16", "bfloat16"] | None = None
    jit_compile: bool | None = None
    grappler: dict[GrapplerOption, bool] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        wants_gpus = self.num_gpus or self.gpu_devices
        if self.dtype and self.mixed_precision is False:
            raise ValueError("dtype is that of mixed precision, which is turned off")
        if sum(map(bool, [wants_gpus, self.cpu_replicas, self.tpu])) > 1:
            raise ValueError("ask for GPUs, --cpu_replicas or --tpu, but only one of them")
        if self.strategy == "tpu" and (wants_gpus or self.cpu_replicas):
            raise ValueError("--strategy=tpu uses no GPUs and no --cpu_replicas")
        if self.tpu and self.strategy not in ("auto", "tpu"):
            raise ValueError(f"--tpu does not go with --strategy={self.strategy}")
        asked = self.num_gpus or len(self.gpu_devices or []) or self.cpu_replicas or 1
        if self.strategy == "one_device" and asked > 1:
            raise ValueError(f"--strategy=one_device cannot use {asked} devices")
        return self


class LoggingConfig(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    summary_steps: PositiveCount = 10
    profile_steps: tuple[PositiveCount, PositiveCount] | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.profile_steps and self.profile_steps[0] > self.profile_steps[1]:
            raise ValueError("profile_steps is [first, last]")
        return self
