"""Predictions as data sets: we read them back, and so does another library."""

import json

import numpy as np
import pytest
import scipy.ndimage
import supervision as sv
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from tests.support import painted, panoptic
from zoo import data, files, tasks
from zoo.config.sections.data import DetectionData, PanopticData, SegmentationData
from zoo.data import rle
from zoo.data.writers import polygons
from zoo.data.writers.formats import WRITERS, writing_dataset
from zoo.errors import UserError
from zoo.serving.results.base import Input
from zoo.serving.results.detection import DetectionResult
from zoo.serving.results.panoptic import PanopticResult
from zoo.serving.results.segmentation import SegmentationResult

ALL = {"train_split": "all", "val_split": "all"}


def iou(one, other):
    return np.sum(one & other) / np.sum(one | other)


@pytest.fixture
def photos(tmp_path):
    """Two of one name, one that is turned by EXIF, and one of nothing."""
    (folder := tmp_path / "photos" / "é 1").mkdir(parents=True)
    Image.fromarray(painted.scene()).save(folder.parent / "a.png")
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(painted.scene(20))).save(folder / "a.png", exif=exif)
    Image.new("RGB", (50, 40)).save(folder.parent / "nothing.jpg")
    return folder.parent


def write(task, model, format, folder, results):
    with writing_dataset(folder, tasks.find(task).label_writer(model, format)) as writer:
        for number, result in enumerate(results):
            writer.add(str(number), result)
    return folder / "dataset"


@pytest.mark.parametrize("has_masks", [False, True])
@pytest.mark.parametrize("format", WRITERS)
def test_objects_go_round(format, has_masks, finder, photos, tmp_path):
    expected = list(finder.predict(photos))
    if has_masks:
        root = finder.save_predictions(photos, tmp_path / "out", label_format=format) / "dataset"
    else:
        boxes = [{k: v for k, v in each.items() if k != "instance_masks"} for each in expected]
        given = [Input(each.image) for each in expected]
        root = write(
            "detection", finder.model, format, tmp_path, map(DetectionResult, boxes, given)
        )

    dataset = data.open_dataset(DetectionData(dir=root, **ALL), instance_masks=has_masks)
    assert dataset.class_names == painted.NAMES and len(dataset.train) == 3
    theirs = [(image, found) for _, image, found in read_by_supervision(root, format, has_masks)]
    for result in expected:
        (record,) = (r for r in dataset.train if np.array_equal(r.read()["image"], result.image))
        assert record.errors == ()
        assert record.objects.classes.tolist() == result["classes"].tolist()
        np.testing.assert_allclose(record.objects.boxes, result["boxes"], atol=0.6)
        if has_masks:
            masks = map(rle.decode, record.objects.masks_at(result.size))
            least = 1 if format in ("coco", "voc") else 0.93
            assert all(iou(*pair) >= least for pair in zip(masks, result.masks, strict=True))
        (found,) = (f for image, f in theirs if np.array_equal(image[..., ::-1], result.image))
        np.testing.assert_allclose(found.xyxy, result["boxes"], atol=1.6)
        if has_masks and format != "voc" and len(found):
            assert all(iou(*pair) > 0.8 for pair in zip(found.mask, result.masks, strict=True))


def read_by_supervision(root, format, has_masks):
    read = sv.DetectionDataset
    if format == "coco":
        path = root / "annotations/instances_train.json"
        dataset = read.from_coco(str(root / "images/train"), str(path), force_masks=has_masks)
    elif format == "yolo":
        parts = "images/train", "labels/train", "data.yaml"
        dataset = read.from_yolo(*(str(root / each) for each in parts))
    elif format == "voc":
        dataset = read.from_pascal_voc(str(root / "JPEGImages"), str(root / "Annotations"))
    else:
        dataset = read.from_labelme(str(root), str(root))
    assert sorted(dataset.classes) == sorted(painted.NAMES)
    return dataset


