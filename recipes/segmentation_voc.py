"""Semantic segmentation on your own images and masks, Pascal VOC, SBD or Cityscapes.

    python recipes/segmentation_voc.py --model_name=DeepLabV3      # a generated demo set
    python recipes/segmentation_voc.py --data_dir=VOCdevkit
    python recipes/segmentation_voc.py --mode=predict --model_dir=runs/... --input=photos

Copy this file and edit it: it holds the pipeline, the model, `compile` and `fit`.
"""

from importlib import resources

from zoo.config import CommandLine, SegmentationConfig

command_line = CommandLine(SegmentationConfig, presets=resources.files("zoo_recipes") / "configs")
if __name__ == "__main__":
    command_line.start()  # Before the slow imports, so that a mistyped flag is told at once.

from typing import Any

import tensorflow as tf

from zoo import data, losses, models, tasks, training
from zoo.data import transforms
from zoo.models.registry import find
from zoo.training import callbacks, modes

__all__ = ["command_line", "train"]


def build_model(
    config: SegmentationConfig, dataset: data.Dataset, weights: str | None
) -> models.Segmenter:
    """Builds the backbone from `weights`, and the model on top of it."""
    stride = getattr(find(config.model.name), "output_stride", None)
    backbone = training.create_backbone(config.model, weights=weights, output_stride=stride)
    return training.create_model(
        config.model,
        num_classes=dataset.num_classes,
        backbone=backbone,
        class_names=dataset.class_names,
        image_size=config.data.image_size,
    )


def training_batches(
    dataset: data.Dataset,
    model: models.Segmenter,
    config: SegmentationConfig,
    first_step: int,
    context: tf.distribute.InputContext,
) -> tf.data.Dataset:
    """Builds one worker's endless stream of images and masks, in batches for one replica."""
    records, batch_size = dataset.train, config.train.batch_size
    augment = transforms.segmentation_policy(
        config.augment, config.data.image_size, data.partners(records), dataset.ignore_label
    )
    return (
        data.training_samples(
            records,
            batch_size,
            seed=config.seed,
            first_step=first_step,
            context=context,
            views=config.cache.views,
            steps=config.train.steps(len(records)),
        )
        .map(augment, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(context.get_per_replica_batch_size(batch_size), drop_remainder=True)
        .prefetch(2)
    )


def named_losses(
    config: SegmentationConfig, dataset: data.Dataset, class_pixels: list[int]
) -> dict[str, Any]:
    named = {"cross_entropy": training.cross_entropy(config.loss, dataset, class_pixels)}
    if "dice" in config.loss.weights:
        named["dice"] = losses.Dice(dataset.ignore_label)
    return named


def train(config: SegmentationConfig) -> tuple[models.Segmenter, dict[str, Any] | None]:
    """Trains or resumes. Returns the model and its last scores, which `--mode=train` lacks."""
    with training.Run(config, train) as run:
        config, dataset = run.config, run.dataset

        with run.scope():  # The strategy's scope, with mixed precision where it is on.
            model = build_model(config, dataset, run.backbone_weights)
            model.compile(
                optimizer=training.create_optimizer(config, run.steps_per_epoch),
                loss=named_losses(config, dataset, run.class_counts),
                loss_weights=config.loss.weights,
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


def main(config: SegmentationConfig) -> None:
    modes.dispatch(config, train, build_model, training_batches, tasks.of(config).evaluator)


if __name__ == "__main__":
    command_line.run(main)
