"""Splits that show only in paths, in a table's column or in lists, for every task and format."""

import json

import pytest

from tests.support.folders import mask, photo, save
from zoo import data
from zoo.config.sections.data import DetectionData, GanData, PanopticData, SegmentationData
from zoo.config.tasks.classification import ClassificationData
from zoo.data.check.inventory import inventory
from zoo.errors import UserError

SPLITS = ["train"] * 4 + ["valid"] * 2 + ["test"] * 2
EXPECTED = [[0, 1, 2, 3], [4, 5]]
YOLO = "0 0.5 0.5 0.2 0.2"


def numbers(config, **options):
    dataset = data.open_dataset(config, **options)
    stems = ([record.image_file.stem for record in part] for part in (dataset.train, dataset.val))
    return [sorted(int("".join(filter(str.isdigit, stem))) for stem in own) for own in stems]


def photos(root, pattern, splits=SPLITS):
    names = [pattern.format(n=n, split=split) for n, split in enumerate(splits)]
    for number, name in enumerate(names):
        save(root / name, photo(number))
    return names


def table(path, heading, rows):
    save(path, "\n".join([heading, *rows]))


def classes_csv(root, names):
    table(root / "labels.csv", "file,label", (f"{e},{'ab'[n % 2]}" for n, e in enumerate(names)))


def boxes_csv(root, names):
    table(root / "labels.csv", "file,class,xmin,ymin,xmax,ymax", (f"{e},a,1,2,9,9" for e in names))


def runs_csv(root, names):
    table(root / "labels.csv", "ImageId,EncodedPixels", (f"{name},3 5" for name in names))


def coco(root, names, category="train"):
    document = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
        "annotations": [
            {"id": n, "image_id": n, "category_id": 1, "bbox": [1, 2, 8, 7]}
            for n in range(len(names))
        ],
        "categories": [{"id": 1, "name": category}],
    }
    save(root / "export.json", json.dumps(document))


def cvat(root, names):
    shape = '<polygon label="a" points="1,1;9,1;9,9"/>'
    images = "".join(f'<image name="{e}" width="60" height="40">{shape}</image>' for e in names)
    save(root / "annotations.xml", f"<annotations>{images}</annotations>")


def masks(root, names):
    for number, name in enumerate(names):
        save(root / name.replace("images", "masks", 1), mask(number))


def yolo(root, names):
    for name in names:
        save(root / name.replace("images", "labels", 1).replace(".png", ".txt"), YOLO)


FORMATS = [
    (ClassificationData, classes_csv),
    (DetectionData, boxes_csv),
    (DetectionData, coco),
    (DetectionData, yolo),
    (SegmentationData, runs_csv),
    (SegmentationData, masks),
    (PanopticData, cvat),
    (GanData, lambda *_: None),
]


@pytest.mark.parametrize(("settings", "write"), FORMATS)
@pytest.mark.parametrize("way", ["folders", "file names", "column", "lists"])
def test_every_format_is_divided_in_every_way(settings, write, way, tmp_path):
    root = tmp_path / "test" / "val" / "pets"  # What lies above the data does not count.
    patterns = {"folders": "images/farm/{split}/{n}.png", "file names": "images/{split}_{n}.png"}
    write(root, names := photos(root, patterns.get(way, "images/{n}.png")))
    if way == "column":
        table(
            root / "meta/info.csv",
            ",data set,id",
            (f"{7 - n},{s},{n}" for n, s in enumerate(SPLITS)),
        )
    for split in set(SPLITS) if way == "lists" else ():
        lines = (name for name, own in zip(names, SPLITS, strict=True) if own == split)
        save(root / f"a/b/c/d/{split}.txt", "\n".join(lines))
    assert numbers(settings(dir=root)) == EXPECTED
    assert numbers(settings(dir=root, val_split="test"))[1] == [6, 7]


