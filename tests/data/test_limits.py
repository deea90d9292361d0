"""What is too large or too deep is refused, in a process that has little memory to spare."""

import json
import struct
import sys
import zlib

import pytest

from tests.support import exports, processes
from tests.support.exports import put

UNDER_A_CAP = """
import json, pathlib, resource, sys
import psutil
from tests.data.test_object_readers import problems

root = pathlib.Path(sys.argv[1])
problems(root / "clean", masks=True)
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 150_000_000,) * 2)
print(json.dumps({p.name: problems(p, masks=p.name == "polygon") for p in root.iterdir()}))
"""


def blank_png(side):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(10**6)))


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(10))
HUGE_SHAPES = '{"imageHeight": 900000, "imageWidth": 900000, "shapes": []}'
# The layout, the file, its content or else its size, and the message.
CASES = {
    "pixels": ("Ultralytics", "images/val/a.png", blank_png(13_300), "175 million pixels"),
    "more pixels": ("LabelMe", "val/a.png", blank_png(10**6), "175 million pixels"),
    "polygon": ("LabelMe", "val/a.json", HUGE_SHAPES, "900000x900000 pixels"),
    "image": ("Ultralytics", "images/val/a.png", 2**31, "may have 1,024"),
    "text": ("Ultralytics", "labels/val/a.txt", 2**29, "may have 256"),
    "yaml": ("Ultralytics", "pets.yaml", 2**29, "may have 1."),
    "xml": ("Roboflow VOC", "valid/a.xml", 2**29, "may have 32"),
    "json": ("CVAT COCO", "annotations/instances_Train.json", 2**32, "may have 2,048"),
    "entities": (
        "Roboflow VOC",
        "valid/a.xml",
        f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]><annotation>&e10;</annotation>',
        "EntitiesForbidden",
    ),
    "aliases": ("Ultralytics", "pets.yaml", f"a0: &a0 x\n{ALIASES}names: *a10", "aliases"),
    "deep xml": ("Roboflow VOC", "valid/a.xml", "<a>" * 10**6, "over 64 levels"),
    "deep yaml": ("Ultralytics", "pets.yaml", "names: " + "[" * 10**5, "over 64 levels"),
    "deep json": ("LabelMe", "val/a.json", '{"shapes": ' + "[" * 10**6, "recursion"),
    "deep folder": ("Ultralytics", "images/val/" + "x/" * 70 + "a.png", "", "over 64 folders"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap")
def test_refusals_under_a_memory_cap(tmp_path):
    writers = exports.WITH_POLYGONS | exports.BOXES_ONLY
    writers["LabelMe"](tmp_path / "clean", polygons=True)
    for name, (layout, file, content, _) in CASES.items():
        path = writers[layout](tmp_path / name) / file
        if isinstance(content, int):
            with path.open("r+b") as sparse:
                sparse.truncate(content)
        else:
            put(path, content)
    (tmp_path / "clean/val/loop").symlink_to(tmp_path / "clean/val")

    found = json.loads(processes.run("-W", "ignore", "-c", UNDER_A_CAP, tmp_path).splitlines()[-1])

    assert found.pop("clean") == ""
    assert {name: text for name, text in found.items() if CASES[name][-1] not in text} == {}
