"""Training from cached features is training on the same views."""

import errno
import logging
import os

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tests.support import detectors, dinov2, panoptic, runs
from tests.support.tensors import labelled_images, liven
from zoo import console, data, evaluation, models
from zoo.config.sections.data import SegmentationData
from zoo.errors import UserError
from zoo.training.setup.building import freeze
from zoo.training.setup.feature_cache import FeatureCache

IMAGES, MASKS = labelled_images(4)
HALF_ULP = 2**-11  # Of float16.
CACHED = "cache.views=2", "model.freeze=[^backbone/]"


def frozen(model):
    freeze(liven(model), "^backbone/(?!neck)")
    model.compile("sgd", seed=0)
    return model


def sprout():
    return frozen(runs.Sprout(3, runs.Stump()))


def read_through(model, folder, images=IMAGES, gigabytes=1):
    """The features, which must be right, and how many images the backbone was run on."""
    cache, runs_of_backbone = FeatureCache(model, folder, gigabytes), []
    batches = cache.attach(tf.data.Dataset.from_tensors({"image": images}))
    encode = cache._encode
    cache._encode = lambda image: runs_of_backbone.append(1) or encode(image)
    (batch,) = batches
    np.testing.assert_allclose(batch["encoded"]["P2"], model.encode(images)["P2"], HALF_ULP, 1e-5)
    return len(runs_of_backbone)


