"""One scene gives the same oriented boxes in every format, and they move with their pixels."""

import json

import numpy as np
import pytest
import shapely
import tensorflow as tf
from PIL import Image
from pycocotools import mask as coco

from tests.ops.test_oriented import polygon, true_iou
from zoo import data
from zoo.config.sections.data import DetectionData
from zoo.config.tasks.oriented import OrientedData
from zoo.data import rle, transforms
from zoo.data.check import check_dataset

HEIGHT, WIDTH = 200, 320
BOXES = {"ship": (100, 80, 120, 30, 0.5), "car": (240, 130, 40, 70, -1.1)}


def corners(box):
    return shapely.get_coordinates(polygon(box))[:4]


def filled(box):
    return coco.decode(coco.frPyObjects([corners(box).ravel().tolist()], HEIGHT, WIDTH))[..., 0]


def text(numbers):
    return " ".join(f"{each:.6f}" for each in np.ravel(numbers))


def dota(extra=""):
    lines = "".join(f"{text(corners(box))} {name} 0\n" for name, box in BOXES.items())
    return {"labelTxt/a.txt": f"imagesource:GoogleEarth\ngsd:0.14\n{lines}{extra}"}


def yolo():
    lines = (
        f"{n} {text(corners(box) / (WIDTH, HEIGHT))}\n" for n, box in enumerate(BOXES.values())
    )
    return {"labels/a.txt": "".join(lines), "classes.txt": "\n".join(BOXES)}


def rolabelimg(boxes=BOXES):
    tags = "<cx>{}</cx><cy>{}</cy><w>{}</w><h>{}</h><angle>{}</angle>"
    objects = (
        f"<object><name>{name}</name><robndbox>{tags.format(*box)}</robndbox></object>"
        for name, box in boxes.items()
    )
    return {"annotations/a.xml": f"<annotation>{''.join(objects)}</annotation>"}


def cvat():
    boxes = "".join(
        f'<box label="{name}" xtl="{x - w / 2}" ytl="{y - h / 2}" xbr="{x + w / 2}" '
        f'ybr="{y + h / 2}" rotation="{np.degrees(angle) % 360}"/>'
        for name, (x, y, w, h, angle) in BOXES.items()
    )
    image = f'<image name="a.png" width="{WIDTH}" height="{HEIGHT}">{boxes}</image>'
    return {"annotations.xml": f"<annotations>{image}</annotations>"}


def label_studio():
    results = []
    for name, (x, y, w, h, angle) in BOXES.items():
        left = x - w / 2 * np.cos(angle) + h / 2 * np.sin(angle)
        top = y - w / 2 * np.sin(angle) - h / 2 * np.cos(angle)
        shares = 100 * np.divide([left, top, w, h], [WIDTH, HEIGHT] * 2)
        value = dict(zip(("x", "y", "width", "height"), shares, strict=True))
        value |= {"rotation": np.degrees(angle) % 360, "rectanglelabels": [name]}
        sizes = {"original_width": WIDTH, "original_height": HEIGHT}
        results.append({"type": "rectanglelabels", "value": value, **sizes})
    task = {"data": {"image": "a.png"}, "annotations": [{"result": results}]}
    return {"export.json": json.dumps([task])}


def as_coco(entry):
    document = {
        "images": [{"id": 1, "file_name": "a.png", "height": HEIGHT, "width": WIDTH}],
        "categories": [{"id": n, "name": name} for n, name in enumerate(BOXES, 1)],
        "annotations": [
            {"image_id": 1, "category_id": n, **entry(*box)}
            for n, box in enumerate(BOXES.values(), 1)
        ],
    }
    return {"annotations/instances_train.json": json.dumps(document)}


def cvat_coco():
    def entry(x, y, w, h, angle):
        return {"bbox": [x - w / 2, y - h / 2, w, h], "attributes": {"rotation": np.degrees(angle)}}

    return as_coco(entry)


def coco_polygons():
    """A corner is cut off, which leaves the tightest rectangle as it is."""

    def entry(*box):
        first, second, third, fourth = corners(box)
        points = 0.9 * first + 0.1 * fourth, 0.9 * first + 0.1 * second, second, third, fourth
        return {"segmentation": [np.ravel(points).tolist()]}

    return as_coco(entry)


def coco_masks():
    return as_coco(lambda *box: {"segmentation": rle.encode(filled(box))})


def labelme():
    shapes = [
        {"label": name, "points": corners(box).tolist(), "shape_type": "rotation"}
        for name, box in BOXES.items()
    ]
    return {"images/a.json": json.dumps({"shapes": shapes})}


def opened(root, files, settings=OrientedData):
    (root / "images").mkdir(exist_ok=True)
    noise = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    Image.fromarray(noise).save(root / "images/a.png")
    for name, content in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(content)
    return data.open_dataset(settings(dir=root, val_split="train"))


@pytest.mark.parametrize(
    "write",
    [dota, yolo, rolabelimg, cvat, label_studio, cvat_coco, labelme, coco_polygons, coco_masks],
)
def test_each_format_gives_the_same_boxes(write, tmp_path):
    dataset = opened(tmp_path, write())
    sample = dataset.train[0].read()
    assert [dataset.class_names[label] for label in sample["classes"]] == list(BOXES)
    least = 0.92 if write is coco_masks else 0.9999  # The corners of pixels stick out.
    assert true_iou(BOXES.values(), sample["oriented_boxes"]).diagonal().min() > least
    assert dataset.notes == []
    if write not in (coco_polygons, coco_masks):
        (note, *_) = [e for e in opened(tmp_path, {}, DetectionData).notes if "zoo oriented" in e]
        assert "2 rotated boxes" in note


