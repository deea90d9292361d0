"""Chooses devices, a distribution strategy and a precision. It probes no network."""

import contextlib
import functools
import json
import logging
import os
import shutil
import sys
from collections.abc import Iterator

import keras
import tensorflow as tf

from zoo.config.sections.runtime import DevicesConfig
from zoo.engine.cluster import Cluster
from zoo.errors import UserError, first_line

_log = logging.getLogger(__name__)

_CUDA_ADVICE = (
    "Check the driver and CUDA_VISIBLE_DEVICES. Usually CUDA's libraries are missing: pip install "
    "'tensorflow[and-cuda]'. --set logging.level=debug shows TensorFlow's reason."
)
_ADVICE_WITHOUT_CUDA = {
    "win32": "On Windows, TensorFlow can use a GPU only inside WSL2. Run `wsl --install`, and "
    "install zoo there with its `gpu` extra.",
    "darwin": "TensorFlow has no GPU support on macOS. A GPU needs a machine with Linux.",
}


class Devices:
    """The devices and the strategy of this process. TensorFlow fixes them at its first tensor."""

    def __init__(self, config: DevicesConfig) -> None:
        tpu = config.tpu or os.environ.get("TPU_NAME")
        self.kind = strategy_kind(config)
        gpus = [] if self.kind == "tpu" else _choose_gpus(config, self.kind)
        if config.cpu_replicas:
            _split_cpu(config.cpu_replicas)
        tf.config.optimizer.set_experimental_options(dict(config.grappler))

        local = [f"GPU:{index}" for index in range(len(gpus))]
        local = local or [f"CPU:{index}" for index in range(config.cpu_replicas or 1)]
        if self.kind == "auto":
            self.kind = "mirrored" if len(local) > 1 else "one_device"
        if self.kind == "tpu":
            self.strategy, local = _connect_to_tpu(tpu), [f"TPU {tpu}"]
        elif self.kind == "multi_worker":
            self.strategy = _join_cluster(config, has_gpus=bool(gpus))
        elif self.kind == "mirrored":
            self.strategy = _mirror(tuple(local))
        else:
            self.strategy = tf.distribute.get_strategy()

        self.cluster = Cluster(self.strategy)
        self.is_accelerated = bool(gpus) or self.kind == "tpu"
        capabilities = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        oldest = min(
            (each.get("compute_capability", (0, 0)) for each in capabilities), default=None
        )
        self.policy = precision_policy(config, self.kind == "tpu", oldest)
        workers = f" on each of {self.cluster.size} workers" * (self.cluster.size > 1)
        self.description = f"{', '.join(local)}{workers} ({self.kind}), {self.policy}"

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Enters the strategy's scope and the precision. Create and compile models inside."""
        before = keras.config.dtype_policy()
        keras.config.set_dtype_policy(self.policy)
        try:
            with self.strategy.scope():
                yield
        finally:
            keras.config.set_dtype_policy(before)


def for_inference(config: DevicesConfig, **overrides: str) -> Devices:
    """Sets up devices in float32 unless asked otherwise, so that results match an export's."""
    is_mixed = bool(config.mixed_precision or config.dtype)
    tf.config.experimental.enable_tensor_float_32_execution(False)
    return Devices(config.model_copy(update={"mixed_precision": is_mixed, **overrides}))


def on_one_device(config: DevicesConfig) -> Devices:
    """Does what `for_inference` does, for the commands that join no cluster and no TPU."""
    return for_inference(config, strategy="one_device")


def strategy_kind(config: DevicesConfig) -> str:
    """Returns the strategy that is asked for, or "auto" if the local devices decide."""
    if config.strategy != "auto":
        return config.strategy
    names_local_devices = config.num_gpus is not None or config.gpu_devices or config.cpu_replicas
    if config.tpu or (os.environ.get("TPU_NAME") and not names_local_devices):
        return "tpu"
    return "multi_worker" if os.environ.get("TF_CONFIG", "").strip() not in ("", "{}") else "auto"


def precision_policy(
    config: DevicesConfig, on_tpu: bool, gpu_capability: tuple[int, int] | None
) -> str:
    """Returns Keras' dtype policy. It is mixed by default on TPUs, and on GPUs from Volta."""
    capability = gpu_capability or (0, 0)
    is_mixed = config.mixed_precision
    if is_mixed is None:
        is_mixed = config.dtype is not None or on_tpu or capability >= (7, 0)
    if not is_mixed:
        return "float32"
    if on_tpu and config.dtype == "float16":
        raise UserError("A TPU has no float16. Set devices.dtype to bfloat16, or leave it out.")
    lacks_bfloat16 = gpu_capability is not None and capability < (8, 0)
    return f"mixed_{config.dtype or ('float16' if lacks_bfloat16 else 'bfloat16')}"


