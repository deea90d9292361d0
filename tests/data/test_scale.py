"""What is done otherwise for large data gives the same results."""

import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from pycocotools import mask as official

from benchmarks import generated_coco
from zoo import data, evaluation, models
from zoo.config.sections.data import DetectionData
from zoo.data import rle
from zoo.data.check import check_dataset, report
from zoo.data.mask_crops import crop_masks
from zoo.data.readers.objects import coco_table
from zoo.data.readers.tfrecords import index as tfrecords
from zoo.evaluation.extremes import BestAndWorst
from zoo.evaluation.metrics import confusion
from zoo.models.panoptic.runs import Runs
from zoo.ops.image import strips


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 1])
def test_runs_are_those_of_the_official_encoder(share):
    mask = np.random.default_rng(0).random((300, 200)) < share
    runs = rle.runs(official.encode(np.asfortranarray(mask, np.uint8))["counts"].decode())
    np.testing.assert_array_equal(np.repeat(np.arange(len(runs)) % 2, runs), mask.T.ravel())


@pytest.mark.parametrize(("size", "largest_gap"), [((50, 55), 0.005), ((900, 1200), 0.6)])
def test_masks_are_cropped_as_pillow_resizes_them(size, largest_gap):
    random = np.random.default_rng(0)
    outlines = [generated_coco.outline(*size, random) for _ in range(40)]
    masks = [rle.from_polygons([each.ravel().tolist()], size) for each in outlines]
    boxes = np.array([[*each.min(0), *each.max(0)] for each in outlines], np.float32)
    for mask, box, crop in zip(masks, boxes, crop_masks(masks, boxes, 56), strict=True):
        (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
        window = Image.fromarray(rle.decode(mask)[top:bottom, left:right].astype(np.float32))
        part = tuple((box - [left, top, left, top]).tolist())
        gaps = np.abs(crop - window.resize((56, 56), Image.Resampling.BILINEAR, part))
        assert gaps.max() < largest_gap and gaps.mean() < 0.02


@pytest.fixture
def coco(tmp_path):
    generated_coco.write_instances(tmp_path / "coco", 4, grain=0)
    return tmp_path / "coco"


def opened(folder):
    return data.open_dataset(DetectionData(dir=folder), instance_masks=True)


def test_a_large_coco_file_is_parsed_once_until_it_changes(coco, monkeypatch, tmp_path):
    def samples():
        return [each.read() for each in opened(coco).train]

    plain, parsed, read_as = samples(), [], coco_table.read_as
    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(coco_table, "_LARGE_BYTES", 0)
    monkeypatch.setattr(coco_table, "read_as", lambda *a, **k: parsed.append(1) or read_as(*a, **k))
    np.testing.assert_equal([samples(), samples()], [plain, plain])
    assert len(parsed) == 2

    path = coco / "annotations/instances_train2017.json"
    content = json.loads(path.read_text())
    content["annotations"][0]["category_id"] = 9
    path.write_text(json.dumps(content))
    assert samples()[0]["classes"][0] == 8 and len(parsed) == 3
    entries = list((tmp_path / "cache/checks").glob("*.npz"))
    for each in entries:
        each.write_bytes(each.read_bytes()[:500])
    assert samples()[0]["classes"][0] == 8 and len(entries) == 2


def test_the_quick_check_of_a_large_set_finds_the_same_problems(coco, monkeypatch):
    first, second, third, fourth = sorted((coco / "train2017").iterdir())
    first.write_bytes(first.read_bytes()[:-2000])
    second.write_bytes(next((coco / "val2017").iterdir()).read_bytes())
    star = np.zeros((427, 640), np.uint8)
    star[100, 100] = 200
    Image.fromarray(star).save(third, quality=95)
    (turned := Image.Exif())[0x0112] = 6
    Image.open(fourth).save(fourth, exif=turned)

    in_full = check_dataset(opened(coco))
    said = " ".join(each["message"] for each in in_full["problems"])
    assert all(each in said for each in ("truncated", "training split too", "EXIF"))
    assert "nearly black" not in said
    monkeypatch.setattr(report, "_MAX_FULLY_DECODED", 0)
    assert check_dataset(opened(coco)) == in_full


def test_an_example_is_parsed_once_for_all_its_keys(tmp_path, monkeypatch):
    with tf.io.TFRecordWriter(str(tmp_path / "a.tfrecord")) as writer:
        for number in b"0", b"1":
            example = tf.train.Example()
            for key in "ab":
                example.features.feature[key].bytes_list.value.append(key.encode() + number)
            writer.write(example.SerializeToString())
    examples = [each for each, _ in tfrecords.scan(tmp_path / "a.tfrecord")]
    parsed, parse = [], tfrecords._parse
    monkeypatch.setattr(tfrecords, "_parse", lambda *each: parsed.append(1) or parse(*each))
    read = [tfrecords.ExampleImage(each, key).read_bytes() for each in examples for key in "ab"]
    assert read == [b"a0", b"b0", b"a1", b"b1"] and len(parsed) == 2


@pytest.mark.parametrize("views", [{}, {"scales": (1.0, 1.5), "flip": True}])
def test_scoring_strip_by_strip_equals_the_whole_answer(views, monkeypatch):
    random = np.random.default_rng(0)
    model = models.LightSegmenter(4, models.ResNetMini(), image_size=64)
    model.set_weights([each + random.normal(0, 0.05, each.shape) for each in model.get_weights()])
    image, mask = random.integers(0, 256, (75, 50, 3), np.uint8), random.integers(0, 4, (75, 50))
    monkeypatch.setattr(strips, "_MAX_VALUES_WHOLE", 0)
    monkeypatch.setattr(strips, "_VALUES_PER_STRIP", 4 * 50 * 8)
    monkeypatch.setattr(confusion, "_PIXELS_AT_ONCE", 1000)
    evaluator = evaluation.SegmentationEvaluator(model, **views)
    sample = {"image": tf.constant(image), "mask": tf.constant(mask, tf.int32)}
    measured = evaluator.measure(sample)

    whole = model.segment(image[None], **views)
    np.testing.assert_array_equal(measured["labels"], whole["labels"][0])
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(mask, whole["logits"][0])
    np.testing.assert_allclose(measured["loss"], np.sum(losses), rtol=1e-5)
    evaluator.update(None, {"mask": mask}, {k: v.numpy() for k, v in measured.items()})
    expected = tf.math.confusion_matrix(mask.ravel(), np.ravel(measured["labels"]), 4)
    np.testing.assert_array_equal(evaluator.details()["confusion"], expected)


def test_a_large_image_is_let_go_once_it_is_drawn():
    drawn, extremes = [], BestAndWorst(2)
    for score in [*range(9), 4.5]:
        draw = lambda score=score: drawn.append(score) or Image.new("L", (1, 1))  # noqa: E731
        extremes.offer(str(score), score, draw, at_once=True)
    assert [each["score"] for each in extremes.entries()] == [0, 1, 5, 6, 7, 8]
    assert drawn == list(range(9))


@pytest.mark.parametrize("row", [(), (2,)])
def test_runs_paint_any_float_back_exactly(row):
    random = np.random.default_rng(0)
    classes, instances = random.integers(0, 2, (2, 9, 7), np.int32)
    table = random.normal(0, 1e3, (4, *row)).astype(np.float32)
    runs = Runs(tf.constant(classes), tf.constant(instances))
    painted = runs.paint(tf.gather(table, runs.of(2 * classes + instances)))
    np.testing.assert_array_equal(painted, table[2 * classes + instances])
