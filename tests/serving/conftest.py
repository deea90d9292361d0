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
    """Lets SIGINT interrupt, even if the tests run as a background job, which ignores it."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)
