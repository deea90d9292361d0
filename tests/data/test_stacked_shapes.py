"""Groups, layers and holes, and the masks that labelling tools encode."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from tests.data import test_more_formats as formats
from tests.support.folders import (
    HEIGHT,
    WIDTH,
    check,
    corners,
    lay_out,
    mask,
    photo,
    refusal,
    samples,
    save,
)
from zoo.data import rle

HUGE = "9" * 30


def cvat(root, *shapes):
    images = (
        f'<image name="{n}.png" width="{WIDTH}" height="{HEIGHT}">{"".join(shapes)}</image>'
        for n in range(6)
    )
    save(lay_out(root, **formats.PHOTOS) / "a.xml", f"<annotations>{''.join(images)}</annotations>")
    return root


def polygon(label, box, layer=0, group=0):
    points = ";".join(f"{x},{y}" for x, y in corners(box))
    return f'<polygon label="{label}" points="{points}" z_order="{layer}" group_id="{group}"/>'


def painted(*areas):
    labels = np.zeros((HEIGHT, WIDTH), int)
    for label, (left, top, right, bottom) in areas:
        labels[top:bottom, left:right] = label
    return labels


def test_a_group_is_one_object_whose_parts_keep_their_layers(tmp_path):
    back, front, wall = [2, 5, 12, 15], [20, 5, 30, 15], [8, 0, 24, 30]
    root = cvat(
        tmp_path,
        polygon("car", front, layer=2, group=1),
        polygon("wall", wall, layer=1, group=1),
        polygon("car", back, group=1),
        '<box label="car" xtl="2" ytl="5" xbr="30" ybr="15" group_id="1"/>',
    )
    for flags in [], ["--model_name=MaskRCNN"]:
        dataset = check("detection", root, *flags)
        assert samples(dataset)[0]["boxes"].tolist() == [[2, 5, 30, 15], wall]
    assert rle.areas(dataset.val[0].objects.masks()).tolist() == [200, 480]
    expected = painted((1, back), (2, wall), (1, front))
    np.testing.assert_array_equal(samples(check("segmentation", root))[0]["mask"], expected)
    np.testing.assert_array_equal(samples(check("panoptic", root))[0]["instances"], expected)


def test_background_cuts_only_what_lies_below_it(tmp_path):
    ring, hole, edge, above = [10, 5, 40, 35], [20, 15, 30, 25], [35, 0, 50, 40], [18, 13, 22, 17]
    root = cvat(
        tmp_path,
        polygon("background", hole, layer=1),
        polygon("dot", above, layer=2),
        polygon("ring", ring),
        '<box label="Background" xtl="35" ytl="0" xbr="50" ybr="40"/>',
        polygon("background", [0, 0, WIDTH, HEIGHT]),
        polygon("background", [0, 0, 15, 15], layer=-1),
    )
    dataset = check("segmentation", root)
    assert dataset.class_names == ["background", "dot", "ring"]
    expected = painted((2, ring), (0, hole), (0, edge), (1, above))
    np.testing.assert_array_equal(samples(dataset)[0]["mask"], expected)
    dataset = check("detection", root)
    assert dataset.class_names == ["dot", "ring"]
    assert samples(dataset)[0]["boxes"].tolist() == [above, [10, 5, 35, 35]]


def test_a_difference_of_masks():
    for first, second in np.random.default_rng(0).random((20, 2, 3, 4)) < 0.5:
        rest = rle.difference(rle.encode(first), rle.encode(second))
        np.testing.assert_array_equal(rle.decode(rest), first & ~second)


def test_label_studios_magic_wand_and_bitmask_are_read_and_the_rest_is_named(tmp_path):
    formats.label_studio(root := lay_out(tmp_path, **formats.PHOTOS))
    tasks = json.loads((root / "project-3.json").read_text())
    for number, task in enumerate(tasks):
        ink = np.uint8(mask(number) == 1)[..., None] * np.uint8([0, 0, 0, 255])
        Image.fromarray(ink).save(content := io.BytesIO(), "PNG")
        url = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
        brush = task["annotations"][0]["result"][2] | {"id": "b"}
        bitmask = {"imageDataURL": url, "bitmasklabels": ["ant", "queen"]}
        task["annotations"][0]["result"] = [
            brush | {"id": "a", "type": "bitmasklabels", "value": bitmask},
            brush | {"type": "magicwand", "value": {"rle": brush["value"]["rle"]}},
            brush if number % 2 else {"id": "b", "type": "labels", "value": {"labels": ["bee"]}},
            {"id": "c", "type": "vectorlabels", "value": {}},
            {"id": "d", "type": "labels", "value": {"labels": ["ant"]}},
        ]
    save(root / "project-3.json", json.dumps([*tasks, {"data": {"image": "later.png"}}]))
    for number, sample in samples(check("segmentation", root)).items():
        np.testing.assert_array_equal(sample["mask"], mask(number))
    dataset = check("detection", root)
    assert [len(record.objects.names) for record in dataset.val] == [2] * len(dataset.val)
    for words in "a vectorlabels of", "a labels of", "a second class (queen)", "later.png":
        assert words in dataset.notes


@pytest.mark.parametrize(
    ("write", "name", "old", "new", "message"),
    [
        (formats.csv_runs, "masks.csv", "_ant,", f"_ant,1 {HUGE} ", "line 2 has a damaged mask"),
        (formats.csv_runs, "masks.csv", "_ant,", f"_ant,{2**63 - 1} 9 ", "has a damaged mask"),
        (formats.cvat, "annotations.xml", 'rle="', f'rle="{HUGE}, ', "has a damaged mask"),
        (formats.cvat, "annotations.xml", 'width="14"', 'width="1e999"', "malformed value"),
        (formats.cvat, "annotations.xml", 'width="60"', f'width="{HUGE}"', "million pixels"),
        (formats.cvat, "annotations.xml", 'width="60"', 'width="-60"', "is -60x40 pixels"),
        (formats.label_studio, "project-3.json", '"rle": [', f'"rle": [{HUGE}, ', "incomplete"),
        (formats.label_studio, "project-3.json", '"rle": ', '"rle": 9000000000, "_": ', "incompl"),
        (formats.label_studio, "project-3.json", '"rle": [0', '"rle": [255', "damaged mask"),
        *(
            (formats.coco, "annotations/val.json", '"segmentation": ', new, "no usable segment")
            for new in (
                f'"segmentation": {{"size": [40, 60], "counts": [{HUGE}]}}, "_": ',
                f'"segmentation": {{"size": [1, {HUGE}], "counts": [{HUGE}]}}, "_": ',
                f'"segmentation": {{"size": [40, 60], "counts": "{"o" * 30}0"}}, "_": ',
            )
        ),
    ],
)
def test_absurd_counts_and_sizes_are_named(write, name, old, new, message, tmp_path):
    write(root := lay_out(tmp_path, **formats.PHOTOS))
    save(root / name, (root / name).read_text().replace(old, new, 1))
    assert message in refusal("detection", root)


def test_a_box_labelled_background_is_not_dropped_silently(tmp_path):
    boxes = "".join(
        f'<box label="{e}" xtl="1" ytl="1" xbr="9" ybr="9"/>' for e in ("a", "Background")
    )
    images = "".join(f'<image name="{n}.png" width="60" height="40">{boxes}</image>' for n in "01")
    save(tmp_path / "annotations.xml", f"<annotations>{images}</annotations>")
    for number in range(2):
        save(tmp_path / f"{number}.png", photo(number))
    dataset = check("detection", tmp_path)
    assert dataset.class_names == ["a"] and "2 shapes are labelled as background" in dataset.notes
