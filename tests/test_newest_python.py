"""A plain install on the newest Python at hand, with newer libraries than `constraints.txt`."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.installs import copy_tracked_files

NEWEST, OLDEST = 14, 12  # TensorFlow 2.22 has no build for 3.15.
TESTS = (
    *("tests/serving/test_video.py", "tests/serving/test_nothing_lost.py"),
    *("tests/data/test_deep_images.py", "tests/data/test_more_formats.py"),
    *("tests/training/test_finished_run.py", "tests/labelling/test_words.py"),
)


@pytest.mark.slow
def test_unconstrained_dependencies(tmp_path):
    on_path = (shutil.which(f"python3.{minor}") for minor in range(NEWEST, OLDEST - 1, -1))
    working = (
        p for p in on_path if p and not subprocess.run([p, "-V"], capture_output=True).returncode
    )
    if not (python := os.environ.get("ZOO_TEST_PYTHON") or next(working, None)):
        pytest.skip(f"No Python 3.{OLDEST} or later; set ZOO_TEST_PYTHON")
    source = copy_tracked_files(tmp_path / "source")
    own = tmp_path / "environment" / "bin" / "python"
    environment = {key: each for key, each in os.environ.items() if key != "PYTHONPATH"}

    def run(*command):
        done = subprocess.run(command, cwd=source, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-9000:] + done.stderr[-3000:]
        return done.stdout

    run(python, "-m", "venv", own.parents[1])
    run(own, "-m", "pip", "install", "--quiet", ".[onnx,text]", "pytest")
    shutil.rmtree(source / "zoo")  # Or the tests would import it, and not the install.
    for package in "zoo", "zoo_recipes":
        found = run(own, "-c", f"import {package}; print({package}.__file__)")
        assert Path(found.strip()).is_relative_to(own.parents[1])
    run(own, "-m", "pytest", "-q", "-m", "not slow and not peers", *TESTS)
