"""Tables and folders as other tools leave them, which must be read as their authors meant."""

import numpy as np
import pytest

from tests.support.folders import check, lay_out, mask, photo, refusal, samples, save
from zoo import data
from zoo.config.tasks.classification import ClassificationData

SHUFFLED = [3, 5, 0, 4, 1, 2]


def labels(root):
    dataset = data.open_dataset(ClassificationData(dir=root, val_split="train"))
    return {record.name: dataset.class_names[record.label] for record in dataset.train}


@pytest.mark.parametrize(
    "heading",
    [",image_id,label", "Unnamed: 0,id,kind", "index,sample,label", "id,photo,kind", None],
)
def test_row_numbers_are_not_taken_for_images(heading, tmp_path):
    lay_out(tmp_path, **{"{n}.png": photo})
    rows = [f"{row},{n},{'ab'[n < 3]}" for row, n in enumerate(SHUFFLED)]
    save(tmp_path / "labels.csv", "\n".join([heading, *rows] if heading else rows))
    assert labels(tmp_path) == {f"{n}.png": "ab"[n < 3] for n in range(6)}


@pytest.mark.parametrize(
    "cells", [["bär", "ba\u0308r", "ox"], ["1", "1.0", "1e+00", "\uff11", "2"]]
)
def test_spellings_of_one_label_are_one_class(cells, tmp_path):
    lay_out(tmp_path, **{"{n}.png": photo})
    save(tmp_path / "a.csv", "\n".join(["id,label", *(f"{n}.0,{e}" for n, e in enumerate(cells))]))
    read = labels(tmp_path)
    assert len(set(read.values())) == 2 and read["0.png"] == read["1.png"]


@pytest.mark.parametrize("cell", ["NaN", "#DIV/0!"])
def test_a_missing_value_is_no_class(cell, tmp_path):
    lay_out(tmp_path, **{"{n}.png": photo})
    save(tmp_path / "a.csv", f"file,label\n0.png,0\n1.png,{cell}\n2.png,1")
    assert f"line 3, has '{cell}' in place of a label" in refusal("classification", tmp_path)


def test_class_files_in_capitals_and_an_empty_list(tmp_path):
    lay_out(tmp_path, **{"images/{n}.png": photo, "masks/{n}.png": mask})
    save(tmp_path / "Classes.TXT", "soil\nant\nbee")
    save(tmp_path / "splits/val.txt", "")
    dataset = check("segmentation", tmp_path)
    assert dataset.class_names == ["soil", "ant", "bee"] and "val.txt is not used" in dataset.notes


def test_an_index_may_name_the_images(tmp_path):
    lay_out(tmp_path, **{"{n}.png": photo})
    save(tmp_path / "labels.csv", "\n".join([",label", *(f"{n},{SHUFFLED[n]}" for n in range(6))]))
    assert labels(tmp_path) == {f"{n}.png": str(SHUFFLED[n]) for n in range(6)}


@pytest.mark.parametrize("cell", ["{word}/{n}.png", "D:\\old\\{word}\\{n}", "{n}.png"])
def test_names_that_repeat_in_several_folders(cell, tmp_path):
    places = [(word, n) for word in ("oak", "fir", "yew") for n in range(2)]
    for number, (word, n) in enumerate(places):
        save(tmp_path / word / f"{n}.png", photo(number))
    rows = (f"{cell.format(word=word, n=n)},{word}" for word, n in places)
    save(tmp_path / "labels.csv", "\n".join(["file,label", *rows]))
    assert labels(tmp_path) == {f"{word}/{n}.png": word for word, n in places}


@pytest.mark.parametrize("kinds", [["labelIds"], ["labelIds", "instanceIds"], ["labelTrainIds"]])
def test_cityscapes_names_in_other_folders(kinds, tmp_path):
    ids = np.array([0, 13, 255] if "labelTrainIds" in kinds else [7, 26, 0], np.uint8)
    files = {f"{{split}}_label/a_{{n}}_gtFine_{kind}.png": lambda n: ids[mask(n)] for kind in kinds}
    lay_out(tmp_path, **{"{split}_img/a_{n}_leftImg8bit.png": photo}, **files)
    dataset = check("segmentation", tmp_path)
    assert [dataset.class_names[n] for n in (0, 13)] == ["road", "car"]
    for number, sample in samples(dataset).items():
        np.testing.assert_array_equal(sample["mask"], np.array([0, 13, 255])[mask(number)])


