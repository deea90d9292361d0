"""The parts of the slow tests. `make test-slow-<part>` runs one, and each test is in exactly one.

A test names its part with `pytest.mark.slow(part=...)`, or else gets the part of its path.
"""

from tests.support.processes import ROOT

BY_PATH = {
    "contracts/": "contracts",
    "compatibility/": "releases",
    "recipes/": "recipes",
    "serving/": "serving",
    "training/": "training",
    "data/": "training",
    "labelling/": "training",
    "test_docs": "manual",
    "test_install": "install",
    "test_newest_python": "install",
    "": "models",
}
TASKS = (
    "classification",
    "segmentation",
    "detection",
    "panoptic",
    "video",
    "gan",
    "oriented",
    "keypoints",
)
PARTS = {*BY_PATH.values(), *(f"learn-{task}" for task in TASKS)}


def part_of(path, part=None):
    name = path.resolve().relative_to(ROOT.resolve() / "tests").as_posix()
    part = part or next(each for start, each in BY_PATH.items() if name.startswith(start))
    if part not in PARTS:
        raise ValueError(f"{name} names the part {part!r}. The parts are {sorted(PARTS)}.")
    return part
