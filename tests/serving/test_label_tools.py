"""What we write opens in the importers of CVAT, which is Datumaro, and of Label Studio."""

import json
import os
import shutil
import subprocess
import types
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from tests.support import drafts, panoptic
from tests.support.processes import ROOT
from zoo.data.writers.base import class_list
from zoo.data.writers.tracks import mot_lines
from zoo.serving.results.base import Input
from zoo.serving.results.panoptic import PanopticResult
from zoo.serving.results.segmentation import SegmentationResult

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def imported():
    python = Path(os.environ.get("ZOO_TEST_LABEL_TOOLS", ROOT / ".venv/label-tools/bin/python"))
    if not python.is_file():
        pytest.skip("No Python with the tools; run make test-peers, or set ZOO_TEST_LABEL_TOOLS")

    def imported(tool, format, path):
        command = [python, "-I", ROOT / "tests/support/label_tools.py", tool, format, path]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return imported


def write(format, folder, has_masks):
    names = drafts.odd_names(0)
    results = [drafts.objects(shift, has_masks) for shift in range(len(names))]
    return drafts.write("detection", drafts.detector(), format, folder, results, names), results


def assert_arrived(images, results, has_masks):
    """Each image's objects lie one pixel further right than those of the image before."""
    by_left = sorted(images.values(), key=lambda own: min(s["box"][0] for s in own if "box" in s))
    for shapes, result in zip(by_left, results, strict=True):
        for index, name in enumerate(result.names):
            own = [shape for shape in shapes if shape["label"] == name]
            (box,) = (shape["box"] for shape in own if "box" in shape)
            np.testing.assert_allclose(box, result["boxes"][index], atol=1.01)  # VOC's are from 1.
            if has_masks:
                np.testing.assert_array_equal(pixels_of(own, result.size), result.masks[index])


def pixels_of(shapes, size):
    masks = [shape["mask"] for shape in shapes if "mask" in shape]
    for polygon in (shape["polygon"] for shape in shapes if "polygon" in shape):
        masks.append(coco_mask.decode(coco_mask.frPyObjects([polygon], *size))[..., 0])
    return np.any(masks, axis=0)


@pytest.mark.parametrize(
    ("format", "has_masks", "tool", "their_format", "path"),
    [
        ("coco", False, "datumaro", "coco_instances", "."),
        ("coco", True, "datumaro", "coco_instances", "."),
        ("voc", False, "datumaro", "voc", "."),
        ("voc", True, "datumaro", "voc", "."),
        ("yolo", False, "datumaro", "yolo", "."),
        ("coco", False, "label_studio", "coco", "annotations/instances_train.json"),
        ("coco", True, "label_studio", "coco", "annotations/instances_train.json"),
        ("yolo", False, "label_studio", "yolo", "."),
        ("yolo", True, "label_studio", "coco", "label_studio/coco.json"),
    ],
)
def test_objects_arrive(format, has_masks, tool, their_format, path, imported, tmp_path):
    root, results = write(format, tmp_path, has_masks)
    assert_arrived(imported(tool, their_format, root / path), results, has_masks)


def test_yolo_labels_arrive_from_the_archive_for_cvat(imported, tmp_path):
    root, results = write("yolo", tmp_path, has_masks=False)
    shutil.unpack_archive(root / "cvat.zip", task := tmp_path / "task")
    for split in "train", "val":  # CVAT's task has the images already.
        (task / "images" / split).mkdir(parents=True)
        for line in (task / f"{split}.txt").read_text().splitlines():
            shutil.copy(root / "images" / Path(line).name, task / line)
    assert_arrived(imported("datumaro", "yolo", task), results, has_masks=False)


def test_more_classes_than_colours_arrive_in_voc(imported, tmp_path):
    names = [f"kind {label}" for label in range(300)]
    model = types.SimpleNamespace(class_names=names, num_classes=len(names))
    (result := drafts.objects())["classes"] += 297
    root = drafts.write("detection", model, "voc", tmp_path, [result])
    assert [shape["label"] for shape in imported("datumaro", "voc", root)["0"]] == names[297:]


def test_a_label_map_arrives_in_voc(imported, tmp_path):
    model = types.SimpleNamespace(class_names=["background", "road", "sky"])
    labels = np.random.default_rng(0).integers(3, size=(8, 12))
    result = SegmentationResult({"labels": labels}, Input(np.zeros((8, 12, 3), np.uint8)))
    root = drafts.write("segmentation", model, "voc", tmp_path, [result])
    masks = {shape["label"]: shape["mask"] for shape in imported("datumaro", "voc", root)["0"]}
    assert masks == {name: (labels == n).tolist() for n, name in enumerate(model.class_names)}


def test_panoptic_segments_arrive(imported, tmp_path):
    model = panoptic.model("PanopticDeepLab")
    thing = model.things[0]
    labels, instances = np.zeros((2, 48, 96), np.int32)
    labels[10:40, 10:90], instances[10:40, 10:50], instances[10:40, 50:90] = thing, 1, 2
    prediction = {"labels": labels, "instances": instances, "scores": np.array([0.9, 0.8])}
    prediction |= {"ids": np.array([1, 2]), "classes": np.array([thing, thing])}
    result = PanopticResult(prediction, Input(np.zeros((48, 96, 3), np.uint8)), model)
    root = drafts.write("panoptic", model, "coco", tmp_path, [result])
    (shapes,) = imported("datumaro", "coco_panoptic", root).values()
    for label, mask in (0, labels == 0), (thing, instances == 1), (thing, instances == 2):
        names = [shape["label"] for shape in shapes if np.array_equal(shape.get("mask"), mask)]
        assert names == [model.class_names[label]]


def test_tracks_arrive(imported, tmp_path):
    results = [drafts.objects(shift) for shift in range(3)]
    with (path := tmp_path / "street_tracks.txt").open("w") as file:
        for frame, result in enumerate(results):
            file.writelines(mot_lines(frame, result | {"ids": np.array([4, 5, 9])}))
    (tmp_path / "labels.txt").write_text(class_list(drafts.NAMES))
    images = imported("datumaro", "mot_seq", path)
    assert_arrived(images, results, has_masks=False)
    assert [shape["id"] for shape in images["3"]] == [4, 5, 9]
