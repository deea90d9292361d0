"""The same objects, as each tool writes them."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.support.folders import (
    HEIGHT,
    NAMES,
    SPLITS,
    WIDTH,
    advice,
    boxes,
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

PHOTOS = {"{split}/{n}.png": photo}


def objects(number):
    return zip(NAMES, boxes(number), strict=True)


def numbers_of(split):
    return [number for number, own in enumerate(SPLITS) if own == split]


def runs_of(values):
    return np.diff(np.flatnonzero(np.diff(values, prepend=-1, append=-1))).tolist()


def csv_corners(root):
    rows = [
        f"{s}/{n}.png;{name};{';'.join(map(str, b))}"
        for n, s in enumerate(SPLITS)
        for name, b in objects(n)
    ]
    save(root / "labels.csv", "\n".join(["My boxes", "", "File Name;Label;X1;Y1;X2;Y2", *rows]))


def csv_bbox(root):
    for split in set(SPLITS):
        rows = [
            f'{n},"[{x}, {y}, {right - x}, {bottom - y}]",{name}'
            for n in numbers_of(split)
            for name, (x, y, right, bottom) in objects(n)
        ]
        save(root / f"{split}.csv", "\n".join(["image_id,bbox,class", *rows]))


def csv_runs(root):
    def code(inside):
        edges = np.flatnonzero(np.diff(inside.T.ravel(), prepend=False, append=False))
        return " ".join(f"{start + 1} {end - start}" for start, end in edges.reshape(-1, 2))

    rows = [
        f"{n}.png_{name},{code(mask(n) == k)}" for n in range(6) for k, name in enumerate(NAMES, 1)
    ]
    save(root / "masks.csv", "\n".join(["ImageId_ClassId,EncodedPixels", *rows]))


def createml(root):
    def entry(name, box):
        (x, y), (width, height) = (
            np.mean(corners(box), axis=0),
            np.ptp(corners(box), axis=0).tolist(),
        )
        return {"label": name, "coordinates": {"x": x, "y": y, "width": width, "height": height}}

    for split in set(SPLITS):
        images = [
            {"image": f"{n}.png", "annotations": [entry(*e) for e in objects(n)]}
            for n in numbers_of(split)
        ]
        save(root / split / "annotations.json", json.dumps(images))


def cvat(root):
    def image(n, split):
        points = ";".join(f"{x},{y}" for x, y in corners(boxes(n)[0]))
        left, top, right, bottom = boxes(n)[1]
        window = mask(n)[top - 1 : bottom, left : right + 2] == 2
        code = ", ".join(map(str, runs_of(window.ravel())))
        return (
            f'<image name="{n}.png" subset="{split}" width="{WIDTH}" height="{HEIGHT}">'
            f'<polygon label="ant" points="{points}"/><points label="eye" points="1,1"/>'
            f'<mask label="bee" rle="{code}" left="{left}" top="{top - 1}" '
            'width="14" height="13"/></image>'
        )

    save(
        root / "annotations.xml",
        f"<annotations>{''.join(map(image, range(6), SPLITS))}</annotations>",
    )


def label_studio(root):
    def brush(inside):
        """Words of 8 bits, in runs whose lengths have 16."""
        values = inside.ravel().repeat(4)
        runs = (
            f"111{length - 1:016b}{255 * (k % 2):08b}" for k, length in enumerate(runs_of(values))
        )
        bits = f"{len(values):032b}00111{'0010001101111111'}{''.join(runs)}"
        return [int(bits[k : k + 8].ljust(8, "0"), 2) for k in range(0, len(bits), 8)]

    def task(n):
        size = {"original_width": WIDTH, "original_height": HEIGHT}
        points = (np.array(corners(boxes(n)[0])) * 100 / [WIDTH, HEIGHT]).tolist()
        result = [
            {"id": "a", "type": "polygon", "value": {"points": points}, **size},
            {"id": "a", "type": "labels", "value": {"labels": ["ant"]}},
            {
                "type": "brushlabels",
                "value": {"rle": brush(mask(n) == 2), "brushlabels": ["bee"]},
                **size,
            },
        ]
        return {
            "data": {"image": f"/data/upload/3/0a1b2c3d-{n}.png"},
            "annotations": [{"result": result}],
        }

    save(root / "project-3.json", json.dumps([task(n) for n in range(6)]))


def via(root):
    def region(name, box):
        x, y = np.transpose(corners(box)).tolist()
        shape = {"name": "polygon", "all_points_x": x, "all_points_y": y}
        return {"shape_attributes": shape, "region_attributes": {"insect": {name: True}}}

    images = {
        f"{n}.png1": {
            "filename": f"{n}.png",
            "regions": dict(enumerate(region(*e) for e in objects(n))),
        }
        for n in range(6)
    }
    save(root / "project.json", json.dumps({"_via_settings": {}, "_via_img_metadata": images}))


def lines(form):
    def text(n):
        return "\n".join(
            form.format(
                name=name,
                box=" ".join(map(str, box)),
                corners=" ".join(map(str, np.ravel(corners(box)))),
            )
            for name, box in objects(n)
        )

    return lambda root: lay_out(root, **{"{split}/text/{n}.txt": text})


def coco(root):
    """Flat polygons, and no bbox."""
    for split in set(SPLITS):
        own = numbers_of(split)
        document = {
            "images": [
                {"id": n, "file_name": f"{n}.png", "height": HEIGHT, "width": WIDTH} for n in own
            ],
            "categories": [{"id": k, "name": name} for k, name in enumerate(NAMES)],
            "annotations": [
                {"image_id": n, "category_id": k, "segmentation": np.ravel(corners(box)).tolist()}
                for n in own
                for k, box in enumerate(boxes(n))
            ],
        }
        save(root / f"annotations/{split}.json", json.dumps(document))


BOXES = {
    "csv": csv_corners,
    "csv_bbox": csv_bbox,
    "createml": createml,
    "open_images": lines("{name} {box}"),
}
BOXES["kitti"] = lines("{name} 0.0 0 -1.5 {box} 1 1 1 0 0 9 0.2")
MASKS = {"runs": csv_runs, "cvat": cvat, "label_studio": label_studio, "via": via, "coco": coco}
MASKS["dota"] = lines("{corners} {name} 0")


@pytest.mark.parametrize("format", BOXES | MASKS)
def test_a_format(format, tmp_path):
    (BOXES | MASKS)[format](root := lay_out(tmp_path, **PHOTOS))
    dataset = check("detection", root)
    assert dataset.class_names == NAMES and "Unused" not in dataset.notes
    for number, sample in samples(dataset).items():
        np.testing.assert_allclose(sample["boxes"], boxes(number), atol=1e-4)
        assert sample["classes"].tolist() == [0, 1]
    if format in MASKS:
        for number, sample in samples(check("segmentation", root)).items():
            np.testing.assert_array_equal(sample["mask"], mask(number))
    assert ("keypoints" in dataset.notes, "rotated" in dataset.notes) == (
        format == "cvat",
        format == "dota",
    )


@pytest.mark.parametrize(
    ("write", "name", "old", "new", "message"),
    [
        (csv_corners, "labels.csv", "ant;4;", "ant;x;", "line 4: a box is four numbers"),
        (csv_corners, "labels.csv", "train/0.png;ant", "gone.png;ant", "names gone.png"),
        (csv_runs, "masks.csv", "_ant,", "_ant,9999 1 ", "line 2 has a damaged mask"),
        (cvat, "annotations.xml", 'width="14"', 'width="15"', "mask 3 has a damaged mask"),
        (cvat, "annotations.xml", "<image", "<track/><image", "CVAT for video"),
        (label_studio, "project-3.json", '"points"', '"dots"', "is incomplete"),
        (via, "project.json", '"insect"', '"age": 3, "insect"', "Rename the one"),
    ],
)
def test_damage_is_named(write, name, old, new, message, tmp_path):
    write(root := lay_out(tmp_path, **PHOTOS))
    save(root / name, (root / name).read_text().replace(old, new, 1))
    assert message in refusal("detection", root)


def test_a_turned_box_becomes_the_box_around_it(tmp_path):
    box = '<box label="ant" xtl="10" ytl="15" xbr="30" ybr="25" rotation="90"/>'
    images = (
        f'<image name="{n}.png" width="{WIDTH}" height="{HEIGHT}">{box}</image>' for n in range(6)
    )
    save(lay_out(tmp_path, **PHOTOS) / "a.xml", f"<annotations>{''.join(images)}</annotations>")
    dataset = check("detection", tmp_path)
    assert (
        samples(dataset)[0]["boxes"].tolist() == [[15, 10, 25, 30]] and "rotated" in dataset.notes
    )


@pytest.mark.parametrize(
    "paint",
    [
        mask,
        lambda n: 255 * np.uint8(mask(n) > 0),
        lambda n: np.uint8([[0, 0, 0], [9, 200, 7], [250, 1, 3]])[mask(n)],
    ],
)
def test_instance_pictures(paint, tmp_path):
    root = lay_out(tmp_path, **{"images/{n}.png": photo, "people/{n}.png": paint})
    dataset = check("detection", root, "--model_name=MaskRCNN", "--class_names=person")
    assert dataset.class_names == ["person"]
    assert all(each["boxes"].tolist() == boxes(n) for n, each in samples(dataset).items())
    assert [rle.area(each) for each in dataset.val[0].objects.masks()] == [160, 144]


def yolo(root, ending="", first=0):
    def text(n):
        rows = [
            np.append(np.mean(corners(b), 0), np.ptp(corners(b), axis=0)) / ([WIDTH, HEIGHT] * 2)
            for b in boxes(n)
        ]
        return "\n".join(
            f"{k} {' '.join(map(str, row))} {ending}" for k, row in enumerate(rows, first)
        )

    return lay_out(root, **{"images/{split}/{n}.png": photo, "labels/{split}/{n}.txt": text})


@pytest.mark.parametrize(
    ("ending", "word"), [("0.87", "confidence"), ("0.1 0.2 2 0 0 0", "keypoints")]
)
def test_what_follows_a_yolo_box_is_named_and_left_out(ending, word, tmp_path):
    dataset = check("detection", yolo(tmp_path, ending))
    np.testing.assert_allclose(samples(dataset)[0]["boxes"], boxes(0), atol=1e-4)
    assert word in dataset.notes


def test_a_yolo_yaml_is_followed_where_it_leads(tmp_path):
    own, other = yolo(tmp_path / "own"), yolo(tmp_path / "other")
    names = "names: [ant, bee]"
    save(
        own / "data.yaml",
        f"train: [images/train, ../other/images/train]\nval: {other}/images/val\n{names}",
    )
    dataset = check("detection", own)
    assert [other in r.image.parents for r in (*dataset.train, *dataset.val)] == [False] * 4 + [
        True
    ] * 6
    save(own / "data.yaml", f"train: [images/train, /gone/images/train]\nval: images/val\n{names}")
    assert "/gone" in refusal("detection", own)
    save(own / "data.yaml", f"train: images/train\nval: images/val\nnc: 3\n{names}")
    assert "nc: 3 and 2 names" in refusal("detection", own)


def test_a_yolo_file_may_be_named_like_a_split_list(tmp_path):
    for path in list(yolo(tmp_path).glob("*/train/0.*")):
        path.rename(path.with_stem("steam_train"))
    assert len(samples(check("detection", tmp_path))[0]["boxes"]) == 2


def test_doubtful_yolo_classes(tmp_path):
    assert "has the class 99999" in refusal("detection", yolo(tmp_path, first=99998))
    for text, is_doubtful in ("ant\n\nbee\nwasp", True), ("ant\r\r\nbee\r\r\nwasp\n\n\n", False):
        save(yolo(tmp_path) / "classes.txt", text)
        assert ("blank line" in check("detection", tmp_path).notes) == is_doubtful


def test_wrapped_voc_objects_and_an_invisible_twin(tmp_path):
    def xml(n):
        name = ["red ant", "red&#160;ant&#8203;"][n % 2]
        box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
        return (
            f"<annotation><objects><object><name>{name}</name>{box}</object></objects></annotation>"
        )

    dataset = check("detection", lay_out(tmp_path, **PHOTOS, **{"{split}/{n}.xml": xml}))
    assert dataset.class_names == ["red ant"]
    assert [each["classes"].tolist() for each in samples(dataset).values()] == [[0]] * 6


def test_labelmes_background_cuts_a_hole_and_its_ignore_is_void(tmp_path):
    areas = {
        "ant": [0, 0, 20, 20],
        "_background_": [5, 5, 10, 10],
        "bee": [8, 8, 12, 12],
        "__ignore__": [30, 0, 40, 9],
    }
    text = json.dumps({"shapes": [{"label": k, "points": corners(v)} for k, v in areas.items()]})
    root = lay_out(tmp_path, **PHOTOS, **{"{split}/{n}.json": lambda _: text})
    expected = np.zeros((HEIGHT, WIDTH), int)
    for label, (left, top, right, bottom) in zip([1, 0, 2, 255], areas.values(), strict=True):
        expected[top:bottom, left:right] = label
    np.testing.assert_array_equal(samples(check("segmentation", root))[0]["mask"], expected)


def with_masks(root, paint):
    return lay_out(root, **{"images/{split}/{n}.png": photo, "masks/{split}/{n}.png": paint})


def test_colours_are_not_taken_for_vocs(tmp_path):
    colors = np.uint8([[64, 0, 128], [128, 64, 128], [128, 128, 128]])
    root = with_masks(tmp_path, lambda n: colors[mask(n)])
    readings = [check("segmentation", root, *advice(refusal("segmentation", root)))]
    tables = {
        "class_dict.csv": "sep=;\nMy classes\nname;r;g;b\ncar;64.0;0.0;128.0\n"
        "road;128;64;128\nsky;128;128;128",
        "label_colors.txt": "64 0 128\tcar\n128 64 128\troad\n128 128 128 sky",
    }
    for name, text in tables.items():
        save(root / name, text)
        readings.append(check("segmentation", root))
        assert readings[-1].class_names == ["car", "road", "sky"]
        (root / name).unlink()
    for dataset in readings:
        np.testing.assert_array_equal(samples(dataset)[1]["mask"], mask(1))


def test_ids_in_green(tmp_path):
    root = with_masks(tmp_path, lambda n: mask(n)[..., None] * np.uint8([0, 1, 0]))
    np.testing.assert_array_equal(samples(check("segmentation", root))[1]["mask"], mask(1))


def test_instance_numbers_are_not_taken_for_classes_without_a_word(tmp_path):
    def numbered(n):
        return np.pad(np.arange(n + 2, dtype=np.uint8).repeat(5), (0, 50 - 5 * n))[None].repeat(
            HEIGHT, 0
        )

    root = with_masks(tmp_path, numbered)
    notes = check("segmentation", root).notes
    dataset = check("segmentation", root, *advice(notes[notes.index("instance numbers") :]))
    np.testing.assert_array_equal(samples(dataset)[3]["mask"], numbered(3) > 0)
    assert "instance" not in check("segmentation", with_masks(tmp_path, mask)).notes


def test_the_class_255_can_be_kept(tmp_path):
    root = with_masks(tmp_path, lambda n: np.uint16([0, 255, 299])[mask(n)])
    save(root / "classes.txt", "\n".join(f"c{n}" for n in range(300)))
    notes = check("segmentation", root).notes
    assert check("segmentation", root, *advice(notes[notes.index("c255") :])).ignore_label == 300


def test_cvats_panoptic_masks_without_lists(tmp_path):
    colors, instances = np.uint8(
        [[[0, 0, 0], [50, 9, 7], [1, 2, 3]], [[0, 0, 0], [128, 0, 0], [0, 128, 0]]]
    )
    parts = {"SegmentationClass": colors, "SegmentationObject": instances}
    paints = {f"{name}/{{n}}.png": lambda n, own=own: own[mask(n)] for name, own in parts.items()}
    root = lay_out(tmp_path, **paints, **{"JPEGImages/{n}.png": photo})
    assert "labelmap.txt" in refusal("panoptic", root)
    save(root / "labelmap.txt", "background:0,0,0::\nant:50,9,7::\nbee:1,2,3::")
    dataset = check("panoptic", root)
    for key in "mask", "instances":
        np.testing.assert_array_equal(samples(dataset)[2][key], mask(2))
    assert dataset.notes == ""


@pytest.mark.parametrize("recipe", ["segmentation", "detection", "panoptic"])
def test_no_recipe_is_advised_a_setting_of_another(recipe, tmp_path):
    """`refusal` holds each `--set` to the recipe's own settings."""
    root = lay_out(tmp_path / "lossy", **{"images/{n}.png": photo, "masks/{n}.jpg": mask})
    for path in (root / "masks").iterdir():
        Image.open(path).save(path, "JPEG")
    assert "JPEG" in refusal(recipe, root)
    whole = json.dumps({"shapes": [{"label": "car", "points": corners([0, 0, WIDTH, HEIGHT])}]})
    root = lay_out(tmp_path / "one class", **PHOTOS, **{"{split}/{n}.json": lambda _: whole})
    assert recipe == "detection" or "mask_format" not in refusal(recipe, root)


def test_a_csvs_other_columns(tmp_path):
    root = lay_out(tmp_path, **{"pictures/{n}.png": photo})
    rows = [f"{9 - n},{n}.png,{s},ant,14,10,20,10" for n, s in enumerate(SPLITS[::-1])]
    for heading, names in ("species", ["ant"]), ("kind", ["object"]):
        save(
            root / "a.csv",
            "\n".join([f"frame,filename,split,{heading},x_center,y_center,w,h", *rows]),
        )
        save(root / "sample_submission.csv", "filename,class,x,y,w,h\n0.png,none,1,1,1,1")
        dataset = check("detection", root)
        assert dataset.class_names == names and ("kind" in dataset.notes) == (heading == "kind")
        assert [each.name for each in dataset.val] == ["0", "1"]
        assert samples(dataset)[3]["boxes"].tolist() == [[4, 5, 24, 15]]