@pytest.mark.parametrize(
    ("build", "batch"),
    [
        (
            lambda: models.LightSegmenter(3, dinov2.Seedling(filters=16)),
            lambda: {"image": IMAGES[:, :30], "mask": MASKS[:, :30]},
        ),
        (lambda: detectors.detector("RetinaNet"), detectors.images_with_objects),
        pytest.param(
            lambda: panoptic.model("PanopticDeepLab"),
            lambda: panoptic.batch_with_targets("PanopticDeepLab"),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["DINOv2", "RetinaNet", "PanopticDeepLab"],
)
def test_cached_and_uncached_training_give_the_same_losses(build, batch, tmp_path):
    model, batches = frozen(build()), tf.data.Dataset.from_tensors(batch())
    start = model.trainer.state()

    def rounded(images):
        return {k: tf.cast(tf.cast(v, "float16"), v.dtype) for k, v in model.encode(images).items()}

    with model.encoding_with(rounded):
        plain = model.fit(batches, epochs=3, verbose=0).history["loss"]
    model.trainer.restore(start)
    cached = FeatureCache(model, tmp_path, 1).attach(batches)
    np.testing.assert_allclose(model.fit(cached, epochs=3, verbose=0).history["loss"], plain, 1e-4)

    model.trainer.restore(start)  # The step reads them, and does not run the backbone.
    blank = cached.map(lambda b: b | {"encoded": {k: 0 * v for k, v in b["encoded"].items()}})
    assert model.fit(blank, verbose=0).history["loss"][0] != pytest.approx(plain[0], 1e-4)


@pytest.mark.parametrize("size", [(32, 48), (48, 16), (16, 16)])
def test_a_crop_of_cached_features_is_that_of_the_pixels(size, tmp_path):
    """The backbone's features are the means of its cells, so any crop's can be worked out."""
    images = keras.Input((None, None, 3))
    backbone = models.Backbone(images, {"P2": keras.layers.AveragePooling2D(4)(images)}, {})
    image = np.random.default_rng(0).integers(1, 256, (*size, 3), np.uint8)
    Image.fromarray(image).save(tmp_path / "a.png")

    def augment(sample):
        crop = data.transforms.crop_view(sample, (24, 24), stride=4, largest=(48, 48))
        return data.transforms.random_flip(crop)

    samples = data.training_samples([data.Record("a", tmp_path / "a.png")], 12, views=1)
    cache = FeatureCache(runs.Sprout(3, backbone), tmp_path / "cache", 1)
    (batch,) = cache.attach(samples.map(augment).batch(12, drop_remainder=True).take(1))
    cells = batch["encoded"]["P2"].numpy()
    is_image = cells.any(axis=-1)
    np.testing.assert_allclose(cells[is_image], backbone(batch["image"])[is_image], HALF_ULP)
    assert is_image.sum() == 12 * min(size[0] // 4, 6) * min(size[1] // 4, 6)
    assert len(np.unique(cells, axis=0)) > (4 if max(size) > 24 else 1)
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_crops_need_crop_view_and_nothing_but_a_flip_after_it(tmp_path):
    def resized(sample):
        crop = data.transforms.crop_view(sample, (24, 24), stride=4, largest=(48, 48))
        return data.transforms.fit_to(crop, (16, 16))

    samples = data.training_samples([data.Record("a", tmp_path / "a.png")], 1, views=1)
    with pytest.raises(UserError, match="can only be flipped"):
        samples.map(resized)
    cache = FeatureCache(sprout(), tmp_path, 1, needs_crops=True)
    with pytest.raises(UserError, match=r"calls transforms\.crop_view"):
        cache.attach(tf.data.Dataset.from_tensors({"image": IMAGES}))


def test_scoring_through_the_cache_is_exact_and_runs_the_backbone_once(scenes, tmp_path):
    records = data.open_dataset(SegmentationData(dir=scenes)).val
    model = frozen(runs.Sprout(5, runs.Stump(), image_size=32))
    plain = evaluation.Scorer(evaluation.SegmentationEvaluator(model), records)()
    with model.encoding_with(FeatureCache(model, tmp_path, 1).encode):
        scorer = evaluation.Scorer(evaluation.SegmentationEvaluator(model), records)
    assert scorer() == plain and len(list(tmp_path.iterdir())) == len(records)
    model.backbone.weights[0].assign(0 * model.backbone.weights[0])
    assert scorer() == plain


def test_a_changed_image_weight_or_setting_misses(tmp_path):
    model, other = sprout(), IMAGES.copy()
    other[2, 5, 5, 0] += 1
    assert [read_through(model, tmp_path, each) for each in (IMAGES, IMAGES, other)] == [4, 0, 1]
    assert read_through(sprout(), tmp_path) == 0
    model.backbone.weights[0].assign(model.backbone.weights[0] * 1.001)
    assert read_through(model, tmp_path) == 4
    assert read_through(frozen(runs.Sprout(3, runs.Stump(norm="group"))), tmp_path) == 4


def test_damaged_entries_are_rebuilt(tmp_path, caplog):
    read_through(model := sprout(), tmp_path)
    cut, flipped, swapped, sound = sorted(tmp_path.iterdir())
    cut.write_bytes(cut.read_bytes()[:500])
    flipped.write_bytes(flipped.read_bytes()[:900] + b"\1\2\3" + flipped.read_bytes()[903:])
    swapped.write_bytes(sound.read_bytes())
    assert [read_through(model, tmp_path) for _ in range(2)] == [3, 0]
    assert caplog.text.count("are damaged") == 1


def test_the_limit_holds_and_old_entries_make_room(tmp_path, caplog):
    model, limit = sprout(), 9e-6
    assert read_through(model, tmp_path, gigabytes=limit) == 4
    old = list(tmp_path.iterdir())
    assert 0 < len(old) < 4 and "has reached" in caplog.text
    for path in old:
        os.utime(path, (0, 0))
    read_through(model, tmp_path, IMAGES + 1, limit)
    assert not any(path.exists() for path in old)
    assert 0 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= limit * 1e9


def test_a_full_disk_is_told_once_and_training_goes_on(tmp_path, monkeypatch, caplog):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(np, "savez", full)
    with caplog.at_level(logging.WARNING):
        assert read_through(sprout(), tmp_path) == 4
    assert caplog.text.count("No space left") == 1 and not list(tmp_path.iterdir())


def test_each_image_has_so_many_views(scenes):
    records = data.open_dataset(SegmentationData(dir=scenes)).train
    views = {}
    for sample in data.training_samples(records, 4, views=3).take(7 * 16).as_numpy_iterator():
        views.setdefault(sample["image"].tobytes(), set()).add(tuple(sample["seed"]))
    assert len(views) == 16 and {len(each) for each in views.values()} == {3}
    assert len(set.union(*views.values())) == 48


@pytest.mark.slow
def test_a_cached_run_resumes_exactly_and_equals_itself_on_replicas(scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path / "cache"))
    steady = *CACHED, "schedule.name=constant"
    model, _ = runs.train(scenes, tmp_path / "whole", *steady)
    entries = list(tmp_path.glob("cache/features/*"))
    assert len(entries) == 2 * 16 + 7  # The training views, and the validation images.
    runs.train(scenes, tmp_path / "parts", *steady, "--epochs=1")
    for path in entries[::2]:
        path.unlink()
    runs.train(scenes, tmp_path / "parts", *steady)
    runs.assert_same_run(tmp_path / "parts", tmp_path / "whole")
    mirrored, _ = runs.train(scenes, tmp_path / "mirrored", *steady, "--cpu_replicas=2")
    for ours, theirs in zip(mirrored.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("gigabytes", "fits"), [(1, True), (1e-9, False)])
def test_the_time_left_waits_for_the_cache_unless_it_is_full(
    gigabytes, fits, scenes, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", -1)
    flags = f"cache.gigabytes={gigabytes:.9f}", "--epochs=2", "train.steps_per_epoch=20"
    with caplog.at_level(logging.INFO):
        runs.train(scenes, tmp_path / "run", *CACHED, *flags)
    steps = [line for line in caplog.messages if "  step " in line]
    assert any("views cached so far" in line for line in steps) == fits
    first_epoch = next(line for line in caplog.messages if "val_mean_iou" in line)
    assert first_epoch.endswith("remaining") != fits
    assert steps[-1].endswith("remaining") and (fits or steps[2].endswith("remaining"))


def test_a_backbone_that_learns_is_refused(tmp_path):
    with pytest.raises(UserError, match="needs a frozen backbone"):
        FeatureCache(runs.Sprout(3, runs.Stump()), tmp_path, 1)


def test_processes_share_the_limit_and_a_lower_one_trims(tmp_path):
    def total():
        return sum(path.stat().st_size for path in tmp_path.iterdir())

    caches = [FeatureCache(sprout(), tmp_path, 40e-6) for _ in range(3)]
    for number in range(60):
        caches[number % 3]._features(IMAGES[:1] + number)
    assert 25_000 < total() < 50_000
    FeatureCache(sprout(), tmp_path, 10e-6)
    assert 0 < total() <= 10_000
