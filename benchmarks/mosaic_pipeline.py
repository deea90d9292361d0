"""The CPU time of one training batch of a real-time detector's run, with its images cached."""

import argparse
import collections
import dataclasses
import time
from typing import Any

import zoo
from zoo.config.command_line import import_tensorflow

_BATCHES = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    import_tensorflow(verbose=False)
    import tensorflow as tf

    from recipes import detection_coco as recipe
    from zoo import data, tasks
    from zoo.ops.image.resizing import zoomed_size

    run: Any = zoo.load(parser.parse_args().run)
    config, scaled = run.config, run.model.to_training_scale.scaled_size
    dataset, zoom = tasks.of(config).open_dataset(config), config.augment.largest_zoom
    kept = data.shrunk(dataset.train, lambda size: zoomed_size(scaled(size), zoom))
    for record in kept:
        record.read()
    dataset, context = dataclasses.replace(dataset, train=kept), tf.distribute.InputContext()
    endless = recipe.training_batches(dataset, run.model, config, 0, context)
    batches = iter(endless.take(_BATCHES + 1))
    next(batches)
    began = time.process_time()
    collections.deque(batches, maxlen=0)
    print(f"{1000 * (time.process_time() - began) / _BATCHES:.0f} CPU ms a batch")


if __name__ == "__main__":
    main()
