"""CSV files of boxes, as pandas and spreadsheets save them."""

import pytest

from tests.support.folders import boxes, check, lay_out, photo, refusal, samples, save
from zoo.data.readers.exports import image_index


def table(heading, row, numbers=range(6)):
    rows = (row.format(n=n, index=5 - n, box=",".join(map(str, boxes(n)[0]))) for n in numbers)
    return "\n".join([heading, *rows])


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        (",image_id", "{index},{n}"),
        ("Unnamed: 0,id", "{index},{n}"),
        ("id,photo", "{index},{n}.png"),
        ("id,name", "{index},{n}.png"),
        ("image_id,file_name", "{index},{n}.png"),
    ],
)
def test_a_row_number_is_neither_the_image_nor_the_class(heading, row, tmp_path):
    root = lay_out(tmp_path, **{"images/{n}.png": photo})
    save(root / "boxes.csv", table(f"{heading},x1,y1,x2,y2", row + ",{box}"))
    dataset = check("detection", root)
    assert dataset.class_names == ["object"] and "Unnamed" not in dataset.notes
    assert all(each["boxes"].tolist() == boxes(n)[:1] for n, each in samples(dataset).items())


@pytest.mark.parametrize(
    ("row", "message"),
    [("{n}.png,b\xe9e,{box}", "not UTF-8"), ("{index},{n}.png,ant,{box}", "line 2 does not fit")],
)
def test_a_faulty_validation_table_is_not_passed_over(row, message, tmp_path):
    root, heading = lay_out(tmp_path, **{"images/{n}.png": photo}), "file,class,x1,y1,x2,y2"
    save(root / "train.csv", table(heading, "{n}.png,ant,{box}", range(4)))
    (root / "val.csv").write_bytes(table(heading, row, [4, 5]).encode("latin-1"))
    assert message in (said := refusal("detection", root)) and "val.csv" in said


def test_a_name_in_many_folders_is_found_without_comparing_them_all(tmp_path, monkeypatch):
    paths = [tmp_path / f"clip{number}/frame.png" for number in range(50)]
    for path in paths:
        save(path, "")
    index, compared = image_index.ImageIndex(tmp_path), []
    monkeypatch.setattr(image_index, "below", lambda *pair: compared.append(pair) or "")
    assert [index.find(f"C:\\old\\clip{n}\\frame.jpg", tmp_path, "all") for n in range(50)] == paths
    assert not any(index.find(f"{n}/frame.png", tmp_path, "all") for n in range(50))
    assert len(compared) <= 2 * len(paths)


def test_doubtful_numbers_and_spellings_are_named(tmp_path):
    root = lay_out(tmp_path, **{"images/{n}.png": photo})
    clean = table("file,class,x1,y1,x2,y2", "{n}.png,ant,{box}")
    save(root / "boxes.csv", clean + '\n0.png,Ant,"1,024",5,30,30')
    assert "line 8: 1,024 may have a thousands separator" in refusal("detection", root)
    save(root / "boxes.csv", clean + '\n0.png,Ant,"1,024",5,"30,5",30')
    assert "'Ant' and 'ant'" in check("detection", root).notes


@pytest.mark.parametrize("heading", ["split", "data set", "usage"])
@pytest.mark.parametrize("third", ["test", "holdout"])
def test_a_column_of_splits_is_followed(heading, third, tmp_path):
    root = lay_out(tmp_path, **{"images/{n}.png": photo})
    splits = ["train", "train", "train", "valid", "valid", third]
    rows = (f"{n}.png,ant,5,5,20,20,{split}" for n, split in enumerate(splits))
    save(root / "boxes.csv", "\n".join([f"file,class,x1,y1,x2,y2,{heading}", *rows]))
    dataset = check("detection", root)
    assert [record.name for record in dataset.train] == ["0", "1", "2"]
    assert [record.name for record in dataset.val] == ["3", "4"]
    held = check("detection", root, f"--set=data.val_split={third}")
    assert [record.name for record in held.val] == ["5"]


def test_runs_may_be_longer_than_a_usual_cell(tmp_path):
    root = lay_out(tmp_path, **{"images/{n}.png": photo})
    runs = (" " * 200).join(f"{start} 1" for start in range(1, 2000, 2))
    save(root / "masks.csv", table("ImageId,EncodedPixels", "{n}.png," + runs))
    assert samples(check("segmentation", root))[0]["mask"].sum() == 1000