@pytest.mark.parametrize(
    ("heading", "train", "val"),
    [
        ("data set", "Train", "Valid"),
        ("split", "train", "holdout"),
        ("is_valid", "False", "True"),
        ("Validation", "0", "1"),
    ],
)
@pytest.mark.parametrize("has_boxes", [False, True])
def test_a_label_files_own_column(heading, train, val, has_boxes, tmp_path):
    names = photos(tmp_path, "{n}.png", SPLITS[:6])
    box = ",1,2,9,9" * has_boxes
    rows = (f"{e},{'ab'[n % 2]},{train if n < 4 else val}{box}" for n, e in enumerate(names))
    table(tmp_path / "labels.csv", f"file,type,{heading}" + ",x1,y1,x2,y2" * has_boxes, rows)
    assert numbers((DetectionData if has_boxes else ClassificationData)(dir=tmp_path)) == EXPECTED


@pytest.mark.parametrize(
    ("heading", "yes", "no"), [("file,label,test", "1", "0"), ("", "test", "train")]
)
def test_rows_marked_as_test_are_not_trained_on(heading, yes, no, tmp_path):
    names = photos(tmp_path, "{n}.png")
    rows = (f"{e},{'ab'[n % 2]},{yes if n < 2 else no}" for n, e in enumerate(names))
    table(tmp_path / "labels.csv", heading, rows)
    train, test = numbers(ClassificationData(dir=tmp_path, val_split="test"))
    assert (train, test) == ([2, 3, 4, 5, 6, 7], [0, 1])


def test_rows_to_hold_out_are_not_trained_on_in_a_file_called_train(tmp_path):
    names = photos(tmp_path, "{n}.png")
    rows = (
        f"{e},{s.replace('test', 'holdout')},1,2,9,9" for e, s in zip(names, SPLITS, strict=True)
    )
    table(tmp_path / "train.csv", "file,split,x1,y1,x2,y2", rows)
    assert numbers(DetectionData(dir=tmp_path)) == EXPECTED
    assert numbers(DetectionData(dir=tmp_path, val_split="holdout"))[1] == [6, 7]


def test_an_unused_split_is_named_and_not_trained_on(tmp_path, caplog):
    caplog.set_level("INFO", "zoo")
    coco(tmp_path, photos(tmp_path, "{split}/{n}.png", ["farm"] * 6 + ["test"] * 2))
    (tmp_path / "export.json").rename(tmp_path / "train.json")
    dataset = data.open_dataset(DetectionData(dir=tmp_path))
    assert {record.image.parent.name for record in (*dataset.train, *dataset.val)} == {"farm"}
    assert "The split test (2 images) is not used" in caplog.text
    files, warnings = inventory(dataset, tmp_path)
    assert files["others"]["files of unused splits"]["count"] == 2 and not warnings
    assert numbers(DetectionData(dir=tmp_path, val_split="all"))[1] == list(range(8))


@pytest.mark.parametrize("classes", [("bus", "train"), ("train", "test"), ("valid", "invalid")])
@pytest.mark.parametrize("pattern", ["images/{split}/{n}.png", "{split}_{n}.png"])
def test_a_class_is_not_taken_for_a_split(classes, pattern, tmp_path):
    names = photos(tmp_path, pattern, classes * 4)
    table(tmp_path / "a.csv", "file,label", (f"{e},{classes[n % 2]}" for n, e in enumerate(names)))
    dataset = data.open_dataset(ClassificationData(dir=tmp_path))
    for part in dataset.train, dataset.val:
        assert {record.label for record in part} == {0, 1}
    assert len(dataset.train) + len(dataset.val) == 8


@pytest.mark.parametrize(
    "words", [("valid", "invalid"), ("test", "control"), ("train", "test tube")]
)
@pytest.mark.parametrize("pattern", ["images/{split}/{n}.png", "{split}_{n}.png"])
def test_nor_is_a_word_that_marks_a_class_of_another_name(words, pattern, tmp_path):
    classes_csv(tmp_path, photos(tmp_path, pattern, words * 4))
    for part in numbers(ClassificationData(dir=tmp_path)):
        assert {number % 2 for number in part} == {0, 1}


