"""Oriented boxes on DOTA, or on your own aerial and industrial images.

    python recipes/oriented_dota.py                          # a generated demo set
    python recipes/oriented_dota.py --config=auto --data_dir=dota
    python recipes/oriented_dota.py --mode=predict --model_dir=runs/... --input=photos

Copy this file and edit it: it holds the pipeline, the model, `compile` and `fit`.
"""

from importlib import resources

from zoo.config import CommandLine, OrientedConfig

command_line = CommandLine(OrientedConfig, presets=resources.files("zoo_recipes") / "configs")
if __name__ == "__main__":
    command_line.start()  # Before the slow imports, so that a mistyped flag is told at once.

from functools import partial
from typing import Any

import tensorflow as tf

from zoo import data, models, tasks, training
from zoo.data import transforms
from zoo.ops.image.resizing import zoomed_size
from zoo.training import callbacks, modes

__all__ = ["command_line", "train"]


def build_model(
    config: OrientedConfig, dataset: data.Dataset, weights: str | None
) -> models.OrientedDetector:
    """Builds the backbone from `weights`, and the model on top of it."""
    backbone = training.create_backbone(config.model, weights=weights, output_stride=32)
    return training.create_model(
        config.model,
        num_classes=dataset.num_classes,
        backbone=backbone,
        class_names=dataset.class_names,
        category_ids=dataset.category_ids,
        image_size=config.data.image_size,
        freeze_norm=backbone.norm == "frozen",
    )


def training_batches(
    dataset: data.Dataset,
    model: models.OrientedDetector,
    config: OrientedConfig,
    first_step: int,
    context: tf.distribute.InputContext,
) -> tf.data.Dataset:
    """Builds one worker's endless stream of images and objects, in batches for one replica."""
    size, settings, records = config.data.image_size, config.augment, dataset.train
    scale, cached_crop = model.to_training_scale, config.cached_crop_size
    buckets = data.aspect_buckets(records, size, config.data.buckets, scale.scaled_size)
    canvas = settings.crop_size or buckets[0].canvas
    jitter: dict[str, Any] = {"size": size, "scales": settings.scales}
    jitter |= {"within": scale.fits_within, "short_side": scale.short_side}
    visible = transforms.MIN_VISIBLE if settings.mosaic or settings.crop_size else 0
    crop = partial(transforms.scale_and_crop, **jitter, crop_size=canvas, min_visible=visible)
    compose = transforms.composing(crop, data.partners(records), canvas, **settings.composition)
    mirror = transforms.reorienting(settings.flip, settings.vertical_flip)
    turn = transforms.reorienting(False, False, settings.rotation)
    recolor = transforms.recoloring(settings.color, settings.rand_augment)
    objects = dataset.objects_per_image * settings.images_per_sample

    def augment(sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        if cached_crop:  # The backbone sees a whole view once, and each step takes a new crop.
            view = recolor(turn(transforms.scale_jitter(sample, **jitter, multiple=scale.stride)))
            largest = zoomed_size(zoomed_size(size, settings.largest_zoom), 1, scale.stride)
            sample = mirror(transforms.crop_view(view, cached_crop, scale.stride, largest))
        else:
            sample = turn(mirror(compose(sample)))
        sample = transforms.pad_objects(sample, objects)
        return transforms.as_uint8(sample if cached_crop else recolor(sample))

    batch_size = config.train.batch_size
    return (
        data.training_samples(
            records,
            batch_size,
            seed=config.seed,
            first_step=first_step,
            context=context,
            views=config.cache.views,
            buckets=buckets,
            steps=config.train.steps(len(records)),
        )
        .map(augment, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(context.get_per_replica_batch_size(batch_size), drop_remainder=True)
        .prefetch(2)
    )


def train(config: OrientedConfig) -> tuple[models.OrientedDetector, dict[str, Any] | None]:
    """Trains or resumes. Returns the model and its last scores, which `--mode=train` lacks."""
    with training.Run(config, train) as run:
        config, dataset = run.config, run.dataset

        with run.scope():  # The strategy's scope, with mixed precision where it is on.
            model = build_model(config, dataset, run.backbone_weights)
            model.compile(
                optimizer=training.create_optimizer(config, run.steps_per_epoch),
                loss_weights=config.loss.weights,
                trace_per_shape=config.data.buckets > 1,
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


def main(config: OrientedConfig) -> None:
    modes.dispatch(config, train, build_model, training_batches, tasks.of(config).evaluator)


if __name__ == "__main__":
    command_line.run(main)
