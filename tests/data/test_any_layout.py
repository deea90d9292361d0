"""Layouts that no list of folder names knows: by patterns, by a look at the files, and by lists."""

import json

import numpy as np
import pytest
from zoo_recipes import segmentation_voc

from tests.support.folders import (
    SPLITS,
    advice,
    boxes,
    check,
    lay_out,
    mask,
    photo,
    refusal,
    samples,
    save,
)
from zoo import data
from zoo.data.check.usable import require_usable
from zoo.data.readers.layout.patterns import Pattern


def assert_masks(dataset, expected=mask):
    for number, sample in samples(dataset).items():
        np.testing.assert_array_equal(sample["mask"], expected(number))


@pytest.mark.parametrize(
    ("text", "path", "fields"),
    [
        ("a/{split}/{name}.jpg", "val/x/y.z.JPG", {"split": "val", "name": "x/y.z"}),
        ("{name}", "y.z.png", {"name": "y.z"}),
        ("{name}/img/{name}.*", "k/img/k.tif", {"name": "k"}),
        ("{name}/img/{name}.*", "k/img/m.tif", None),
        ("**/{name}_m?.png", "a/b/c_m1.png", {"name": "c"}),
        ("[a] (1)+{name}.png", "[a] (1)+b.png", {"name": "b"}),
        ("*/{name}.png", "b.png", None),
        ("{name}_*.tif", "eye_01_MA.tif", {"name": "eye_01"}),
    ],
)
def test_patterns(text, path, fields):
    assert Pattern(text).fields_of(path) == fields


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("Rohdaten/{split}/{word}.png", "Soll/{split}/{word}.png"),
        ("x_{split}/scan{n:03d}.jpg", "y_{split}/truth{n:03d}.png"),
        ("{split}/{word}.jpg", "{split}/{word}.png"),
        ("{split}/cell {n}.png", "{split}/cell {n} outlined.png"),
        ("{split}/case_{n}/ct.png", "{split}/case_{n}/organs.png"),
        (
            "deep/er/{split}/rgb/city{n}/a_{n}_left.png",
            "deep/er/{split}/fine/city{n}/a_{n}_ids.png",
        ),
        ("images/{split}/t_{n}_pre.png", "masks/{split}/t_{n}_pre_target.png"),
        ("{split}/A/{word}.png", "{split}/B/{word}.png"),
        ("S-9_{split}_Data/S_{n}.jpg", "S-9_{split}_Part_One_Of_The_Truth/S_{n}_outline.png"),
    ],
)
def test_one_pairing_is_taken_and_its_flags_say_the_same(images, labels, tmp_path):
    root = lay_out(tmp_path, **{images: photo, labels: mask})
    guessed = check("segmentation", root)
    named = check("segmentation", root, *advice(guessed.notes))
    assert "known one" not in named.notes
    for dataset in guessed, named:
        assert (len(dataset.train), len(dataset.val)) == (4, 2)
        assert_masks(dataset)


def test_two_pairings_are_both_offered(tmp_path):
    flipped = {
        "raw/{word}.png": photo,
        "anna/{word}.png": mask,
        "ben/{word}.png": lambda n: mask(n)[::-1],
    }
    lines = refusal("segmentation", lay_out(tmp_path, **flipped)).splitlines()
    assert "  6 .png in raw/ (ash.png, elm tree.png, fir.png and 3 more)" in lines
    (anna,), (ben,) = (
        [each for each in lines if f"--labels='{n}/" in each] for n in ("anna", "ben")
    )
    assert_masks(check("segmentation", tmp_path, *advice(anna)))
    assert_masks(check("segmentation", tmp_path, *advice(ben)), flipped["ben/{word}.png"])


def test_parts_with_the_same_names_join_by_the_flags_offered(tmp_path):
    for number in range(6):
        for folder, content in ("images", photo), ("masks", mask):
            save(tmp_path / f"Tile {number // 2}/{folder}/part_{number % 2}.png", content(number))
    assert_masks(check("segmentation", tmp_path, *advice(refusal("segmentation", tmp_path))))


def test_a_folder_for_each_patient_with_masks_beside_its_slices(tmp_path):
    for number in range(6):
        start = tmp_path / f"P_{number // 3}7/P_{number // 3}7_{number % 3}"
        save(start.with_suffix(".png"), photo(number))
        save(start.with_name(f"{start.name}_mask.png"), mask(number))
    assert_masks(check("segmentation", tmp_path, *advice(refusal("segmentation", tmp_path))))


def test_a_file_for_each_object(tmp_path):
    each = {
        f"id{{n}}/masks/{{word}}{k}.png": lambda n, k=k: np.uint8(255) * (mask(n) == k)
        for k in (1, 2)
    }
    root = lay_out(tmp_path, **each, **{"id{n}/images/id{n}.png": photo})
    flags = advice(refusal("segmentation", root))
    assert_masks(check("segmentation", root, *flags), lambda n: mask(n) > 0)
    for number, sample in samples(check("detection", root, *flags)).items():
        assert sample["boxes"].tolist() == boxes(number)


def test_a_field_of_view_is_not_trained_on(tmp_path):
    view = np.pad(np.full((30, 50), 255, np.uint8), 5)
    root = lay_out(
        tmp_path, **{"images/{n}.png": photo, "mask/{n}.png": lambda _: view, "drawn/{n}.png": mask}
    )
    assert_masks(check("segmentation", root, *advice(refusal("segmentation", root))))
    lay_out(root, **{"mask/{n}.png": mask})
    assert "--labels='drawn/{name}.png'" in check("segmentation", root).notes


