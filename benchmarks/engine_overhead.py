"""`fit` beside a bare `tf.function` loop, on the demo's small model, where overhead shows most.

The bare steps run from a callback, between those of `fit`. All other time counts as `fit`'s.
"""

import argparse
import time

import numpy as np

from benchmarks import timing
from zoo.config.command_line import import_tensorflow


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400)
    arguments = parser.parse_args()

    import_tensorflow(verbose=False)
    import keras
    import tensorflow as tf

    from zoo import losses, models

    def build() -> tuple[models.Segmenter, keras.optimizers.Optimizer]:
        model = models.DeepLabV3(5, models.ResNetMini(output_stride=8), filters=64)
        return model, keras.optimizers.SGD(0.01, momentum=0.9)

    random = np.random.default_rng(0)
    images = random.uniform(0, 255, (8, 128, 128, 3)).astype(np.float32)
    batches = tf.data.Dataset.from_tensors((images, random.integers(0, 5, (8, 128, 128)))).repeat()

    fitted, fitted_optimizer = build()
    fitted.compile(fitted_optimizer)
    bare, optimizer = build()
    bare.activation = keras.activations.linear
    optimizer.build(bare.trainable_variables)

    @tf.function(autograph=False)
    def bare_step(images: tf.Tensor, masks: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = losses.PixelCrossEntropy()(masks, bare(images, training=True))
        optimizer.apply(tape.gradient(loss, bare.trainable_variables))
        return loss

    seconds: dict[str, list[float]] = {"bare loop": [], "fit": []}
    bare_batches, clock = iter(batches), time.perf_counter()

    def lap(name: str) -> None:
        nonlocal clock
        seconds[name].append(time.perf_counter() - clock)
        clock = time.perf_counter()

    def take_turns(batch: int, logs: object) -> None:
        lap("fit")
        bare_step(*next(bare_batches))
        lap("bare loop")

    callback = keras.callbacks.LambdaCallback(on_train_batch_end=take_turns)
    fitted.fit(batches, steps_per_epoch=arguments.steps, callbacks=[callback], verbose=0)
    timing.report({name: times[5:] for name, times in seconds.items()}, "bare loop")


if __name__ == "__main__":
    main()
