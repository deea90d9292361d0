"""One scene gives the same keypoints in every format, and a mirror swaps their sides."""

import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from zoo import data
from zoo.config.tasks.keypoints import KeypointData
from zoo.data import transforms
from zoo.data.fields.affine import Flip
from zoo.data.skeletons import COCO_PERSON, pairs_by_name
from zoo.data.sources.base import Request
from zoo.data.sources.keypoints import SOURCE
from zoo.errors import UserError

HEIGHT, WIDTH = 100, 200
NAMES = "nose", "left_ear", "right_ear"
MICE = np.array(
    [[[20, 30.5, 2], [40, 20, 1], [0, 0, 0]], [[150, 60, 2], [170, 40, 2], [130, 42, 2]]]
)
BOXES = [10, 10, 50, 50], [120, 30, 180, 70]


def coco():
    annotations = [
        {"image_id": 1, "category_id": 4, "bbox": [x, y, r - x, b - y], "keypoints": [*mouse.flat]}
        for mouse, (x, y, r, b) in zip(MICE, BOXES, strict=True)
    ]
    document = {
        "images": [{"id": 1, "file_name": "a.png", "height": HEIGHT, "width": WIDTH}],
        "categories": [{"id": 4, "name": "mouse", "keypoints": NAMES, "skeleton": [[1, 2]]}],
        "annotations": annotations,
    }
    return {
        "annotations/person_keypoints_train2017.json": json.dumps(document),
        "annotations/instances_train2017.json": "{}",
    }


def yolo(width=3, settings=f"kpt_names: {{0: {list(NAMES)}}}"):
    lines = []
    for mouse, (x, y, r, b) in zip(MICE, BOXES, strict=True):
        box = np.divide([(x + r) / 2, (y + b) / 2, r - x, b - y], [WIDTH, HEIGHT] * 2)
        numbers = *box, *(mouse / [WIDTH, HEIGHT, 1])[:, :width].flat
        lines.append(f"0 {' '.join(map(str, numbers))}\n")
    description = f"train: images\nnames: [mouse]\nkpt_shape: [3, {width}]\n{settings}"
    return {"labels/a.txt": "".join(lines), "data.yaml": description}


def yolo_pairs():
    return yolo(width=2)


def deeplabcut(path="labeled-data,test_arena,a.png", mice=MICE):
    lead, columns = "," * path.count(","), [(n, e) for n in range(len(mice)) for e in NAMES]
    rows = {
        "scorer": ["Kim"] * 2 * len(columns),
        "individuals": [f"mouse{n}" for n, _ in columns for _ in "xy"],
        "bodyparts": [name for _, name in columns for _ in "xy"],
        "coords": ["x", "y"] * len(columns),
    }
    if len(mice) == 1:
        del rows["individuals"]
    cells = [str(each) if v else "" for x, y, v in mice.reshape(-1, 3) for each in (x, y)]
    lines = [f"{title}{lead},{','.join(row)}" for title, row in rows.items()]
    lines += [
        f"{path},{','.join(cells)}",
        path.replace("a.png", "unlabelled.png") + "," * len(cells),
    ]
    return {
        "labeled-data/test_arena/CollectedData_Kim.csv": "\n".join(lines),
        "config.yaml": "skeleton:\n- [nose, left_ear]\n- [bodypart1, objectA]",
    }


def cvat():
    svg = (
        '&lt;line data-node-from="1" data-node-to="2"&gt;&lt;circle data-node-id="1" '
        'data-label-name="nose"&gt;&lt;circle data-node-id="2" data-label-name="left_ear"&gt;'
    )
    labels = f"<label><name>mouse</name><svg>{svg}</svg></label>"
    labels += "".join(f"<label><name>{name}</name><parent>mouse</parent></label>" for name in NAMES)
    shapes = ""
    for group, (mouse, (x, y, r, b)) in enumerate(zip(MICE, BOXES, strict=True), 1):
        points = [
            f'<points label="{name}" outside="{v == 0:d}" occluded="{v == 1:d}" '
            f'points="{px},{py}"/>'
            for name, (px, py, v) in zip(NAMES, mouse.tolist(), strict=True)
        ]
        shapes += f'<skeleton label="mouse" group_id="{group}">{"".join(points[::-1])}</skeleton>'
        shapes += f'<box label="mouse" group_id="{group}" xtl="{x}" ytl="{y}" xbr="{r}" ybr="{b}"/>'
    image = f'<image name="a.png" width="{WIDTH}" height="{HEIGHT}">{shapes}</image>'
    meta = f"<meta><job><labels>{labels}</labels></job></meta>"
    return {"annotations.xml": f"<annotations>{meta}{image}</annotations>"}


