"""The recipe as a command, with the tests' models and callbacks registered."""

import os
import signal
import time
from pathlib import Path

import keras
from zoo_recipes import segmentation_voc

from tests.support import runs  # noqa: F401


class Witness(keras.callbacks.Callback):
    """Notes each finished step in `path`, and can send this process a signal at one of them."""

    def __init__(self, path, pause=0.0, send=None, at_step=None, after_evaluation=False):
        super().__init__()
        self.path, self.pause = Path(path), pause
        self.send, self.at_step, self.after_evaluation = send, at_step, after_evaluation

    def on_train_batch_end(self, batch, logs=None):
        with self.path.open("a") as file:
            print(self.model.trainer.step, file=file)
        if not self.after_evaluation:
            self.signal_if_due()
        time.sleep(self.pause)

    def on_epoch_end(self, epoch, logs=None):
        if self.after_evaluation:
            self.signal_if_due()

    def signal_if_due(self):
        if self.model.trainer.step == self.at_step:
            os.kill(os.getpid(), signal.Signals[self.send])
            time.sleep(0.3)


def witness(path, **options):
    settings = "".join(f", {key}: {value}" for key, value in options.items())
    return f"train.callbacks=[{{name: Witness, kwargs: {{path: '{path}'{settings}}}}}]"


def steps_seen(path):
    return [int(line) for line in path.read_text().split()] if path.exists() else []


if __name__ == "__main__":
    segmentation_voc.command_line.run(segmentation_voc.main)
