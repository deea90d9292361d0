"""Trains `--config=auto` on 40 aquarium photos that `zoo suggest` picks, and on 40 random ones.

Give it the folder that the tests call `ZOO_TEST_DATA`, and a folder for the runs. `zoo suggest` is
not random, so each seed first draws the nine tenths of the training photos that both pick from.
"""

import argparse
import shutil
import statistics
from pathlib import Path

from benchmarks import few_label_data
from benchmarks.teaching import best_score, zoo

_COUNT = 40


def measure(source: Path, root: Path, seed: int) -> dict[str, float]:
    """Returns the AP of each way of picking."""
    photos = sorted((source / "train" / "images").iterdir())
    pool = list(few_label_data.at_random(len(photos) * 9 // 10, seed)(photos))
    (root / "pool").mkdir(parents=True, exist_ok=True)
    for path in pool:
        shutil.copyfile(path, root / "pool" / path.name)
    zoo(
        "suggest", f"--input={root / 'pool'}", f"--count={_COUNT}", f"--output_dir={root / 'picks'}"
    )
    names = {Path(line).name for line in (root / "picks/suggested.txt").read_text().splitlines()}
    picks = {"suggested": [path for path in pool if path.name in names], "random": pool[:_COUNT]}
    for name, picked in picks.items():
        if not (data := root / name / "data").exists():
            few_label_data.yolo(source, data.parent, lambda _, picked=picked: picked)  # type: ignore[misc]
        flags = f"--data_dir={data}", f"--model_dir={root / name / 'run'}", f"--seed={seed}"
        zoo("detection", "--config=auto", *flags)
    return {name: best_score(root / name / "run") for name in picks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    arguments = parser.parse_args()
    rows = [measure(arguments.data / "aquarium", arguments.runs / str(n), n) for n in range(3)]
    for name in rows[0]:
        each = ", ".join(f"{row[name]:.1f}" for row in rows)
        print(f"{name}: {statistics.mean(row[name] for row in rows):.1f} AP ({each})")


if __name__ == "__main__":
    main()
