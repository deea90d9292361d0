"""Prints as JSON what a labelling tool's importer finds in a data set.

This script runs in the tools' own environment: `label_tools.py TOOL FORMAT PATH`. It prints each
image's shapes by its name. A shape has a "label", and a "box", a "polygon" or a "mask".
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path
from urllib.parse import unquote

import numpy as np


def by_datumaro(format, path):
    """CVAT imports through Datumaro."""
    import datumaro

    dataset = datumaro.Dataset.import_from(path, format)
    categories = dataset.categories()[datumaro.AnnotationType.label]
    for item in dataset:
        assert format == "mot_seq" or item.media.data is not None
        shapes = []
        for each in item.annotations:
            shape = {"label": None if each.label is None else categories[each.label].name}
            if isinstance(each, datumaro.Bbox):
                shapes.append(shape | {"box": each.points, "id": each.attributes.get("track_id")})
            elif isinstance(each, datumaro.Polygon):
                shapes.append(shape | {"polygon": each.points})
            elif isinstance(each, datumaro.Mask):
                shapes.append(shape | {"mask": each.image.tolist()})
        yield item.id, shapes


def by_label_studio(format, path):
    from label_studio_sdk.converter.imports import coco, yolo

    convert = {"coco": coco.convert_coco_to_ls, "yolo": yolo.convert_yolo_to_ls}[format]
    with tempfile.TemporaryDirectory() as folder:
        convert(path, f"{folder}/tasks.json", image_root_url="images")
        tasks = json.loads(Path(folder, "tasks.json").read_text())
    for task in tasks:
        shapes = []
        for result in task["annotations"][0]["result"]:
            value = result["value"]
            pixels = np.array([result["original_width"], result["original_height"]]) / 100
            shape = {"label": value[result["type"]][0]}
            if "points" in value:
                shapes.append(shape | {"polygon": (value["points"] * pixels).ravel().tolist()})
            else:
                first, sides = (value["x"], value["y"]), (value["width"], value["height"])
                shapes.append(shape | {"box": [*first * pixels, *np.add(first, sides) * pixels]})
        yield Path(unquote(task["data"]["image"])).stem, shapes


if __name__ == "__main__":
    read = {"datumaro": by_datumaro, "label_studio": by_label_studio}[sys.argv[1]]
    with contextlib.redirect_stdout(sys.stderr):
        images = dict(read(*sys.argv[2:]))
    print(json.dumps(images))
