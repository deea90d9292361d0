"""The time and memory that opening and checking a data set take, at two sizes ten times apart."""

import argparse
import os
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

_LAYOUTS = {"masks": SegmentationData, "labels": DetectionData}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        _measure(*arguments.measure)
        return
    for count in arguments.images, 10 * arguments.images:
        with tempfile.TemporaryDirectory() as folder:
            _write(Path(folder, "data"), count)
            for kind in _LAYOUTS:
                print(f"{count} images with {kind}: ", end="", flush=True)
                command = [
                    sys.executable,
                    "-m",
                    "benchmarks.data_scaling",
                    "--measure",
                    kind,
                    f"{folder}/data",
                ]
                subprocess.run(command, env=os.environ | {"ZOO_CACHE_DIR": folder}, check=True)


def _write(root: Path, count: int) -> None:
    """Links to one image of 320x240, with a mask and with eight YOLO boxes."""
    pixels = (
        np.random.default_rng(0).integers(0, 256, (15, 20, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    )
    samples = {"images": ".jpg", "masks": ".png", "labels": ".txt"}
    Image.fromarray(pixels).save(root.with_suffix(".jpg"))
    Image.fromarray(pixels[..., 0] % 5).save(root.with_suffix(".png"))
    root.with_suffix(".txt").write_text("0 0.5 0.5 0.2 0.3\n" * 8)
    for kind, suffix in samples.items():
        (root / kind).mkdir(parents=True)
        for number in range(count):
            (root / kind / f"{number}{suffix}").hardlink_to(root.with_suffix(suffix))


def _measure(kind: str, folder: str) -> None:
    import_tensorflow(verbose=False)
    from zoo import data
    from zoo.data.check import cached_check

    before, seconds = psutil.Process().memory_info().rss / 1e6, []
    for _ in range(2):
        began = time.perf_counter()
        cached_check(data.open_dataset(_LAYOUTS[kind](dir=folder)), settings=kind)
        seconds.append(time.perf_counter() - began)
    print("{:.1f} s, then {:.1f} s cached;".format(*seconds), f"{peak_megabytes() - before:.0f} MB")


if __name__ == "__main__":
    main()
