"""`layouts.OBJECTS` as labelling tools export them. Each object's mask is its box's left half."""

import base64
import json

import numpy as np

from tests.support import layouts
from tests.support.layouts import OBJECTS, photo, png

NAMES = ["cat", "dog"]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def half_outline(box):
    left, top, right, bottom = box
    middle = (left + right) // 2
    return [[left, top], [middle, top], [middle, bottom], [left, bottom]]


def yolo_text(name, polygons):
    (height, width), objects = OBJECTS[name]
    lines = []
    for label, (left, top, right, bottom) in objects:
        box = [[(left + right) / 2, (top + bottom) / 2], [right - left, bottom - top]]
        points = np.divide(
            half_outline((left, top, right, bottom)) if polygons else box, [width, height]
        )
        lines.append(" ".join([str(NAMES.index(label)), *(f"{each:.7f}" for each in points.flat)]))
    return "\n".join(lines) + "\n"


def labelme_text(name, polygons):
    (height, width), objects = OBJECTS[name]
    shapes = [
        {
            "label": label,
            "points": half_outline(box) if polygons else [[box[2], box[1]], [box[0], box[3]]],
            "shape_type": "polygon" if polygons else "rectangle",
            "group_id": None,
            "flags": {},
        }
        for label, box in objects
    ]
    held = base64.b64encode(png(photo(name))).decode()
    facts = {"imagePath": "C:\\old\\name.png", "imageData": held}
    return json.dumps({"shapes": shapes, **facts, "imageHeight": height, "imageWidth": width})


def xml_text(name, _):
    """As labelImg writes it when a file's suffix misleads it."""
    boxes = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for label, (x0, y0, x1, y1) in OBJECTS[name][1]
    )
    size = "<size><width>0</width><height>0</height></size>"
    return f"<annotation><filename>{name}</filename>{size}{boxes}</annotation>"


def per_image(images, labels, text=None, splits=("train", "val"), others=None):
    """A writer, from patterns for the paths of images and labels, and any other files."""

    def write(root, polygons=False):
        for split in splits:
            for name in OBJECTS:
                put(root / images.format(split=split, name=name), png(photo(name)))
                if text:
                    put(root / labels.format(split=split, name=name), text(name, polygons))
        for path, content in (others or {}).items():
            put(root / path, content)
        return root

    return write


def coco(images, labels, splits=("train", "val"), prefix=""):
    def write(root, polygons=False):
        document = layouts.coco_document()
        for image in document["images"]:
            image["file_name"] = prefix + image["file_name"]
        others = {labels.format(split=split): json.dumps(document) for split in splits}
        return per_image(images, None, splits=splits, others=others)(root)

    return write


def listing(pattern):
    return "".join(pattern.format(name) + "\r\n" for name in OBJECTS)


WITH_POLYGONS = {
    "Ultralytics": per_image(
        "images/{split}/{name}.png",
        "labels/{split}/{name}.txt",
        yolo_text,
        others={
            "pets.yaml": "path: /content/pets\ntrain: images/train\nval: images/val\ntest:\n"
            "names:\n  1: dog\n  0: cat\ndownload: |\n  import os\n"
        },
    ),
    "Roboflow YOLO": per_image(
        "{split}/images/{name}.JPG",
        "{split}/labels/{name}.txt",
        yolo_text,
        ("train", "valid"),
        {
            "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
            "nc: 2\nnames: ['cat', 'dog']",
            "README.roboflow.txt": "exported",
        },
    ),
    "YOLO with lists": per_image(
        "images/{split}/{name}.png",
        "labels/{split}/{name}.txt",
        yolo_text,
        others={
            "data.yaml": "train: train.txt\nval: [val.txt]\nnames: [cat, dog]",
            "train.txt": listing("data/images/train/{}.png"),
            "val.txt": listing(".\\images\\val\\{}.png"),
        },
    ),
    "CVAT YOLO": per_image(
        "obj_{split}_data/{name}.png",
        "obj_{split}_data/{name}.txt",
        yolo_text,
        ("Train", "Validation"),
        {"obj.names": "cat\ndog\n", "Train.txt": listing("data/obj_Train_data/{}.png")},
    ),
    "LabelMe": per_image("{split}/{name}.png", "{split}/{name}.json", labelme_text),
    "LabelMe apart": per_image(
        "images/{split}/{name}", "annotations/{split}/{name}.json", labelme_text
    ),
    "Roboflow COCO": coco(
        "{split}/{name}.png", "{split}/_annotations.coco.json", ("train", "valid")
    ),
    "CVAT COCO": coco(
        "images/{split}/{name}.png", "annotations/instances_{split}.json", ("Train", "Validation")
    ),
    "COCO by hand": coco("{split}_images/{name}.PNG", "{split}_annotations.json"),
    "COCO at the top": coco("images/{name}.png", "{split}.json", prefix="/home/media/"),
}
BOXES_ONLY = {
    "Roboflow VOC": per_image(
        "{split}/{name}.png", "{split}/{name}.xml", xml_text, ("train", "valid")
    ),
    "CVAT VOC": per_image(
        "JPEGImages/job 1/{name}.png",
        "Annotations/job 1/{name}.xml",
        xml_text,
        others={
            "labelmap.txt": "# label:rgb::\nbackground:0,0,0::\ncat:1,2,3::\ndog:9,9,9::",
            "ImageSets/Main/Train.txt": listing('"job 1/{}"'),
            "ImageSets/Main/Validation.txt": listing("job 1/{}.png"),
        },
    ),
}
UNDIVIDED = {
    "labelImg VOC": per_image("{name}.png", "{name}.xml", xml_text),
    "labelImg YOLO": per_image(
        "{name}.png", "{name}.txt", yolo_text, others={"classes.txt": "cat\ndog"}
    ),
    "LabelMe": per_image("{name}.png", "{name}.json", labelme_text),
    "CVAT COCO": coco("images/{name}.png", "annotations/instances_{split}.json", ["default"]),
    "Roboflow without valid": coco(
        "{split}/{name}.png", "{split}/_annotations.coco.json", ["train", "test"]
    ),
}