def test_a_picture_of_instances_gives_their_rectangles(tmp_path):
    numbers = sum(n * filled(box) for n, box in enumerate(BOXES.values(), 1))
    for folder, pixels in (
        ("masks", numbers),
        ("images", np.dstack([numbers, 0 * numbers, numbers])),
    ):
        (tmp_path / folder).mkdir()
        for name in "abc":
            Image.fromarray(pixels).save(tmp_path / folder / f"{name}.png")
    boxes = opened(tmp_path, {}).train[0].read()["oriented_boxes"]
    assert true_iou(BOXES.values(), boxes).diagonal().min() > 0.92


@pytest.mark.parametrize("seed", range(5))
def test_a_masks_corners_have_its_pixels_hull(seed):
    mask = np.random.default_rng(seed).random((4, 7)) < (0.15, 0.8)[seed % 2]
    pixels = [shapely.box(x, y, x + 1, y + 1) for y, x in np.argwhere(mask)]
    found = shapely.multipoints(rle.corners(rle.encode(mask)))
    assert found.convex_hull.equals(shapely.union_all(pixels).convex_hull)


def test_difficult_objects_and_regions_are_painted_out_but_no_neighbour_is(tmp_path):
    beside, region = (88, 102, 120, 30, 0.5), (270, 40, 50, 30, 0.3)
    extra = f"{text(corners(beside))} ship 1\n{text(corners(region))} DontCare 0\n"
    dataset = opened(tmp_path, dota(extra))
    record, problems = dataset.train[0], check_dataset(dataset)["problems"]
    sample = record.read()
    assert sorted(dataset.class_names) == sorted(BOXES) and len(sample["oriented_boxes"]) == 2
    is_changed = (sample["image"] != record.read_image()).any(axis=-1)
    expected = (filled(beside) | filled(region)) & ~filled(BOXES["ship"])
    assert np.sum(is_changed != expected) < 20
    messages = " ".join(problem["message"] for problem in problems)
    assert "1 difficult object" in messages and "1 DontCare region" in messages
    assert "crowd" not in messages


def test_dont_care_is_no_class_in_any_format(tmp_path):
    dataset = opened(tmp_path, rolabelimg({"DontCare": (50, 50, 20, 20, 0), **BOXES}))
    objects = dataset.train[0].objects
    assert [dataset.class_names[label] for label in objects.classes] == list(BOXES)
    assert dataset.num_classes == 2 and objects.hidden.shape == (1, 4, 2)


def test_upright_boxes_get_a_warning(tmp_path):
    dataset = opened(tmp_path, {"labels/a.txt": "0 0.5 0.5 0.1 0.4"})
    np.testing.assert_allclose(
        np.abs(dataset.train[0].read()["oriented_boxes"]), [[160, 100, 80, 32, np.pi / 2]]
    )
    assert "zoo detection" in dataset.notes[0]


def test_boxes_follow_their_pixels_through_any_turn_flip_and_crop():
    box = np.float32([150, 90, 170, 16, 0.4])
    image = 255 * np.repeat(filled(box)[..., None], 3, axis=-1)
    sample = {
        "image": image,
        "oriented_boxes": box[None],
        "boxes": np.float32([polygon(box).bounds]),
    }

    @tf.function(autograph=False)
    def augment(seed):
        turned = transforms.reorienting(True, True, 180)(sample | {"seed": seed})
        return transforms.scale_and_crop(turned, (HEIGHT, WIDTH), (0.8, 1.3), crop_size=(140, 180))

    angles = []
    for seed in range(25):
        moved = augment(tf.constant([seed, 0], tf.int64))
        rows, columns = np.mgrid[:140, :180] + 0.5
        is_painted = moved["image"].numpy()[..., 0] > 190
        for found, upright in zip(moved["oriented_boxes"].numpy(), moved["boxes"], strict=True):
            is_inside = shapely.contains_xy(polygon(found), columns, rows)
            assert np.sum(is_inside & is_painted) / np.sum(is_inside | is_painted) > 0.8
            bounds = np.clip(polygon(found).bounds, 0, [180, 140] * 2)
            np.testing.assert_allclose(upright, bounds, atol=0.01)
            angles.append(found[4])
    assert len(angles) > 15 and np.ptp(angles) > 2.5


@pytest.mark.parametrize("name", ["0", "2-wheeler", "Boeing 737"])
def test_a_class_of_dota_may_have_any_name(name, tmp_path):
    dataset = opened(tmp_path, {"labelTxt/a.txt": f"{text(corners(BOXES['ship']))} {name} 0"})
    assert dataset.class_names == [name]


def test_dont_care_is_no_class_even_if_the_export_lists_it(tmp_path):
    files = {name: content.replace("car", "DontCare") for name, content in cvat().items()}
    assert opened(tmp_path, files).class_names == ["ship"]


def test_the_tiles_of_a_scene_are_held_out_together(tmp_path):
    for folder in "images", "labelTxt":
        (tmp_path / folder).mkdir()
    for number in range(40):
        name = f"P{number // 4:04}__1024__{number % 2 * 824}___{number // 2 % 2 * 824}"
        Image.new("L", (WIDTH, HEIGHT), number).save(tmp_path / f"images/{name}.png")
        (tmp_path / f"labelTxt/{name}.txt").write_text(*dota().values())
    dataset = data.open_dataset(OrientedData(dir=tmp_path))
    train, val = ({each.name[:5] for each in side} for side in (dataset.train, dataset.val))
    assert val and train and not train & val
