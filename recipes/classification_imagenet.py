"""Image classification on your own class folders or CSV file, or on ImageNet.

    python recipes/classification_imagenet.py      # a generated demo set
    python recipes/classification_imagenet.py --config=few_labels --data_dir=my_photos
    python recipes/classification_imagenet.py --mode=predict --model_dir=runs/... --input=photos

Copy this file and edit it: it holds the pipeline, the model, `compile` and `fit`.
"""

from importlib import resources

from zoo.config import ClassificationConfig, CommandLine

command_line = CommandLine(ClassificationConfig, presets=resources.files("zoo_recipes") / "configs")
if __name__ == "__main__":
    command_line.start()  # Before the slow imports, so that a mistyped flag is told at once.

from typing import Any

import tensorflow as tf

from zoo import data, models, tasks, training
from zoo.data import transforms
from zoo.training import callbacks, modes

__all__ = ["command_line", "train"]


def build_model(
    config: ClassificationConfig, dataset: data.Dataset, weights: str | None
) -> models.Classifier:
    """Builds the backbone from `weights`, and the model on top of it."""
    backbone = training.create_backbone(config.model, weights=weights, output_stride=32)
    return training.create_model(
        config.model,
        num_classes=dataset.num_classes,
        backbone=backbone,
        class_names=dataset.class_names,
        multi_label=dataset.multi_label,
        label_smoothing=config.loss.label_smoothing,
        image_size=config.data.image_size,
    )


def training_batches(
    dataset: data.Dataset,
    model: models.Classifier,
    config: ClassificationConfig,
    first_step: int,
    context: tf.distribute.InputContext,
) -> tf.data.Dataset:
    """Builds one worker's endless stream of images and labels, in batches for one replica."""
    size, settings = config.data.image_size, config.augment
    reorient = transforms.reorienting(settings.flip, settings.vertical_flip, settings.rotation)
    rand_augment = transforms.rand_augment(settings.rand_augment, geometric=True)

    def augment(sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        sample = transforms.random_resized_crop(sample, size, settings.area, settings.aspect_ratio)
        sample = reorient(sample)
        if settings.color:
            sample = transforms.color_jitter(sample, settings.color)
        if settings.rand_augment:
            sample = rand_augment(sample)
        return transforms.one_hot(sample, dataset.num_classes)

    batch_size = config.train.batch_size
    return (
        data.training_samples(
            dataset.train,
            batch_size,
            seed=config.seed,
            first_step=first_step,
            context=context,
            views=config.cache.views,
        )
        .map(augment, num_parallel_calls=tf.data.AUTOTUNE)
        .apply(transforms.mixing(settings.mixup, settings.cutmix))
        .map(transforms.as_uint8)
        .batch(context.get_per_replica_batch_size(batch_size), drop_remainder=True)
        .prefetch(2)
    )


def train(config: ClassificationConfig) -> tuple[models.Classifier, dict[str, Any] | None]:
    """Trains or resumes. Returns the model and its last scores, which `--mode=train` lacks."""
    with training.Run(config, train) as run:
        config, dataset = run.config, run.dataset

        with run.scope():  # The strategy's scope, with mixed precision where it is on.
            model = build_model(config, dataset, run.backbone_weights)
            model.compile(
                optimizer=training.create_optimizer(config, run.steps_per_epoch),
                **training.optimization_options(config),
            )

        start = run.restore(model)
        batches = run.distribute(model, training_batches)
        scoring = callbacks.Evaluation(run, run.task.evaluator(config, model), dataset.val)
        each_epoch = [
            scoring,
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


def main(config: ClassificationConfig) -> None:
    modes.dispatch(config, train, build_model, training_batches, tasks.of(config).evaluator)


if __name__ == "__main__":
    command_line.run(main)
