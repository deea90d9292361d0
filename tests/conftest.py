import gc
import logging
import os
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("NO_GCE_CHECK", "true")
# The tests run a compiled step a few times, so optimising its machine code does not pay.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
for name in "TF_CONFIG", "TPU_NAME":
    os.environ.pop(name, None)

gc.disable()

import keras  # noqa: E402
import pytest  # noqa: E402
import tensorflow as tf  # noqa: E402

from tests.support import parts  # noqa: E402
from tests.support.tensors import direct_eager_ops, unoptimised_graphs  # noqa: E402
from zoo.data.demo.voc_folder import write_scenes  # noqa: E402
from zoo.ops import accelerators  # noqa: E402

tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 4
)

# Imports and traces make millions of lasting objects, which each collection would visit again.
gc.freeze()
gc.set_threshold(20_000)
gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Gives each slow test its part, and says which tests must share a worker."""
    for item in items:
        if slow := item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.slow(part=parts.part_of(item.path, **slow.kwargs)))
    if config.pluginmanager.hasplugin("xdist"):
        # Whole files go first, and the many small groups then even out the workers' loads.
        items.sort(key=lambda item: item.get_closest_marker("xdist_group") is not None)
        for item in items:
            if not item.get_closest_marker("xdist_group"):
                item.add_marker(
                    pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}")
                )


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["ZOO_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _own_logging():
    """A command sets up the log for its whole process, which here goes on to other tests."""
    logger = logging.getLogger("zoo")
    handlers, level, propagates = list(logger.handlers), logger.level, logger.propagate
    yield
    logger.handlers, logger.propagate = handlers, propagates
    logger.setLevel(level)


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def _little_overhead(request):
    """Speeds up the quick tests of models. All other tests keep TensorFlow's default settings."""
    is_quick = not request.node.get_closest_marker("slow")
    if is_quick and request.path.parent.name in ("contracts", "engine", "models"):
        with unoptimised_graphs(), direct_eager_ops():
            yield
    else:
        yield


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Takes a GPU's paths through our code. A second logical CPU stands in for the device."""
    device = tf.config.LogicalDevice("/device:CPU:1", "GPU")
    monkeypatch.setattr(accelerators, "first", lambda: device)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A small VOC folder that tests share, and must not change."""
    root = tmp_path_factory.mktemp("data") / "scenes"
    write_scenes(root, train=16, val=7, size=(40, 56))
    return root


@pytest.fixture
def own_scenes(tmp_path):
    root = tmp_path / "scenes"
    write_scenes(root, train=4, val=2, size=(40, 56))
    return root


@pytest.fixture(scope="session")
def real_data():
    """Finds a real data set by its folder's name, or skips the test."""
    data = Path(os.environ.get("ZOO_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

    def find(name):
        if not (data / name).is_dir():
            pytest.skip(f"No {name} in {data}; set ZOO_TEST_DATA")
        return data / name

    return find


@pytest.fixture(scope="session")
def voc2007(real_data):
    return real_data("voc2007")