def point_lists():
    boxes = "".join(
        f'<box label="mouse" xtl="{x}" ytl="{y}" xbr="{r}" ybr="{b}"/>' for x, y, r, b in BOXES
    )
    lists = ("20,30;40,20;30,40", "150,60;170,40;130,42")
    points = "".join(f'<points label="joints" points="{each}"/>' for each in lists)
    image = f'<image name="a.png" width="{WIDTH}" height="{HEIGHT}">{points}{boxes}</image>'
    return {"annotations.xml": f"<annotations>{image}</annotations>"}


def labelme(has_groups=True, boxes=BOXES):
    shapes = []
    for number, (mouse, box) in enumerate(zip(MICE, boxes, strict=True)):
        group = {"group_id": number if has_groups else None}
        if box:
            shapes += [
                {"label": "mouse", "points": [box[:2], box[2:]], "shape_type": "rectangle"} | group
            ]
        shapes += [
            {
                "label": name,
                "points": [[x, y]],
                "shape_type": "point",
                "flags": {"occluded": v == 1},
            }
            | group
            for name, (x, y, v) in zip(NAMES, mouse.tolist(), strict=True)
            if v
        ]
    return {"images/a.json": json.dumps({"shapes": shapes})}


def labelme_without_groups():
    return labelme(has_groups=False)


def written(root, files):
    image = "labeled-data/test_arena/a.png" if "config.yaml" in files else "images/a.png"
    for name in image, *files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(files.get(name, ""))
    Image.new("RGB", (WIDTH, HEIGHT), "grey").save(root / image)
    return root


def opened(root, files, **settings):
    return data.open_dataset(KeypointData(dir=written(root, files), val_split="train", **settings))


@pytest.mark.parametrize(
    "write", [coco, yolo, yolo_pairs, deeplabcut, cvat, labelme, labelme_without_groups]
)
def test_each_format_gives_the_same_keypoints(write, tmp_path):
    dataset = opened(tmp_path, write(), class_names=["mouse"])
    (record,), expected = dataset.train, MICE.copy()
    sample = record.read()
    if write in (yolo_pairs, deeplabcut):  # They cannot say that a keypoint is hidden.
        expected[0, 1, 2] = 2
    assert dataset.skeleton.names == NAMES and dataset.skeleton.flip_indices == [0, 2, 1]
    assert dataset.skeleton.edge_indices == [[0, 1]] * (write in (coco, deeplabcut, cvat))
    np.testing.assert_allclose(sample["keypoints"], expected, atol=1e-4)
    boxes = [[18, 18, 42, 32.5], [126, 36, 174, 64]] if write is deeplabcut else BOXES
    np.testing.assert_allclose(sample["boxes"], boxes, atol=1e-4)
    assert ["unlabelled.png" in note for note in dataset.notes] == [True] * (write is deeplabcut)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace(",", ";").replace("30.5", "30,5").replace("\n", "\r\n\r\n"),
        lambda text: "Mouse 3\n" + text.replace("coords", "Coords").replace(",x,y", ",X,Y"),
        lambda text: text.replace("40.0,20.0,,", "40.0,20.0,NaN,NaN"),
        lambda text: text.replace("40.0,20.0,,", "40.0,20.0"),
    ],
)
def test_one_animal_as_spreadsheets_save_it(saved, tmp_path):
    files = deeplabcut(r"labeled-data\test_arena\a.png", MICE[:1])
    dataset = opened(tmp_path, {k: saved(v) if "csv" in k else v for k, v in files.items()})
    assert dataset.train[0].read()["keypoints"].tolist() == [
        [[20, 30.5, 2], [40, 20, 2], [0, 0, 0]]
    ]