@pytest.mark.parametrize(
    "statuses", [["valid"] * 8, ["valid"] * 6 + [""] * 2, ["train", "bus"] * 4]
)
def test_a_column_that_says_something_else_divides_nothing(statuses, tmp_path):
    classes_csv(tmp_path, names := photos(tmp_path, "{n}.png"))
    undivided = numbers(ClassificationData(dir=tmp_path))
    rows = (f"{name},{'ab'[n % 2]},{statuses[n]}" for n, name in enumerate(names))
    table(tmp_path / "labels.csv", "file,label,status", rows)
    assert numbers(ClassificationData(dir=tmp_path)) == undivided


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("group", [*SPLITS[:7], "excluded"]), ("split", ["TRAIN", "Train", *SPLITS[2:]])],
)
def test_a_column_may_have_other_words_and_any_case(heading, cells, tmp_path):
    rows = (f"{name},a,{cells[n]},1,2,9,9" for n, name in enumerate(photos(tmp_path, "{n}.png")))
    table(tmp_path / "labels.csv", f"file,class,{heading},x1,y1,x2,y2", rows)
    assert numbers(DetectionData(dir=tmp_path)) == EXPECTED


@pytest.mark.parametrize("train", ["Train", "default"])
@pytest.mark.parametrize("val", ["Validation", "holdout"])
def test_cvats_subsets(train, val, tmp_path):
    subsets = [train] * 4 + [val] * 2 + ["Test"] * 2
    images = (
        f'<image name="{name}" subset="{subset}" width="60" height="40">'
        '<box label="a" xtl="1" ytl="1" xbr="9" ybr="9"/></image>'
        for name, subset in zip(photos(tmp_path, "images/{n}.png"), subsets, strict=True)
    )
    save(tmp_path / "annotations.xml", f"<annotations>{''.join(images)}</annotations>")
    assert numbers(DetectionData(dir=tmp_path)) == EXPECTED


def test_a_table_of_all_images_is_not_the_training_split(tmp_path):
    classes_csv(tmp_path, names := photos(tmp_path, "{n}.png", SPLITS[:6]))
    table(tmp_path / "val.csv", "file,label", ["4.png,a", "5.png,b"])
    with pytest.raises(UserError, match="0 matches for the split 'train'"):
        numbers(ClassificationData(dir=tmp_path))
    classes_csv(tmp_path, names[:4])
    assert numbers(ClassificationData(dir=tmp_path)) == EXPECTED


def test_an_image_may_be_deleted_with_its_labels_from_yolos_lists(tmp_path):
    yolo(tmp_path, names := photos(tmp_path, "images/{n}.png", SPLITS[:6]))
    save(tmp_path / "train.txt", "\n".join(f"./{name}" for name in names[:4]))
    save(tmp_path / "val.txt", "\n".join(f"./{name}" for name in names[4:]))
    save(tmp_path / "data.yaml", "train: train.txt\nval: val.txt\nnames: [fish]")
    for path in list(tmp_path.glob("*/[14].*")):
        path.unlink()
    assert numbers(DetectionData(dir=tmp_path)) == [[0, 2, 3], [5]]
    assert "./images/1.png" in data.open_dataset(DetectionData(dir=tmp_path)).notes[0]
    for path in list(tmp_path.glob("*/5.*")):
        path.unlink()
    with pytest.raises(UserError, match=r"val\.txt leads to no image.*remove the line for val"):
        numbers(DetectionData(dir=tmp_path))
    save(tmp_path / "data.yaml", "train: train.txt\nnames: [fish]")
    train, val = numbers(DetectionData(dir=tmp_path))
    assert val and sorted(train + val) == [0, 2, 3]


def test_splits_within_class_folders(tmp_path):
    for number, split in enumerate(SPLITS):
        save(tmp_path / ["bus", "tram"][number % 2] / split / f"{number}.png", photo(number))
    assert numbers(ClassificationData(dir=tmp_path)) == EXPECTED


def test_a_list_of_unlabelled_test_images_takes_none_of_ours(tmp_path):
    classes_csv(tmp_path, photos(tmp_path, "photos/{n}.png"))
    photos(tmp_path, "test/{n}.png", SPLITS[:3])
    save(tmp_path / "test.txt", "0\n1\n2")
    assert sum(map(len, numbers(ClassificationData(dir=tmp_path)))) == 8


