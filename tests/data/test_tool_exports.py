"""What labelling tools export gives the same objects, masks and segments."""

import base64
import json

import numpy as np
import pytest

from tests.data.test_object_readers import edit, opened, problems
from tests.support import exports, layouts
from tests.support.exports import put
from zoo import data
from zoo.config.sections.data import PanopticData, SegmentationData
from zoo.data import rle
from zoo.data.check import check_dataset
from zoo.errors import UserError

DIVIDED = exports.WITH_POLYGONS | exports.BOXES_ONLY


def litter(root):
    for folder in [path for path in [root, *root.rglob("*")] if path.is_dir()]:
        for name in ".DS_Store", "._a.png", "._a.txt", "._a.json", "._a.xml", "Thumbs.db":
            put(folder / name, b"\0\5\26\7")
    return root


def assert_true_objects(dataset, records):
    assert dataset.class_names == exports.NAMES
    for record in records:
        sample, (_, objects) = record.read(), layouts.OBJECTS[record.name[-1]]
        np.testing.assert_array_equal(sample["image"], layouts.photo(record.name[-1]))
        boxes = np.reshape([box for _, box in objects], (-1, 4))
        np.testing.assert_allclose(sample["boxes"], boxes, atol=1e-3)
        assert [dataset.class_names[each] for each in sample["classes"]] == [c for c, _ in objects]


@pytest.mark.parametrize("tool", DIVIDED)
def test_each_export_gives_the_same_boxes(tool, tmp_path):
    litter(DIVIDED[tool](tmp_path / "é [1]*"))
    dataset = opened(tmp_path)
    assert len(dataset.train) == len(dataset.val) == 3
    assert_true_objects(dataset, [*dataset.train, *dataset.val])
    assert not problems(tmp_path) and not dataset.notes


@pytest.mark.parametrize("tool", exports.UNDIVIDED)
def test_without_a_validation_split_one_is_held_out_and_announced(tool, tmp_path, caplog):
    caplog.set_level("INFO", "zoo")
    dataset = opened(litter(exports.UNDIVIDED[tool](tmp_path)))
    assert sorted(each.name for each in [*dataset.train, *dataset.val]) == ["a", "b", "c"]
    assert dataset.train and dataset.val and "are held out" in caplog.text
    assert_true_objects(dataset, [*dataset.train, *dataset.val])
    assert len(opened(tmp_path, val_split="train").train) == 3


@pytest.mark.parametrize("tool", exports.WITH_POLYGONS)
def test_polygons_serve_as_instances_as_masks_and_as_segments(tool, tmp_path):
    exports.WITH_POLYGONS[tool](tmp_path, polygons=True)
    instances = opened(tmp_path, masks=True)
    semantic = data.open_dataset(SegmentationData(dir=tmp_path), train=False)
    panoptic = data.open_dataset(PanopticData(dir=tmp_path))
    assert semantic.class_names == panoptic.class_names == ["background", *exports.NAMES]
    assert list(panoptic.things) == [1, 2]
    for index, (size, objects) in enumerate(layouts.OBJECTS.values()):
        halves = [layouts.left_half(size, box) for _, box in objects]
        found = instances.val[index].objects.masks_at(size)
        np.testing.assert_array_equal([rle.decode(each) for each in found], halves)
        labels = [1 + exports.NAMES.index(name) for name, _ in objects]
        segments, blank = panoptic.val[index].read(), np.zeros(size)
        for maps in semantic.val[index].read(), segments:
            np.testing.assert_array_equal(
                maps["mask"], sum(map(np.multiply, labels, halves), blank)
            )
        assert len(np.unique(segments["instances"])) == 1 + len(objects)
    assert "error" not in [each["severity"] for each in check_dataset(panoptic)["problems"]]


def test_no_painted_class_is_taken_for_the_ignored_label(tmp_path):
    next(iter(exports.WITH_POLYGONS.values()))(tmp_path, polygons=True)
    names = [*exports.NAMES, *(f"kind_{index}" for index in range(298))]
    with pytest.raises(UserError, match=r"Set data.ignore_label=301"):
        data.open_dataset(SegmentationData(dir=tmp_path, class_names=names))
    assert data.open_dataset(PanopticData(dir=tmp_path, class_names=names)).ignore_label == 301


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 .5 .5 .1 .1", "line 2: the class is 2, and the classes are 0 to 1"),
        ("cat .5 .5 .1 .1", "expected numbers"),
        ("0,0,5,0,5,0,1,0,1", "points for decimals"),
        ("0 .5 .5 .1 .1 93", "got 5 numbers"),
        ("0 20 15 8 8", "fractions of the image's sides"),
        ("0 nan .5 .1 .1", "fractions of the image's sides"),
    ],
)
def test_mistakes_in_yolo(line, message, tmp_path):
    put(DIVIDED["Ultralytics"](tmp_path) / "labels/val/a.txt", f"\n{line}")
    assert message in (found := problems(tmp_path)) and "val/a.txt" in found


def test_yolo_as_people_leave_it(tmp_path):
    DIVIDED["Ultralytics"](tmp_path)
    (tmp_path / "labels/train/c.txt").unlink()
    put(tmp_path / "labels/train/gone.txt", "")
    put(tmp_path / "labels/val/b.txt", "\ufeff\r\n0.0\t0.25 0.35  0.5 0.3 \r\n\r\n")
    dataset = opened(tmp_path)
    assert_true_objects(dataset, [*dataset.train, *dataset.val])
    warnings = problems(tmp_path, "warning")
    assert "count as background: c" in warnings and "no image for 1 label file" in warnings
    assert "masks need polygons" in problems(tmp_path, masks=True)
    assert opened(tmp_path, class_names="x,y").class_names == ["x", "y"]
    assert opened(tmp_path, class_names="dog,cat").category_ids == [1, 0]
    (tmp_path / "pets.yaml").unlink()
    assert opened(tmp_path).class_names == ["class_0", "class_1"]


