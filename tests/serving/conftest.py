import signal

import pytest

import zoo
from tests.support.painted import PatchFinder
from zoo import models


@pytest.fixture(scope="session")
def finder_file(tmp_path_factory):
    model = PatchFinder()
    model.thresholds = models.Thresholds(0.5, [None, None, 0.1])
    model.save(path := tmp_path_factory.mktemp("finder") / "finder.keras")
    return path


@pytest.fixture(scope="session")
def finder(finder_file):
    return zoo.load(finder_file)


@pytest.fixture
def ctrl_c():
    """Lets SIGINT and SIGHUP through, which a background job or `nohup` would ignore."""
    usual = {signal.SIGINT: signal.default_int_handler, signal.SIGHUP: signal.SIG_DFL}
    earlier = {number: signal.signal(number, handler) for number, handler in usual.items()}
    yield
    for number, handler in earlier.items():
        signal.signal(number, handler)