def test_lists_may_leave_out_the_marks_of_file_names_and_list_only_tests(tmp_path):
    for number in range(8):
        save(tmp_path / f"imgs/{number}_img.png", photo(number))
        save(tmp_path / f"gts/{number}_gt.png", mask(number))
    save(tmp_path / "splits/test.txt", "6\n7")
    train, val = numbers(SegmentationData(dir=tmp_path))
    assert sorted(train + val) == list(range(6))
    save(tmp_path / "splits/val.txt", "4\n5")
    assert numbers(SegmentationData(dir=tmp_path)) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("val.csv", "file,class,xmin,ymin,xmax,ymax\n5.png,bär,1,2,9,9", "not UTF-8"),
        ("val.txt", "4\n5\nbär", "not UTF-8"),
        ("val.json", '{"images": [{"id": 1, "file_n', "not valid JSON"),
    ],
)
def test_damaged_validation_labels_are_not_passed_over(name, content, cause, tmp_path):
    names = photos(tmp_path, "{n}.png")
    (coco if name == "val.json" else boxes_csv)(tmp_path, names)
    for path in [*tmp_path.glob("export.json"), *tmp_path.glob("labels.csv")]:
        path.rename(path.with_stem("train"))
    (tmp_path / name).write_bytes(content.encode("latin-1"))
    with pytest.raises(UserError, match=f"{name} is {cause}"):
        numbers(DetectionData(dir=tmp_path))


def test_a_validation_table_may_have_a_huge_cell_but_no_open_quote(tmp_path):
    photos(tmp_path, "{n}.png", SPLITS[:6])
    table(tmp_path / "train.csv", "file,label", (f"{n}.png,{n % 2}" for n in range(4)))
    table(tmp_path / "val.csv", "file,label,note", [f"4.png,0,{'x' * 200_000}", "5.png,1,"])
    assert numbers(ClassificationData(dir=tmp_path)) == EXPECTED
    table(tmp_path / "val.csv", "file,label,note", ['4.png,0,"big', "5.png,1,"])
    with pytest.raises(UserError, match=r"val\.csv, line 2, opens a quote"):
        numbers(ClassificationData(dir=tmp_path))


@pytest.fixture
def roboflow(tmp_path):
    yolo(tmp_path, photos(tmp_path, "{split}/images/{n}.png"))
    save(tmp_path / "data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [fish]")
    return tmp_path


def test_a_split_that_the_yaml_does_not_list(roboflow):
    for rules in 1, 2:
        config = DetectionData(dir=roboflow, val_split="test", split_rules=rules)
        assert numbers(config) == [[0, 1, 2, 3], [6, 7]]
    save(roboflow / "data.yaml", "train: train/images\nnames: [fish]")
    assert numbers(DetectionData(dir=roboflow)) == EXPECTED
    assert numbers(DetectionData(dir=roboflow, split_rules=1)) == [[0, 1, 2], [3]]


@pytest.mark.parametrize("folder", ["test", "test/images"])
@pytest.mark.parametrize("has_yaml", [True, False])
def test_a_splits_folder_keeps_the_class_names_above_it(folder, has_yaml, roboflow):
    if not has_yaml:
        (roboflow / "data.yaml").unlink()
        save(roboflow / "classes.txt", "fish")
    dataset = data.open_dataset(DetectionData(dir=roboflow / folder, val_split="test"), train=False)
    assert dataset.class_names == ["fish"] and len(dataset.val) == 2


def test_a_split_of_masks_keeps_them_too(tmp_path):
    masks(tmp_path, photos(tmp_path, "{split}/images/{n}.png"))
    save(tmp_path / "classes.txt", "soil\nant\nbee")
    assert data.open_dataset(SegmentationData(dir=tmp_path / "test")).class_names[2] == "bee"


@pytest.mark.parametrize("folder", ["test", "mine"])
def test_the_names_of_another_data_set_are_not_taken(folder, tmp_path):
    for name in folder, "other":
        yolo(tmp_path / name, photos(tmp_path / name, "images/{n}.png", SPLITS[:3]))
    save(tmp_path / "data.yaml", "train: other/images\nnames: [fish]")
    save(tmp_path / "classes.txt", "fish")
    assert data.open_dataset(DetectionData(dir=tmp_path / folder)).class_names == ["class_0"]