def _choose_gpus(config: DevicesConfig, kind: str) -> list[tf.config.PhysicalDevice]:
    present = tf.config.list_physical_devices("GPU")
    indices = config.gpu_devices or range(len(present))
    wanted = len(indices) if config.num_gpus is None else config.num_gpus
    if wanted > len(indices) or max(indices, default=-1) >= len(present):
        asked = (
            f"--gpu_devices={config.gpu_devices}" if config.gpu_devices else f"--num_gpus={wanted}"
        )
        raise UserError(
            f"{asked} asks for a GPU that is absent: TensorFlow sees {len(present)}. "
            f"{_gpu_advice()} Or leave the flag out."
        )
    if not (present or config.cpu_replicas or config.num_gpus == 0):
        _warn_of_unusable_gpu()
    if config.cpu_replicas or kind == "one_device":
        wanted = 0 if config.cpu_replicas else min(wanted, 1)
    chosen = [present[index] for index in indices[:wanted]]
    with _before_first_tensor():
        if chosen != tf.config.get_visible_devices("GPU"):
            tf.config.set_visible_devices(chosen, "GPU")
        for gpu in chosen:
            tf.config.experimental.set_memory_growth(gpu, config.memory_growth)
    return chosen


@functools.cache
def _warn_of_unusable_gpu() -> None:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if shutil.which("nvidia-smi") and not is_hidden:
        _log.warning(
            "This machine has an NVIDIA driver, but TensorFlow can use no GPU, so the CPU does the "
            "work. %s --num_gpus=0 chooses the CPU.",
            _gpu_advice(),
        )


def _gpu_advice() -> str:
    return _ADVICE_WITHOUT_CUDA.get(sys.platform, _CUDA_ADVICE)


def _split_cpu(count: int) -> None:
    cpu = tf.config.list_physical_devices("CPU")[0]
    if len(tf.config.get_logical_device_configuration(cpu) or [cpu]) < count:
        with _before_first_tensor():
            parts = [tf.config.LogicalDeviceConfiguration() for _ in range(count)]
            tf.config.set_logical_device_configuration(cpu, parts)


@contextlib.contextmanager
def _before_first_tensor() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise UserError(
            f"TensorFlow has set up its devices already ({error}). Start the run before making "
            "any tensor, or in a new process."
        ) from error


@functools.cache  # A second strategy in one process would reuse the first's collective keys.
def _mirror(devices: tuple[str, ...]) -> tf.distribute.Strategy:
    # CPU replicas share their memory, so a plain sum does the work of a ring of collectives.
    summing = tf.distribute.ReductionToOneDevice() if devices[0].startswith("CPU") else None
    return tf.distribute.MirroredStrategy(list(devices), summing)


def _connect_to_tpu(name: str | None) -> tf.distribute.Strategy:
    if not name:
        raise UserError(
            "--strategy=tpu needs a TPU. Pass --tpu (`local` on a TPU VM) or set TPU_NAME."
        )
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(name)
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        return tf.distribute.TPUStrategy(resolver)
    except (tf.errors.OpError, ValueError, RuntimeError, ImportError, OSError) as error:
        cause = first_line(error)
        raise UserError(
            f"Found no TPU named {name!r} ({cause}). Check --tpu. A TPU VM needs its own build of "
            "TensorFlow: pip uninstall -y tensorflow && pip install tensorflow-tpu"
        ) from error


def _join_cluster(config: DevicesConfig, has_gpus: bool) -> tf.distribute.Strategy:
    if (config.cpu_replicas or 1) > 1:
        raise UserError(
            "A worker has one CPU replica. Start more workers instead of --cpu_replicas."
        )
    try:
        layout = json.loads(os.environ["TF_CONFIG"])
        jobs, task = layout["cluster"], layout["task"]
        is_valid = set(jobs) <= {"chief", "worker"} and 0 <= task["index"] < len(jobs[task["type"]])
    except (KeyError, TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise UserError(
            "Several workers need TF_CONFIG to describe the cluster and this process, as in "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
            f". It is: {os.environ.get('TF_CONFIG', 'not set')}"
        )
    return _connect_to_workers(has_gpus)


@functools.cache
def _connect_to_workers(has_gpus: bool) -> tf.distribute.Strategy:
    kinds = tf.distribute.experimental.CommunicationImplementation
    options = tf.distribute.experimental.CommunicationOptions(
        implementation=kinds.NCCL if has_gpus else kinds.AUTO  # AUTO would never choose NCCL.
    )
    with _before_first_tensor():
        return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)
