"""RF-DETR and EoMT beside transformers, on files that it has written from random weights."""

import functools
import json
import os

import huggingface_hub.constants
import keras
import numpy as np
import pytest
import tensorflow as tf

import zoo
from benchmarks import parity
from tests.support import processes
from tests.support import random_checkpoints as peer
from zoo import models
from zoo.errors import UserError
from zoo.hub import catalogue
from zoo.hub import download as hub
from zoo.ops import random

pytestmark = pytest.mark.peers

BOXES, MASKS = "rfdetr_nano_coco", "rfdetr_seg_nano_coco"
SEMANTIC, INSTANCE = "eomt_large512_ade20k", "eomt_large640_coco_instance"
PANOPTIC = "eomt_giant640_coco_panoptic"
NAMES = [BOXES, MASKS, SEMANTIC, INSTANCE, PANOPTIC]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Writes that checkpoint into a cache of the hub's, and returns what transformers found."""
    cache = tmp_path_factory.mktemp("hub")

    @functools.cache
    def write(name, size="small"):
        processes.run("-m", peer.__name__, name, cache / "found.npz", size)
        return dict(np.load(cache / "found.npz")) if size == "small" else None

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_CACHE", os.fspath(cache))
        patch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", os.fspath(cache))
        yield write


def load(name, **arguments):
    return models.from_pretrained(name, image_size=peer.SIDE, **arguments)


@pytest.mark.parametrize("name", NAMES)
def test_outputs(name, written):
    expected = written(name)
    found = parity.ours(name, peer.inputs()[0]["image"][:1])
    assert found.keys() == expected.keys() & {"classes", "boxes", "masks"}
    for key, each in found.items():
        np.testing.assert_allclose(each, expected[key], atol=1e-4 * np.abs(expected[key]).max())


@pytest.mark.parametrize("name", NAMES)
def test_losses(name, written, monkeypatch):
    def same_points(shape):
        """We draw a loss's candidates and its further points at once, and transformers apart."""
        if shape[2:] != [2]:
            return tf.fill(shape, 0.5)
        count = model.points if "eomt" in name else 36
        parts = [count] if shape[1] == count else [3 * count, shape[1] - 3 * count]
        return tf.tile(np.concatenate([peer.POINTS[:n] for n in parts])[None], [shape[0], 1, 1])

    expected, model, (batch, _) = written(name)["loss"], load(name), peer.inputs()
    if name in (SEMANTIC, PANOPTIC):
        mask, instances = peer.label_maps(100)
        batch = {"image": batch["image"], "mask": mask, "instances": instances}
    monkeypatch.setattr(random, "uniform", same_points)
    # Transformers weighs the class by 1 with masks too, and RF-DETR's authors by 5.
    model.compile(keras.optimizers.SGD(0.0), loss_weights={"class": 1} if name == MASKS else {})
    found = model.fit(tf.data.Dataset.from_tensors(batch), verbose=0).history["loss"]
    # It reads a box's mask at the nearest pixel, and transformers' EoMT between four.
    np.testing.assert_allclose(found, expected, rtol=5e-3 if name == INSTANCE else 1e-4)


def test_boxes_from_a_photo(written):
    expected, model = written(BOXES), load(BOXES)
    found = model.detect(peer.photo((150, 200))[None], models.Selection(0, max_detections=20))
    np.testing.assert_allclose(found["scores"][0], expected["answer_scores"], atol=1e-4)
    assert list(np.take(model.category_ids, found["classes"][0])) == list(expected["answer_labels"])
    boxes = expected["answer_boxes"].clip(0, [200, 150] * 2)
    np.testing.assert_allclose(found["boxes"][0], boxes, atol=0.05)


def test_classes_from_overlapping_crops(written):
    expected = written(SEMANTIC)["answer_labels"]
    found = load(SEMANTIC).segment(peer.photo(expected.shape)[None])["labels"][0]
    assert np.bincount(expected.ravel()).max() < 0.8 * expected.size
    # It sums the masks before it enlarges them, which moves the borders a little.
    assert np.mean(found == expected) > 0.85


