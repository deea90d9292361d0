"""The demo's resident memory over 30 short epochs, with evaluation, checkpoints and TensorBoard.

Further flags go to the recipe, such as --cpu_replicas=2.
"""

import importlib
import sys
import tempfile
from typing import Any

import numpy as np
import psutil

from zoo.config.command_line import import_tensorflow


def main() -> None:
    import_tensorflow(verbose=False)
    import keras

    recipe = importlib.import_module("zoo_recipes.segmentation_voc")
    megabytes = []

    class MemoryMeter(keras.callbacks.Callback):
        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            megabytes.append(psutil.Process().memory_info().rss / 1e6)

    with tempfile.TemporaryDirectory() as folder:
        flags = ["--epochs=30", "--steps_per_epoch=10", f"--model_dir={folder}", *sys.argv[1:]]
        recipe.train(
            recipe.command_line.parse([*flags, "--set=train.callbacks=[{name: MemoryMeter}]"])
        )

    settled = megabytes[2:]
    slope = np.polyfit(range(len(settled)), settled, 1)[0]
    print("MB after each epoch:", *(f"{each:.0f}" for each in megabytes))
    print(
        f"From epoch 3 to the last: {settled[-1] / settled[0] - 1:+.1%}, {slope:+.2f} MB an epoch"
    )


if __name__ == "__main__":
    main()