@pytest.mark.parametrize(
    ("write", "old", "new", "message"),
    [
        (deeplabcut, "20.0,30.5", "20.0,", "line 5 has only one of x and y for nose"),
        (deeplabcut, "30.5", "3o.5", "line 5, nose: '3o.5'"),
        (deeplabcut, "right_ear", "nose", "a name of its own"),
        (deeplabcut, "unlabelled.png", "a.png", "as line 5 does"),
        (coco, '"left_ear", ', "", "has 3 keypoints, and its category names 2"),
        (coco, "[[1, 2]]", "[[1, 9]]", "skeleton of pairs"),
        (yolo, "[3, 3]", "[4, 3]", "line 1: expected a class, a box and 12 more"),
        (yolo_pairs, "kpt_shape", "other", "Add `kpt_shape"),
        (yolo, "kpt_names", "flip_idx: [1, 2, 0]\nkpt_names", "flip_idx must swap pairs"),
        (cvat, 'group_id="2" xtl="120"', 'xtl="160"', "would count twice"),
        (point_lists, ";130,42", "", "has 2 points of 'joints', and others have 3"),
        (lambda: labelme(False, (None, None)), "", "", "which subject the keypoint 'nose'"),
    ],
)
def test_a_fault_is_named(write, old, new, message, tmp_path):
    with pytest.raises(UserError, match=message):
        files = {name: text.replace(old, new) for name, text in write().items()}
        opened(tmp_path, files).train[0].read()


def test_classes_share_the_keypoints_that_they_name_alike(tmp_path):
    (name, text), _ = coco().items()
    document = json.loads(text)
    document["categories"].append({"id": 7, "name": "bird", "keypoints": ["wing", "nose"]})
    document["annotations"].append(
        {"image_id": 1, "category_id": 7, "keypoints": [90, 9, 2, 80, 5, 1]}
    )
    dataset = opened(tmp_path, {name: json.dumps(document)})
    assert dataset.skeleton.names == (*NAMES, "wing")
    assert dataset.train[0].read()["keypoints"][2].tolist() == [
        [80, 5, 1],
        [0] * 3,
        [0] * 3,
        [90, 9, 2],
    ]


def test_labels_follow_a_trained_models_order(tmp_path):
    config = KeypointData(dir=written(tmp_path, coco()), val_split="train")
    dataset = SOURCE.open(
        config, Request(train=False, keypoint_names=["tail", "right_ear", "nose"])
    )
    assert dataset.val[0].read()["keypoints"][1].tolist() == [[0] * 3, [130, 42, 2], [150, 60, 2]]
    assert any("left_ear" in note for note in dataset.notes)
    with pytest.raises(UserError, match=r"data\.keypoint_names"):
        SOURCE.open(config, Request(train=False, keypoint_names=["tail"]))


def test_yolos_pairs_are_believed_unless_they_swap_nothing(tmp_path):
    assert opened(tmp_path, yolo(3, "flip_idx: [2, 1, 0]")).skeleton.flip_indices == [2, 1, 0]
    files = yolo(3, "flip_idx: [0, 1, 2]")
    assert opened(tmp_path, files).skeleton.flip_indices is None
    assert opened(tmp_path, files, flip_pairs=[]).skeleton.flip_indices == [0, 1, 2]
    assert opened(tmp_path, files, keypoint_names=NAMES).skeleton.flip_indices == [0, 2, 1]
    assert COCO_PERSON.flip_indices == [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]


@pytest.mark.parametrize(
    ("names", "count"),
    [
        ("nose leftEar rightEar L_paw R_paw", 2),
        ("pawLF pawRF pawLH pawRH tail", 2),
        ("nose FL_paw FR_paw BL_paw BR_paw", 2),
        ("LF RF LR RR", None),
        ("left_ear right_ear lpaw rpaw", None),
        ("nose tail", None),
        ("left_ear right_ear left_paw", None),
        ("left_ear right_ear paw1 paw2", None),
        ("left_ear right_ear leftpaw rightpaw", None),
        ("paw1LH_top paw2LF_top paw3RF_top paw4RH_top", None),
    ],
)
def test_sides_are_known_only_if_the_names_account_for_all(names, count):
    pairs = pairs_by_name(names.split())
    assert (pairs and len(pairs)) == count


