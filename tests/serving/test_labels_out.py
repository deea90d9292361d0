"""Predictions as data sets: we read them back, and so does another library."""

import json
import unicodedata

import numpy as np
import pytest
import scipy.ndimage
import supervision as sv
import yaml
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from tests.support import drafts, painted, panoptic
from tests.support.drafts import write
from zoo import data, files
from zoo.config.sections.data import DetectionData, PanopticData, SegmentationData
from zoo.data import rle
from zoo.data.writers import polygons
from zoo.data.writers.formats import WRITERS
from zoo.data.writers.images import ImageFolder
from zoo.errors import UserError
from zoo.serving.results.base import Input
from zoo.serving.results.detection import DetectionResult
from zoo.serving.results.panoptic import PanopticResult
from zoo.serving.results.segmentation import SegmentationResult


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

    dataset = data.open_dataset(DetectionData(dir=root), instance_masks=has_masks)
    records = [*dataset.train, *dataset.val]
    assert dataset.class_names == painted.NAMES and len(records) == 3
    theirs = [(image, found) for _, image, found in read_by_supervision(root, format, has_masks)]
    for result in expected:
        (record,) = (r for r in records if np.array_equal(r.read()["image"], result.image))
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
        parts = "images", "labels", "data.yaml"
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
    dataset = data.open_dataset(SegmentationData(dir=root))
    assert dataset.class_names == model.class_names
    records = sorted([*dataset.train, *dataset.val], key=lambda record: record.name)
    for record, labels in zip(records, maps, strict=True):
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
    sample = data.open_dataset(PanopticData(dir=root, val_split="train")).train[0].read()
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


@pytest.mark.parametrize("blur", [0, 1, 7])
def test_exact_polygons_cover_the_same_pixels(blur):
    for noise in np.random.default_rng(blur).normal(size=(5, 48, 64)):
        mask = scipy.ndimage.gaussian_filter(noise, blur) > 0
        parts = [each.ravel().tolist() for each in polygons.outlines(rle.encode(mask), exact=True)]
        official = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(parts, *mask.shape)))
        np.testing.assert_array_equal(official, mask)
        np.testing.assert_array_equal(rle.decode(rle.from_polygons(parts, mask.shape)), mask)


@pytest.mark.parametrize(
    ("ids", "written"), [([0, 1, 2], [1, 2, 3]), ([7, 0, 2], [8, 1, 3]), ([1, 3, 90], [1, 3, 90])]
)
def test_no_coco_category_is_0_and_the_model_keeps_its_classes(ids, written, tmp_path):
    model = drafts.detector(ids)
    root = write("detection", model, "coco", tmp_path, [drafts.objects(), drafts.objects(1)])
    document = json.loads((root / "annotations/instances_train.json").read_text())
    assert [each["id"] for each in document["categories"]] == written
    assert [each["category_id"] for each in document["annotations"]] == written * 2
    assert document["licenses"] == document["annotations"][0]["segmentation"] == []

    for categories in {}, dict(zip(model.class_names, ids, strict=True)):  # To train; to score.
        dataset = data.open_dataset(DetectionData(dir=root), categories=categories)
        names = [dataset.class_names[label] for label in dataset.val[0].objects.classes]
        assert names == model.class_names
    assert dataset.class_names == model.class_names


def test_yolo_drafts_have_the_validation_split_that_we_would_hold_out(tmp_path):
    results = [drafts.objects(shift) for shift in range(20)]
    yolo, coco = (
        write("detection", drafts.detector(), format, tmp_path / format, results)
        for format in ("yolo", "coco")
    )
    settings = yaml.safe_load((yolo / "data.yaml").read_text())
    train, val = ((yolo / settings[split]).read_text().split() for split in ("train", "val"))
    assert sorted(yolo / line for line in train + val) == sorted(yolo.glob("images/*"))
    for dataset in (data.open_dataset(DetectionData(dir=root)) for root in (yolo, coco)):
        assert [f"./images/{record.name}.png" for record in dataset.val] == val
        assert len(dataset.train) == 20 - len(val) > len(val)


def test_an_image_that_is_added_to_yolo_drafts_is_not_lost_silently(tmp_path):
    root = write("detection", drafts.detector(), "yolo", tmp_path, map(drafts.objects, range(3)))
    assert not data.open_dataset(DetectionData(dir=root)).notes
    Image.new("RGB", (8, 8)).save(root / "images/new.png")
    (root / "labels/new.txt").write_text("0 0.5 0.5 0.5 0.5")
    assert "new.png" in " ".join(data.open_dataset(DetectionData(dir=root)).notes)


def test_a_videos_frames_stay_in_one_yolo_split(finder, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name, first in ("a", 0), ("b", 20):
        painted.write_video(folder / f"{name}.mp4", map(painted.scene, range(first, first + 6)))
    root = finder.save_predictions(folder, tmp_path / "out", label_format="yolo") / "dataset"
    dataset = data.open_dataset(DetectionData(dir=root))
    clips = ("".join(record.name[0] for record in split) for split in (dataset.train, dataset.val))
    assert sorted(clips) == ["aaaaaa", "bbbbbb"]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("format", WRITERS)
def test_images_of_any_name_go_round(format, seed, tmp_path):
    names = drafts.odd_names(seed)
    results = [drafts.objects(shift, has_masks=bool(seed)) for shift in range(len(names))]
    root = write("detection", drafts.detector(), format, tmp_path, results, names)
    dataset = data.open_dataset(DetectionData(dir=root), instance_masks=bool(seed))
    records = sorted([*dataset.train, *dataset.val], key=lambda record: record.objects.boxes[0, 0])
    for record, result in zip(records, results, strict=True):
        sample = record.read()
        assert record.errors == () and np.array_equal(sample["image"], result.image)
        np.testing.assert_allclose(record.objects.boxes, result["boxes"], atol=0.6)
        assert not seed or len(sample["instance_masks"]) == 3
    stored = [record.image.name for record in records]
    assert len({unicodedata.normalize("NFD", name).casefold() for name in stored}) == len(names)
    assert not any(set(name) & set('<>:"|?*\\') for name in stored)


def test_drafts_hold_only_jpeg_and_png_files(finder, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for suffix in "avif", "bmp", "gif", "jfif", "jpeg", "ppm", "tif", "webp":
        Image.fromarray(painted.scene()).save(photos / f"{suffix}.{suffix}")
    images = (
        finder.save_predictions(photos, tmp_path / "out", label_format="yolo") / "dataset/images"
    )
    assert (images / "jpeg.jpeg").read_bytes() == (photos / "jpeg.jpeg").read_bytes()
    for path in set(photos.iterdir()) - {photos / "jpeg.jpeg"}:
        with Image.open(path) as original, Image.open(images / f"{path.stem}.png") as copy:
            np.testing.assert_array_equal(copy, original.convert("RGB"))


def test_an_ordinary_name_stays_and_its_suffix_is_in_lower_case(tmp_path):
    Image.new("RGB", (4, 4)).save(photo := tmp_path / "a.JPG")
    folder = ImageFolder(tmp_path / "out")
    for name in "IMG_0001", "day 1/R&D (2)", "a_jpg.rf.0f3", "पक्षी", "train":
        assert folder.add(name, photo) == tmp_path / "out" / f"{name}.jpg"


@pytest.mark.parametrize("name", ["labels/a.txt", ".git/HEAD", "run/data_report.json"])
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
