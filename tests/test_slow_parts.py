import re
import subprocess

import pytest

from tests.support import parts
from tests.support.processes import ROOT


def test_make_test_slow_runs_each_part_once():
    commands = subprocess.check_output(["make", "--dry-run", "test-slow"], cwd=ROOT, text=True)
    assert sorted(re.findall(r"slow\(part='(.*)'\)", commands)) == sorted(parts.PARTS)


def test_a_part_that_make_does_not_run_is_refused():
    with pytest.raises(ValueError, match="learn-detection"):
        parts.part_of(ROOT / "tests" / "test_new.py", "learn-boxes")
