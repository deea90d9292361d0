"""Panoptic segmentation on COCO, Cityscapes, Pascal VOC, or your own images in their layouts.

    python recipes/panoptic_coco.py --model_name=PanopticDeepLab      # a generated demo set
    python recipes/panoptic_coco.py --data_dir=coco
    python recipes/panoptic_coco.py --mode=predict --model_dir=runs/... --input=photos

Copy this file and edit it: it holds the pipeline, the model, `compile` and `fit`.
"""

from importlib import resources

from zoo.config import CommandLine, PanopticConfig

command_line = CommandLine(PanopticConfig, presets=resources.files("zoo_recipes") / "configs")
if __name__ == "__main__":
    command_line.start()  # Before the slow imports, so that a mistyped flag is told at once.

from typing import Any

import tensorflow as tf

from zoo import data, models, tasks, training
from zoo.data import transforms
from zoo.training import callbacks, modes

__all__ = ["command_line", "train"]


def build_model(
    config: PanopticConfig, dataset: data.Dataset, weights: str | None
) -> models.PanopticDeepLab:
    """Builds the backbone from `weights`, and the model on top of it."""
    backbone = training.create_backbone(config.model, weights=weights, output_stride=32)
    return training.create_model(
        config.model,
        num_classes=dataset.num_classes,
        backbone=backbone,
        class_names=dataset.class_names,
        category_ids=dataset.category_ids,
        things=dataset.things,
        ignore_label=dataset.ignore_label,
        divisor=dataset.divisor,
        image_size=config.data.image_size,
        grouping=training.grouping(config),
    )


def training_batches(
    dataset: data.Dataset,
    model: models.PanopticDeepLab,
    config: PanopticConfig,
    first_step: int,
    context: tf.distribute.InputContext,
) -> tf.data.Dataset:
    """Builds one worker's endless stream of images and targets, in batches for one replica."""
    records, batch_size = dataset.train, config.train.batch_size
    augment = transforms.segmentation_policy(
        config.augment, config.data.image_size, data.partners(records), dataset.ignore_label
    )

    def prepare(sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return model.with_targets(augment(sample))  # Last, since a crop moves an object's centre.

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
        .map(prepare, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(context.get_per_replica_batch_size(batch_size), drop_remainder=True)
        .prefetch(2)
    )


def train(config: PanopticConfig) -> tuple[models.PanopticDeepLab, dict[str, Any] | None]:
    """Trains or resumes. Returns the model and its last scores, which `--mode=train` lacks."""
    with training.Run(config, train) as run:
        config, dataset = run.config, run.dataset

        with run.scope():  # The strategy's scope, with mixed precision where it is on.
            model = build_model(config, dataset, run.backbone_weights)
            model.compile(
                optimizer=training.create_optimizer(config, run.steps_per_epoch),
                loss={"semantic": training.cross_entropy(config.loss, dataset, run.class_counts)},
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


def main(config: PanopticConfig) -> None:
    modes.dispatch(config, train, build_model, training_batches, tasks.of(config).evaluator)


if __name__ == "__main__":
    command_line.run(main)
