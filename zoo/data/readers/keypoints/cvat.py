"""Reads the skeletons and the points of CVAT's own XML."""

import dataclasses
import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from zoo.data.readers.exports import cvat
from zoo.data.readers.exports.base import AnnotatedImage, ExportedFile
from zoo.data.readers.keypoints.subjects import (
    Keypoint,
    Subject,
    grouped,
    holder,
    require_different,
)
from zoo.data.readers.objects.shapes import Shape
from zoo.data.skeletons import HIDDEN, UNLABELLED, VISIBLE, Skeleton, numbered_names
from zoo.errors import UserError, counted


def _read(path: Path) -> ExportedFile:
    root = cvat.parse(path)
    skeletons, images = _skeletons(root), []
    _require_equal_lists(root, path)
    for image in root.findall("image"):
        with cvat.explaining(path, image):
            item = cvat.annotated(image, also_read=("skeleton", "points"))
            images.append(item._replace(shapes=_subjects(image, item, skeletons, path)))
    return ExportedFile(images, cvat.class_names(root, images))


def _require_equal_lists(root: Element, path: Path) -> None:
    """Refuses lists of points of which some are shorter, since the rest would move up."""
    counts: dict[str, int] = {}
    for image in root.findall("image"):
        for element in image.findall("points"):
            label, count = element.get("label", ""), element.get("points", "").count(";") + 1
            if counts.setdefault(label, count) != count:
                raise UserError(
                    f"{path}, {image.get('name')} has {counted(count, 'point')} of {label!r}, and "
                    f"others have {counts[label]}. Zoo cannot tell which are missing. Complete "
                    "them, or label with a skeleton."
                )


def _subjects(
    image: Element, item: AnnotatedImage, skeletons: dict[str, Skeleton], path: Path
) -> list[Subject]:
    where = f"{path}, {item.file_name}"
    boxes = [shape for shape in item.shapes if shape.is_object and not shape.mask]
    subjects, loose = [], []
    for number, element in enumerate(image, 1):
        label, group = element.get("label", "").strip(), int(element.get("group_id") or 0) or None
        if element.tag == "skeleton":
            points = [row for child in element.findall("points") for row in _rows(child)]
            names = tuple(child.get("label", "").strip() for child in element.findall("points"))
            require_different(names, where)
            own = Skeleton.union([skeletons.get(label, Skeleton()), Skeleton(names)])
            keypoints = own.arranged(np.reshape(points, (1, len(names), 3)), names)[0]
        elif element.tag == "points" and len(rows := _rows(element)) > 1:  # A subject, in order.
            own = Skeleton(numbered_names(len(rows)))
            keypoints = np.array(rows)
        else:
            loose += [Keypoint(label, *rows[0], group)] if element.tag == "points" else []
            continue
        # A skeleton names its own class, so a box of another one may merely lie around it.
        is_named = element.tag == "skeleton"
        near = [
            e for e in boxes if not is_named or e.label == label or (group and e.group == group)
        ]
        box = holder(near, group, keypoints[keypoints[:, 2] > 0, :2]) or Shape("", label)
        boxes = [each for each in boxes if each is not box]
        entry = f"{item.file_name}, {element.tag} {number}"
        label = label if is_named else box.label
        subjects.append(Subject(entry, label, box.box, keypoints=keypoints, skeleton=own))
    if subjects and not loose and (twice := {e.label for e in boxes} & {e.label for e in subjects}):
        raise UserError(
            f"{where} has both boxes and keypoints of {min(twice)!r}, which would count twice. "
            "Group each subject's box with its keypoints."
        )
    return subjects + grouped(boxes, loose, where)


def _rows(element: Element) -> list[tuple[float, float, int]]:
    flags = {UNLABELLED: element.get("outside"), HIDDEN: element.get("occluded"), VISIBLE: "1"}
    visibility = next(value for value, flag in flags.items() if flag == "1")
    points = np.array(re.split("[,;]", element.attrib["points"]), float).reshape(-1, 2)
    return [(x, y, visibility) for x, y in points.tolist()]


def _skeletons(root: Element) -> dict[str, Skeleton]:
    """Returns the skeleton of each label that has one. Its edges are the lines of an SVG."""
    labels, skeletons = root.findall("meta//labels/label"), {}
    for label in labels:
        name, svg = label.findtext("name", "").strip(), label.findtext("svg", "")
        children = (e for e in labels if e.findtext("parent", "").strip() == name)
        names = tuple(child.findtext("name", "").strip() for child in children)
        shapes = [dict(re.findall(r'data-([\w-]+)="([^"]*)"', tag)) for tag in svg.split("<")]
        nodes = {
            each["node-id"]: each.get("label-name", "") for each in shapes if "node-id" in each
        }
        ends = [
            [nodes.get(each.get(key, ""), "") for key in ("node-from", "node-to")]
            for each in shapes
        ]
        edges = tuple((first, second) for first, second in ends if {first, second} <= {*names})
        skeletons[name] = Skeleton(names, edges)
    return skeletons


FORMAT = dataclasses.replace(cvat.FORMAT, read=_read)
