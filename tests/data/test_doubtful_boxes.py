"""The check names boxes that are doubled, have two classes or are tiny."""

import dataclasses

import numpy as np

from tests.support.folders import check, lay_out, photo, samples, save
from zoo.data import rle
from zoo.data.check.findings import Findings
from zoo.data.check.objects import inspect
from zoo.data.objects import Entry, Objects


def objects_of(boxes, masks=None):
    entries = [Entry(f"box {index}", box, 0) for index, box in enumerate(boxes)]
    return Objects.of("labels.txt", entries, masks=masks and (lambda: masks))


def flagged(objects, size):
    inspect(objects, "a.png", findings := Findings(size=size))
    return {kind: len(names) for kind, names in findings.entries.items()}


def test_each_kind_is_counted_with_its_image(tmp_path):
    more = ["0,ant,5,5,45,35", "1,ant,5,5,45,35.5", "2,bee,5,5,45,35", "3,ant,9,9,10,10"]
    more += ["0,ant,0.1,0.1,0.5,0.5", "1,bee,8,8,45,35"]
    rows = ["image,class,x1,y1,x2,y2", *(f"{n},ant,5,5,45,35" for n in range(6)), *more]
    save(lay_out(tmp_path, **{"{split}/{n}.png": photo}) / "boxes.csv", "\n".join(rows))
    dataset = check("detection", tmp_path)
    kinds = ["exact duplicates", "near duplicates", "two classes", "tiny", "first pixels"]
    for kind, number in zip(kinds, [0, 1, 2, 3, 0], strict=True):
        (line,) = (line for line in dataset.notes.split("\n") if kind in line)
        assert "(1)" in line and (f"{number}.png" in line or kind == "first pixels")
    assert [len(samples(dataset)[n]["boxes"]) for n in range(6)] == [1, 3, 2, 2, 1, 1]


def test_a_duplicate_is_scored_once_unless_cocos_scorer_would_count_it():
    objects = objects_of([[5, 5, 9, 9]] * 2)
    assert objects.is_scored((20, 20), None).tolist() == [True, False]
    assert dataclasses.replace(objects, areas=np.full(2, 16.0)).is_scored((20, 20), None).all()


def test_crossed_sticks_share_a_box_and_are_two_objects():
    sticks = [rle.encode(stick) for stick in (np.eye(9, dtype=bool), np.eye(9, dtype=bool)[::-1])]
    objects = objects_of([[0, 0, 9, 9]] * 2, sticks)
    assert not flagged(objects, (9, 9)) and len(objects.sample((9, 9))["boxes"]) == 2


def test_one_pair_is_found_among_ten_thousand_boxes():
    corners = 10.0 * np.indices((100, 100)).reshape(2, -1).T
    boxes = np.concatenate([corners, corners + 9], axis=1)
    assert flagged(objects_of([*boxes, boxes[777] + 0.05]), (1000, 1000)) == {"near duplicate": 1}
    assert flagged(objects_of([boxes[0]] * 10_000), (1000, 1000)) == {"duplicate": 9999}
