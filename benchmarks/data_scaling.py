"""The CPU time and memory of opening and checking a data set, at two sizes ten times apart."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from benchmarks.timing import peak_megabytes
from zoo.config.command_line import import_tensorflow
from zoo.config.sections.data import DetectionData, SegmentationData
from zoo.config.tasks.classification import ClassificationData

_LAYOUTS = {
    "masks": SegmentationData,
    "labels": DetectionData,
    "a class folder for every two": ClassificationData,
    "a CSV file, and the same names in many folders": ClassificationData,
}
_MEMORY_CAP = 8 * 2**30  # Of address space, much of which TensorFlow only reserves.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        _measure(*arguments.measure)
        return
    for count in arguments.images, 10 * arguments.images:
        for kind in _LAYOUTS:
            with tempfile.TemporaryDirectory() as folder:
                _write(Path(folder, "data"), kind, count)
                print(f"{count} images with {kind}: ", end="", flush=True)
                command = [sys.executable, "-m", "benchmarks.data_scaling", "--measure", kind]
                environment = os.environ | {"ZOO_CACHE_DIR": folder}
                subprocess.run([*command, f"{folder}/data"], env=environment, check=True)


def _write(root: Path, kind: str, count: int) -> None:
    """Writes different images of 320x240, with a mask, eight YOLO boxes or a class for each."""
    random, rows = np.random.default_rng(0), ["file,label"]
    for number in range(count):
        pixels = random.integers(0, 256, (15, 20, 3), np.uint8).repeat(16, 0).repeat(16, 1)
        has_class = _LAYOUTS[kind] is ClassificationData
        path = root / (f"n{number // 2}/{number % 2}.jpg" if has_class else f"images/{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
        rows.append(f"{path.relative_to(root)},{number % 7}")
        if not has_class:
            (root / kind).mkdir(exist_ok=True)
        if kind == "masks":
            Image.fromarray(pixels[..., 0] % 5).save(root / kind / f"{number}.png")
        elif kind == "labels":
            boxes = (f"0 0.{n} 0.5 0.2 0.3\n" for n in range(1, 9))
            (root / kind / f"{number}.txt").write_text("".join(boxes))
    if "CSV" in kind:
        (root / "labels.csv").write_text("\n".join(rows))


def _measure(kind: str, folder: str) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_CAP, _MEMORY_CAP))
    import_tensorflow(verbose=False)
    from zoo import data
    from zoo.data.check import cached_check

    before, seconds = psutil.Process().memory_info().rss / 1e6, []
    for _ in range(2):
        began = time.process_time()
        cached_check(data.open_dataset(_LAYOUTS[kind](dir=folder)), settings=kind)
        seconds.append(time.process_time() - began)
    print(
        "{:.1f} CPU s, then {:.1f} cached;".format(*seconds), f"{peak_megabytes() - before:.0f} MB"
    )


if __name__ == "__main__":
    main()
