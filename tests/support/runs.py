"""Short runs of the segmentation recipe on a network of two convs."""

import csv
import json

import keras
from zoo_recipes import segmentation_voc

from zoo import layers, models
from zoo.runs.checkpoints import Checkpoint, CheckpointFolder


@models.register
class Stump(models.Backbone):
    def __init__(self, weights=None, output_stride=None, norm="batch", **kwargs):
        images = keras.Input((None, None, 3))
        features = keras.layers.Rescaling(1 / 128, -1)(images)
        features = layers.conv_norm(features, 8, 5, stride=4, norm=norm, name="stem")
        super().__init__(images, {"P2": features}, {"norm": norm}, **kwargs)


@models.register
class Sprout(models.Segmenter):
    def __init__(self, num_classes, backbone, dropout=0.2, **kwargs):
        levels = backbone.feature_inputs(["P2"])
        features = layers.Dropout(dropout)(levels["P2"])
        logits = keras.layers.Conv2D(num_classes, 1, name="logits")(features)
        head = keras.Model(levels, {"logits": logits}, name="head")
        super().__init__(num_classes, backbone, head, {"dropout": dropout}, **kwargs)


def flags(data_dir, model_dir, *more):
    """Three epochs of four steps. A word with no dashes in front is a `--set`."""
    return [
        *("--model_name=Sprout", "--backbone=Stump", "--backbone_weights=none", "--image_size=32"),
        *(f"--data_dir={data_dir}", f"--model_dir={model_dir}", "--epochs=3", "--batch_size=4"),
        *(
            "--set=loss.class_weights=null",
            "--set=model.norm=batch",
            "--set=optimizer.backbone_rate_scale=1",
            "--learning_rate=0.02",
            "--set=schedule.warmup_steps=2",
        ),
        *(each if each.startswith("--") else f"--set={each}" for each in more),
    ]


def train(data_dir, model_dir, *more):
    return segmentation_voc.train(
        segmentation_voc.command_line.parse(flags(data_dir, model_dir, *more))
    )


def main(*arguments):
    segmentation_voc.main(segmentation_voc.command_line.parse([str(each) for each in arguments]))


def kept_steps(model_dir):
    return list(CheckpointFolder(model_dir / "checkpoints").by_step())


def newest(model_dir):
    return Checkpoint.read(
        CheckpointFolder(model_dir / "checkpoints").path_of(kept_steps(model_dir)[-1])
    )


def history(model_dir, name="training.csv"):
    with (model_dir / name).open() as file:
        return list(csv.DictReader(file))


def scores(model_dir):
    return json.loads((model_dir / "metrics.json").read_text())


def trial_scores(model_dir):
    """Of the latest evaluation with other settings."""
    return scores(max((model_dir / "evaluations").iterdir(), key=lambda path: path.stat().st_mtime))


def assert_same_run(model_dir, reference):
    """Bit for bit: weights, optimizer state, history, scores and the best model's scores."""
    ours, theirs = newest(model_dir), newest(reference)
    assert ours.position == theirs.position
    assert ours.arrays.keys() == theirs.arrays.keys()
    assert [n for n, v in ours.arrays.items() if v.tobytes() != theirs.arrays[n].tobytes()] == []
    assert ours.callbacks == theirs.callbacks
    for name in "training.csv", "metrics.json", "best.json":
        assert (model_dir / name).read_text() == (reference / name).read_text()