def test_segments_from_a_padded_photo(written):
    expected, model = written(PANOPTIC), load(PANOPTIC, things=range(peer.STUFF[0]))
    segments, classes = expected["answer_segments"], expected["answer_label_id"]
    grouping = models.Grouping(score_threshold=0.3, overlap_threshold=0.1)
    found = model.segment(peer.photo(segments.shape)[None], grouping)
    assert np.mean(found["labels"][0] == np.append(classes, 255)[segments]) > 0.98
    is_thing = classes < peer.STUFF[0]
    assert 0 < is_thing.sum() == found["count"][0] < len(classes)
    scores = np.sort(expected["answer_score"][is_thing])[::-1]
    np.testing.assert_allclose(found["scores"][0, : len(scores)], scores, atol=5e-3)


def test_instances_from_a_padded_photo(written):
    expected = written(INSTANCE)
    found = load(INSTANCE).detect(peer.photo((144, 192))[None], models.Selection(0.2))
    assert len(expected["answer_score"]) > 2
    for label, score in zip(expected["answer_label_id"], expected["answer_score"], strict=True):
        # We average a mask over its own cells, which are surer than the pixels between them.
        assert np.min(np.abs(found["scores"][found["classes"] == label] / score - 1)) < 0.1


@pytest.mark.parametrize(("name", "task"), [(BOXES, "detection"), (PANOPTIC, "segmentation")])
def test_a_recipe_starts_from_one(name, task, written, tmp_path):
    written(name)
    settings = {"optimizer.learning_rate": 1e-9, "evaluation.max_images": 2}
    options = {"image_size": peer.SIDE}
    options |= {"epochs": 1, "steps_per_epoch": 1, "batch_size": 2, "model_dir": tmp_path}
    trained = zoo.train(task, pretrained=name, settings=settings, **options).model
    ours, theirs = (
        each.transformer.contents if name == BOXES else each.queries
        for each in (trained, load(name))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_mismatch_is_refused(written):
    written(BOXES)
    with pytest.raises(UserError, match=r"has the extra transformer\.decoder\.layers\.1"):
        load(BOXES, depth=1)
    with pytest.raises(UserError, match="has depth=4"):
        models.ViT(weights=BOXES, **catalogue.PRETRAINED[BOXES].sizes().backbone | {"depth": 5})
    path = hub.fetch(catalogue.PRETRAINED[BOXES].source).with_name("config.json")
    before = path.read_text()
    path.write_text(json.dumps(json.loads(before) | {"activation_function": "relu"}))
    with pytest.raises(UserError, match="its activation_function is 'relu'"):
        load(BOXES)
    path.write_text(before)


@pytest.mark.parametrize("name", ["rfdetr_small_coco", "eomt_small640_coco_panoptic"])
def test_the_documented_check_at_a_published_size(name, written):
    written(name, "full")
    assert f"{name} agrees" in str(processes.run("-m", parity.__name__, name))

    # That check was of `from_pretrained`, so `zoo.load` must give that model and its predictions.
    loaded, checked, photo = zoo.load(name), models.from_pretrained(name), peer.photo((90, 120))
    np.testing.assert_equal(loaded.model.get_weights(), checked.get_weights())
    class_names = [each.name for each in catalogue.PRETRAINED[name].classes()]
    assert loaded.class_names == class_names
    if "rfdetr" in name:
        found = loaded.predict(photo, threshold=0)
        expected = checked.detect(photo[None], models.Selection(0))
        np.testing.assert_allclose(found["scores"][:5], expected["scores"][0, :5], atol=1e-4)
        assert found.names[0] == class_names[int(expected["classes"][0, 0])]
    else:
        expected = checked.segment(photo[None])["labels"][0]
        assert np.mean(loaded.predict(photo)["labels"] != expected) < 2e-3