def test_a_mirror_swaps_the_sides_and_a_half_turn_does_not():
    sample = {"image": tf.zeros((HEIGHT, WIDTH, 3)), "keypoints": np.float32(MICE)}
    with pytest.raises(UserError, match="flip_indices"):
        transforms.warp(sample, Flip((HEIGHT, WIDTH), axis=1))
    sample["flip_indices"] = np.int32([0, 2, 1])
    mirrored = transforms.warp(sample, Flip((HEIGHT, WIDTH), axis=1))
    assert mirrored["keypoints"].numpy()[1].tolist() == [[50, 60, 2], [70, 42, 2], [30, 40, 2]]
    assert mirrored["keypoints"].numpy()[0, :, 2].tolist() == [2, 0, 1]
    half_turn = transforms.Affine([[-1, 0, WIDTH], [0, -1, HEIGHT]], (HEIGHT, WIDTH))
    both = transforms.warp(mirrored, Flip((HEIGHT, WIDTH), axis=0))
    np.testing.assert_allclose(both["keypoints"], transforms.warp(sample, half_turn)["keypoints"])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("CollectedData_Kim.csv", "", "needs DeepLabCut's header"),
        ("CollectedData_Kim.csv", "x,y\n3,4", "needs DeepLabCut's header"),
        ("CollectedData_Kim.h5", "", "has none beside it"),
    ],
)
def test_one_videos_unreadable_labels_are_not_passed_over(name, content, cause, tmp_path):
    with pytest.raises(UserError, match=f"other_video.*{cause}"):
        opened(tmp_path, deeplabcut() | {f"labeled-data/other_video/{name}": content})


def test_grouped_points_belong_to_the_box_that_holds_them(tmp_path):
    files = labelme()
    shapes = json.loads(files["images/a.json"])["shapes"]
    freed = [each | {"group_id": None} if each["label"] == "mouse" else each for each in shapes]
    dataset = opened(tmp_path / "labelme", {"images/a.json": json.dumps({"shapes": freed})})
    assert dataset.class_names == ["mouse"]
    np.testing.assert_array_equal(dataset.train[0].read()["keypoints"], MICE)

    sample = opened(tmp_path / "cvat", point_lists()).train[0].read()
    assert sample["boxes"].tolist() == [*BOXES]
    assert sample["keypoints"][:, 0, :2].tolist() == [[20, 30], [150, 60]]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("labels", [("2", "10"), ("nose", "tail")])
def test_new_names_do_not_depend_on_the_order_of_the_clicks(order, labels, tmp_path):
    points = zip(labels, ([20, 20], [60, 60]), strict=True)
    shapes = [{"label": name, "points": [at], "shape_type": "point"} for name, at in points]
    files = {"images/a.json": json.dumps({"shapes": shapes[::order]})}
    dataset = opened(tmp_path, files, keypoint_names=["nose", "base"])
    assert dataset.train[0].read()["keypoints"].tolist() == [[[20, 20, 2], [60, 60, 2]]]


def test_a_missing_frame_is_not_taken_from_another_video(tmp_path):
    root = written(tmp_path, deeplabcut())
    (root / "labeled-data/other").mkdir()
    (root / "labeled-data/test_arena/a.png").rename(root / "labeled-data/other/a.png")
    (record,) = data.open_dataset(KeypointData(dir=root, val_split="train")).train
    assert "test_arena/a.png, which is not in" in record.errors[0]


def test_videos_and_scorers_do_not_name_splits(tmp_path):
    (text, _), videos = deeplabcut().values(), ("m1", "training", "test1")
    for number, video in enumerate(videos):
        (folder := tmp_path / "labeled-data" / video).mkdir(parents=True)
        own = text.replace("test_arena", video).replace("Kim", "Val")
        (folder / "CollectedData_Val.csv").write_text(own)
        Image.new("L", (WIDTH, HEIGHT), number).save(folder / "a.png")
    dataset = data.open_dataset(KeypointData(dir=tmp_path))
    assert len(dataset.train) + len(dataset.val) == len(videos)


def test_a_subject_without_a_class_gets_the_models_only_one(tmp_path):
    config = KeypointData(dir=written(tmp_path, deeplabcut()), val_split="train")
    dataset = SOURCE.open(config, Request(train=False, categories={"mouse": 1}))
    assert dataset.val[0].read()["classes"].tolist() == [0, 0]


def test_a_flat_box_is_replaced_by_one_around_the_keypoints(tmp_path):
    files = {name: text.replace("10, 10, 40, 40", "20, 20, 0, 0") for name, text in coco().items()}
    assert opened(tmp_path, files).train[0].read()["boxes"][0].tolist() == [18, 18, 42, 32.5]
