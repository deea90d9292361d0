"""The memory and time that grouping takes on 1025x2049 pixels of things, in 133 classes."""

import argparse
import time

import numpy as np
import psutil

from benchmarks.timing import peak_megabytes
from zoo.config.command_line import import_tensorflow

_SIZE = (1025, 2049)
_CLASSES = 133


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--centers", type=int, default=200)
    count = parser.parse_args().centers
    import_tensorflow(verbose=False)
    import tensorflow as tf

    from zoo import models

    heatmap, grid = np.zeros(_SIZE, np.float32), np.mgrid[8 : _SIZE[0] : 16, 8 : _SIZE[1] : 16]
    heatmap[tuple(np.random.default_rng(0).permutation(grid.reshape(2, -1).T)[:count].T)] = 1
    maps = {
        "center": tf.constant(heatmap),
        "logits": tf.random.normal((*(side // 4 + 1 for side in _SIZE), _CLASSES)),
        "offset": tf.random.normal((*_SIZE, 2)),
    }
    grouping = models.Grouping(max_instances=count)
    group = tf.function(lambda maps: grouping(maps, tf.ones(_CLASSES, tf.bool), void=255))
    traced = group.get_concrete_function(maps)

    before, began = psutil.Process().memory_info().rss, time.perf_counter()
    found = len(traced(maps).classes)
    seconds = time.perf_counter() - began
    extra = peak_megabytes() * 1e6 - before
    print(f"{found} instances in {seconds:.1f} s, with a peak of {extra / 1e6:.0f} MB extra")
    print(f"All distances at once would take {np.prod(_SIZE) * count * 4 / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