def test_labelmes_shapes(tmp_path):
    def shape(kind, points, **more):
        return {"label": "cat", "shape_type": kind, "points": points, **more}

    patch = base64.b64encode(layouts.png(np.eye(3, dtype=np.uint8) * 255)).decode()
    shapes = [
        shape("rectangle", [[10, 8], [2, 3]]),
        shape("circle", [[20, 15], [26, 23]]),
        shape("polygon", [[0, 0], [4, 0], [4, 4], [0, 4]], group_id=1),
        shape("rectangle", [[30, 0], [34, 4]], group_id=1),
        shape("mask", [[5, 20], [7, 22]], mask=patch),
        shape("point", [[1, 1]]),
        shape("line", [[1, 1], [9, 9]]),
    ]
    put(DIVIDED["LabelMe"](tmp_path) / "val/a.json", json.dumps({"shapes": shapes}))
    put(tmp_path / "val/new.png", layouts.png(layouts.photo("a")))
    objects = opened(tmp_path, masks=True).val[0].objects
    boxes = [[2, 3, 10, 8], [10, 5, 30, 25], [0, 0, 34, 4], [5, 20, 8, 23]]
    np.testing.assert_allclose(objects.boxes, boxes, atol=1e-6)
    areas = [rle.area(each) for each in objects.masks()]
    np.testing.assert_allclose(areas, [40, np.pi * 100, 32, 3], rtol=0.02)
    warnings = problems(tmp_path, "warning")
    assert "Leaving out 2 points or lines" in warnings and "no label file: new" in warnings


def test_an_export_of_crowds_alone_stops_and_has_an_override(tmp_path):
    for path in DIVIDED["CVAT COCO"](tmp_path).glob("annotations/*"):
        path.write_text(path.read_text().replace('"iscrowd": 0', '"iscrowd": 1'))
    assert "data.crowds_as_objects=true" in problems(tmp_path, masks=True)
    assert not problems(tmp_path, masks=True, crowds_as_objects=True)


def test_a_rotated_photo_whose_labels_ignore_the_rotation_is_named(tmp_path):
    edit(
        DIVIDED["LabelMe"](tmp_path) / "val/a.json", '30, "imageWidth": 40', '40, "imageWidth": 30'
    )
    assert "val/a.png is 30x40 pixels, but upright it is 40x30" in problems(tmp_path)


@pytest.mark.parametrize(
    ("tool", "file"),
    [
        ("Ultralytics", "labels/val/a.txt"),
        ("Ultralytics", "pets.yaml"),
        ("Ultralytics", "images/val/a.png"),
        ("YOLO with lists", "val.txt"),
        ("LabelMe", "val/c.json"),
        ("LabelMe", "val/a.json"),
        ("CVAT VOC", "labelmap.txt"),
        ("CVAT VOC", "ImageSets/Main/Train.txt"),
    ],
)
def test_a_damaged_file_gives_data_or_our_error(tool, file, tmp_path):
    path = DIVIDED[tool](tmp_path, polygons=True) / file
    original, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(50):
        damaged, place = bytearray(original), random.integers(min(len(original), 250))
        damaged[place : place + random.integers(4)] = [random.choice(list(b'0-9"<]{:e/\n\0\xff'))]
        path.write_bytes(damaged)
        refused += bool(problems(tmp_path, masks=tool in exports.WITH_POLYGONS))
    assert refused > 5


def test_the_training_folder_stands_for_the_whole_export(tmp_path):
    DIVIDED["Roboflow YOLO"](tmp_path)
    for part in "train", "train/images":
        dataset = opened(tmp_path / part)
        assert (dataset.class_names, len(dataset.val)) == (exports.NAMES, 3)


def test_what_could_pair_labels_with_the_wrong_class_or_image_is_refused(tmp_path):
    lists = {"train/classes.txt": "cat\ndog", "val/classes.txt": "dog\ncat"}
    exports.per_image("{split}/{name}.png", "{split}/{name}.txt", exports.yolo_text, others=lists)(
        tmp_path / "1"
    )
    assert "list different classes" in problems(tmp_path / "1")
    edit(DIVIDED["Ultralytics"](tmp_path / "2") / "pets.yaml", "images/val", "images/vla")
    assert "val images in images/vla" in problems(tmp_path / "2")
    edit(
        DIVIDED["COCO at the top"](tmp_path / "3") / "val.json", "/home/media/b.png", "other/a.png"
    )
    assert "which is missing" in problems(tmp_path / "3")
    edit(DIVIDED["LabelMe"](tmp_path / "4") / "val/a.json", '"rectangle"', '"blob"')
    assert "shapes[0].shape_type" in problems(tmp_path / "4")


def test_a_typo_in_reordered_names_does_not_swap_yolos_classes(tmp_path):
    next(write for tool, write in DIVIDED.items() if "yolo" in tool.lower())(tmp_path)
    first, second = exports.NAMES
    with pytest.raises(UserError, match="the data's name for class 1"):
        opened(tmp_path, class_names=[second, first.upper()])
