"""Generative adversarial networks on a folder of images, of pairs, or of two domains.

    python recipes/gan.py --model_name=DCGAN      # a generated demo set
    python recipes/gan.py --model_name=Pix2Pix --data_dir=facades
    python recipes/gan.py --config_file=my.yml
    python recipes/gan.py --mode=predict --model_dir=runs/...

Copy this file and edit it: it holds the pipeline, the model, `compile` and `fit`.
"""

from importlib import resources

from zoo.config import CommandLine, GanConfig

command_line = CommandLine(GanConfig, presets=resources.files("zoo_recipes") / "configs")
if __name__ == "__main__":
    command_line.start()  # Before the slow imports, so that a mistyped flag is told at once.

from typing import Any

import tensorflow as tf

from zoo import data, models, tasks, training
from zoo.data import transforms
from zoo.training import callbacks, modes

__all__ = ["command_line", "train"]


def build_model(config: GanConfig, dataset: data.Dataset, weights: str | None) -> models.GAN:
    """Builds the generator and the discriminator. A GAN has no backbone to take `weights`."""
    return training.create_model(
        config.model,
        generator=dict(config.model.generator),
        discriminator=dict(config.model.discriminator),
        image_shape=(*config.data.image_size, config.data.channels),
        class_names=dataset.class_names,
        adversarial_loss=config.loss.adversarial,
        discriminator_steps=config.loss.discriminator_steps,
        augment=config.augment.discriminator,
    )


def training_batches(
    dataset: data.Dataset,
    model: models.GAN,
    config: GanConfig,
    first_step: int,
    context: tf.distribute.InputContext,
) -> tf.data.Dataset:
    """Builds one worker's endless stream of `[batch, discriminator steps, ...]` images."""
    size, settings = config.data.image_size, config.augment
    flip = transforms.reorienting(settings.flip, settings.vertical_flip)

    def augment(sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        sample = transforms.fit_to(sample, [round(side * settings.zoom) for side in size])
        if settings.zoom > 1:
            sample = transforms.random_crop(sample, size)
        return transforms.as_uint8(flip(sample))

    batch_size, discriminator_steps = config.train.batch_size, model.discriminator_steps
    per_step = batch_size * discriminator_steps
    return (
        data.training_samples(
            dataset.train, per_step, seed=config.seed, first_step=first_step, context=context
        )
        .map(augment, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(discriminator_steps, drop_remainder=True)
        .batch(context.get_per_replica_batch_size(batch_size), drop_remainder=True)
        .prefetch(2)
    )


def train(config: GanConfig) -> tuple[models.GAN, dict[str, Any] | None]:
    """Trains or resumes. Returns the model and its last scores, which `--mode=train` lacks."""
    with training.Run(config, train) as run:
        config, dataset = run.config, run.dataset

        with run.scope():  # The strategy's scope, with mixed precision where it is on.
            model = build_model(config, dataset, run.backbone_weights)
            steps = model.discriminator_steps
            model.compile(
                training.create_optimizer(config, run.steps_per_epoch),
                training.create_optimizer(
                    config.for_discriminator(steps), run.steps_per_epoch * steps
                ),
                loss_weights=config.loss.weights,
                **training.optimization_options(config),
            )

        start = run.restore(model)
        batches = run.distribute(model, training_batches)
        scoring = callbacks.Evaluation(run, run.task.evaluator(config, model), dataset.val)
        each_epoch = [
            scoring,
            callbacks.Samples(run, dataset.val or dataset.train),
            callbacks.Progress(run, scoring),
            callbacks.SaveModels(run, scoring),
            callbacks.CSVLogger(run),
            callbacks.TensorBoard(run, scoring),
            callbacks.Report(run),
            callbacks.Advice(run, scoring),
            *callbacks.from_config(run, scoring),
        ]
        model.fit(
            batches,
            epochs=config.train.epochs,
            steps_per_epoch=run.steps_per_epoch,
            initial_epoch=start.epoch,
            initial_batch=start.batch,
            callbacks=[*each_epoch, callbacks.Checkpoints(run, each_epoch)],
            verbose=0,
        )
    return model, scoring.current_scores()


def main(config: GanConfig) -> None:
    modes.dispatch(config, train, build_model, training_batches, tasks.of(config).evaluator)


if __name__ == "__main__":
    command_line.run(main)