def test_patterns_that_pair_nothing_are_told_what_would(tmp_path):
    root = lay_out(tmp_path, **{"raw/{n}.png": photo, "gold/{n}.png": mask})
    message = refusal("segmentation", root, "--images=raw/{name}.png", "--labels=god/{name}.png")
    assert_masks(check("segmentation", root, *advice(message.splitlines()[-1])))
    assert "{name}" in refusal("segmentation", root, "--images=raw/*.png", "--labels=gold/*.png")
    assert "both" in refusal("segmentation", root, "--images=raw/{name}.png")


@pytest.mark.parametrize(
    ("train", "val", "line"),
    [
        ("train.txt", "val.txt", "{n}"),
        ("splits/train_list.txt", "splits/valid_list.txt", "C:\\data\\images\\{n}.png"),
        ("train2017.csv", "val2017.csv", "{n}.png,cat"),
        ("../train.txt", "../val.txt", "images/{n}.png masks/{n}.png"),
        ("meta/sets/training.txt", "meta/sets/validation.txt", "{n} 7 1"),
    ],
)
def test_split_lists_are_honoured_wherever_they_lie(train, val, line, tmp_path):
    root = lay_out(tmp_path / "set", **{"images/{n}.png": photo, "masks/{n}.png": mask})
    save(root / train, "\n".join(line.format(n=n) for n in (5, 1, 3)))
    save(root / val, "\n".join(line.format(n=n) for n in (0, 2, 9)))
    dataset = check("segmentation", root)
    assert [[r.name for r in each] for each in (dataset.train, dataset.val)] == [[*"513"], [*"02"]]
    assert "lists 1 image that is unlabelled" in dataset.notes and "images/4.png" in dataset.notes


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("train_log.txt", "1\n2"),
        ("train.txt", "1 0.8\n2 0.7"),
        ("../train.txt", "other/images/1.png"),
    ],
)
def test_other_text_is_no_split_list(name, text, tmp_path):
    root = lay_out(tmp_path / "set", **{"images/{n}.png": photo, "masks/{n}.png": mask})
    save(tmp_path / "other/images/1.png", photo(9))
    save(root / name, text)
    assert_masks(check("segmentation", root))


def test_of_several_folds_none_is_guessed(tmp_path):
    root = lay_out(tmp_path, **{"images/{n}.png": photo, "masks/{n}.png": mask})
    for fold, (train, val) in enumerate([("0\n1", "2"), ("3\n4\n5", "1")]):
        save(root / f"fold{fold}/train.txt", train)
        save(root / f"fold{fold}/val.txt", val)
    assert len(check("segmentation", root, *advice(check("segmentation", root).notes)).train) == 2
    flags = "--set=data.train_split=fold1/train", "--set=data.val_split=fold1/val"
    assert [each.name for each in check("segmentation", root, *flags).train] == [*"345"]


@pytest.mark.parametrize(
    ("source", "target", "is_named"),
    [
        ("{split}A/{n}.png", "{split}B/{n}.png", True),
        ("input/{split}/{word}.png", "target/{split}/{word}.png", True),
        ("{split}_img/{n}.png", "{split}_label/{n}.png", False),
        ("{split}/edges/{n}.png", "{split}/shoes/{n}.png", False),
    ],
)
def test_pairs_in_two_folders_are_not_cut_in_half(source, target, is_named, tmp_path):
    root, flags = lay_out(tmp_path, **{source: mask, target: photo}), ["--model_name=Pix2Pix"]
    if not is_named:
        (line,) = (
            e for e in refusal("gan", root, *flags).splitlines() if f"--images='{source[:10]}" in e
        )
        flags += advice(line)
    dataset = check("gan", root, *flags)
    assert len(dataset.val) == SPLITS.count("val")
    for number, sample in samples(dataset).items():
        np.testing.assert_array_equal(sample["source"][..., 0], mask(number))


def test_each_file_is_used_or_counted_under_a_reason(tmp_path, caplog):
    root = lay_out(
        tmp_path / "data", **{"{split}/images/{n}.png": photo, "{split}/masks/{n}.png": mask}
    )
    save(root / "test/images/9.png", photo(9))
    save(root / "rejected/7.png", photo(7))
    for name in "classes.txt", "README.md", ".git/a/b", "old/run/data_report.json", "boxes.json":
        save(root / name, "ground\nant\nbee")
    caplog.set_level("INFO", "zoo")
    config = segmentation_voc.command_line.parse([f"--data_dir={root}"])
    require_usable(data.open_dataset(config.data), config.data, tmp_path / "report.json")
    files = json.loads((tmp_path / "report.json").read_text())["files"]
    assert {reason: entry["examples"] for reason, entry in files["others"].items()} == {
        "files of unused splits": ["test/images/9.png"],
        "unused pictures": ["rejected/7.png"],
        "unused files that may hold labels": ["boxes.json"],
        "class lists, split lists or settings files": ["classes.txt"],
        "files of other types": ["README.md"],
        "hidden or system files": [".git/a/b"],
        "files of training runs": ["old/run/data_report.json"],
    }
    assert "12 files used; " in caplog.text and "; 1 unused picture; " in caplog.text
    others = {reason: entry["count"] for reason, entry in files["others"].items()}
    assert files["used"] + sum(others.values()) == sum(each.is_file() for each in root.rglob("*"))
    notes = check("segmentation", root).notes
    assert "rejected/7.png" in notes and "boxes.json" in notes and "9.png" not in notes