def blobs(seed, classes):
    noise = np.random.default_rng(seed).normal(size=(classes, 96, 128))
    return scipy.ndimage.gaussian_filter(noise, (0, 7, 7)).argmax(axis=0).astype(np.int32)


@pytest.mark.parametrize("format", WRITERS)
def test_label_maps_go_round(format, tmp_path):
    model = type("Model", (), {"class_names": ["background", *painted.NAMES, "absent"]})
    maps = [blobs(seed, 4) for seed in range(2)]
    results = [
        SegmentationResult({"labels": each}, Input(painted.scene()[:, :128])) for each in maps
    ]
    root = write("segmentation", model, format, tmp_path, results)
    dataset = data.open_dataset(SegmentationData(dir=root, **ALL))
    assert dataset.class_names == model.class_names
    for record, labels in zip(dataset.train, maps, strict=True):
        least = 1 if format in ("coco", "voc") else 0.97
        assert np.mean(record.read()["mask"] == labels) >= least


@pytest.mark.parametrize("format", WRITERS)
def test_segments_go_round(format, tmp_path):
    model = panoptic.model("PanopticDeepLab")
    thing = model.things[0]
    labels, instances = np.zeros((2, 96, 160), np.int32)
    labels[10:40, 10:90], instances[10:40, 10:50], instances[10:40, 50:90] = thing, 1, 2
    answer = {"labels": labels, "instances": instances, "scores": np.array([0.9, 0.8])}
    answer |= {"ids": np.array([1, 2]), "classes": np.array([thing, thing])}
    result = PanopticResult(answer, Input(painted.scene()), model)
    assert result.masks.sum(axis=(1, 2)).tolist() == [1200, 1200]
    assert json.loads(json.dumps(result.to_dict()))["stuff"].keys() == {model.class_names[0]}
    root = write("panoptic", model, format, tmp_path, [result])
    sample = data.open_dataset(PanopticData(dir=root, **ALL)).train[0].read()
    assert np.mean(sample["mask"] == labels) > 0.99
    assert np.mean(sample["instances"] == instances) > 0.99


@pytest.mark.parametrize("seed", range(10))
def test_one_polygon_holds_any_parts_and_holes(seed):
    mask = blobs(seed, 2) == 1
    mask[seed, 3 * seed] = True
    outline = polygons.joined(polygons.outlines(rle.encode(mask)))
    filled = coco_mask.decode(coco_mask.frPyObjects([outline.ravel().tolist()], 96, 128))[..., 0]
    assert iou(mask, filled > 0) > 0.97
    assert len(outline) < np.sum(mask ^ scipy.ndimage.binary_erosion(mask)) / 2


@pytest.mark.parametrize("name", ["labels/train/a.txt", ".git/HEAD", "run/data_report.json"])
def test_corrections_are_never_replaced(name, finder, photos, tmp_path):
    for format in "coco", "yolo":  # What nobody has touched is.
        root = finder.save_predictions(photos, tmp_path / "out", label_format=format) / "dataset"
    assert not (root / "annotations").exists()
    files.write_text(root / name, "mine")
    with pytest.raises(UserError, match="may hold your corrections"):
        finder.save_predictions(photos, tmp_path / "out", label_format="yolo")
    assert (root / name).read_text() == "mine"


def test_a_video_becomes_frames_with_labels(finder, tmp_path):
    path = painted.write_video(tmp_path / "clip.mp4", map(painted.scene, range(3)))
    root = finder.save_predictions(path, tmp_path / "out", label_format="coco") / "dataset"
    document = COCO(root / "annotations/instances_train.json")
    assert [each["file_name"] for each in document.imgs.values()][-1] == "clip_000002.png"
    assert document.annToMask(document.anns[2]).sum() == pytest.approx(24 * 24, rel=0.2)
    assert "Model-labelled" in document.dataset["info"]["description"]