def test_cityscapes_instances_in_other_folders(tmp_path):
    ids = np.array([7, 26000, 24003], np.uint16)
    files = {
        "{split}_img/a_{n}_leftImg8bit.png": photo,
        "{split}_label/a_{n}_gtFine_instanceIds.png": lambda n: ids[mask(n)],
        "{split}_label/a_{n}_gtFine_labelIds.png": lambda n: np.uint8([7, 26, 24])[mask(n)],
    }
    dataset = check("panoptic", lay_out(tmp_path, **files))
    assert [dataset.class_names[n] for n in (0, 13, 11)] == ["road", "car", "person"]
    assert len(dataset.val) == 2
    for number, sample in samples(dataset).items():
        np.testing.assert_array_equal(sample["mask"], np.array([0, 13, 11])[mask(number)])
        np.testing.assert_array_equal(sample["instances"], np.array([0, 1, 4])[mask(number)])


@pytest.mark.parametrize("recipe", ["segmentation", "detection"])
def test_the_check_names_the_folder_of_labels_that_it_chose(recipe, tmp_path):
    notes = {"Annotation/p{n}.txt": lambda n: f"Notes on picture {n}"}
    lay_out(tmp_path, **{"PNGImages/p{n}.png": photo, "PedMasks/p{n}_mask.png": mask}, **notes)
    assert "The labels are taken from PedMasks/" in check(recipe, tmp_path).notes


def test_masks_beside_their_images_in_subfolders(tmp_path):
    lay_out(tmp_path, **{"{split}/{word}/{n}.png": photo, "{split}/{word}/{n}_seg.png": mask})
    for path in list(tmp_path.glob("val/*/*")):
        path.rename(tmp_path / "val" / path.name)
    dataset = check("segmentation", tmp_path)
    assert len(dataset.val) == 2
    for number, sample in samples(dataset).items():
        np.testing.assert_array_equal(sample["mask"], mask(number))


@pytest.mark.parametrize(
    "line",
    ["1,0.5,0.25,0.1,0.2", "1, 0.5, 0.25, 0.1, 0.2,", "1 0,5 0,25 0,1 0,2", "1;0,5;0,25;0,1;0,2"],
)
def test_commas_in_yolo_lines(line, tmp_path):
    lay_out(tmp_path, **{"images/{n}.png": photo, "labels/{n}.txt": lambda _: line})
    dataset = check("detection", tmp_path)
    np.testing.assert_allclose(dataset.train[0].objects.boxes, [[27, 6, 33, 14]], atol=1e-4)
    assert ("read as decimal points" in dataset.notes) == ("." not in line)


def test_commas_that_may_be_either_are_refused(tmp_path):
    lay_out(tmp_path, **{"images/{n}.png": photo, "labels/{n}.txt": lambda _: "0,0,1,0,1,0,1,0,1"})
    assert "commas may be decimal points" in refusal("detection", tmp_path)


@pytest.mark.parametrize("path", ["/Users/ann/project/set", "C:\\data\\set", "../datasets/set"])
def test_a_yaml_whose_path_ends_in_a_folder_beside_it(path, tmp_path):
    files = {"set/{split}/images/{n}.png": photo, "set/{split}/labels/{n}.txt": lambda _: ""}
    lay_out(tmp_path, **files)
    save(tmp_path / "set/train/labels/0.txt", "0 0.5 0.5 0.2 0.2")
    save(tmp_path / "set/val/labels/4.txt", "0 0.5 0.5 0.2 0.2")
    save(
        tmp_path / "data.yaml", f"path: {path}\ntrain: train/images\nval: val/images\nnames: [ant]"
    )
    dataset = check("detection", tmp_path)
    assert (len(dataset.train), len(dataset.val), dataset.class_names) == (4, 2, ["ant"])
