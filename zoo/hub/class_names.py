"""The classes that published checkpoints know, and the other words that people use for them."""

import functools
import importlib.util
import re
import runpy
from pathlib import Path
from typing import NamedTuple

from zoo.files import read_lines


class NamedClass(NamedTuple):
    """A checkpoint's class. `row` is its index in the published head: for COCO, its category id."""

    name: str
    row: int
    synonyms: tuple[str, ...] = ()


# In the order of COCO's ids, from 1. A dash is an id that was never labelled.
_COCO = """
    person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
    fire hydrant, -, stop sign, parking meter, bench, bird, cat, dog, horse, sheep,
    cow, elephant, bear, zebra, giraffe, -, backpack, umbrella, -, -,
    handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat,
    baseball glove, skateboard, surfboard, tennis racket, bottle, -, wine glass, cup, fork, knife,
    spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut,
    cake, chair, couch, potted plant, bed, -, dining table, -, -, toilet,
    -, tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster,
    sink, refrigerator, -, book, clock, vase, scissors, teddy bear, hair drier, toothbrush
"""
_COCO_STUFF = """
    92:banner, 93:blanket, 95:bridge, 100:cardboard, 107:counter, 109:curtain, 112:door-stuff,
    118:floor-wood, 119:flower, 122:fruit, 125:gravel, 128:house, 130:light, 133:mirror-stuff,
    138:net, 141:pillow, 144:platform, 145:playingfield, 147:railroad, 148:river, 149:road,
    151:roof, 154:sand, 155:sea, 156:shelf, 159:snow, 161:stairs, 166:tent, 168:towel,
    171:wall-brick, 175:wall-stone, 176:wall-tile, 177:wall-wood, 178:water-other, 180:window-blind,
    181:window-other, 184:tree-merged, 185:fence-merged, 186:ceiling-merged, 187:sky-other-merged,
    188:cabinet-merged, 189:table-merged, 190:floor-other-merged, 191:pavement-merged,
    192:mountain-merged, 193:grass-merged, 194:dirt-merged, 195:paper-merged, 196:food-other-merged,
    197:building-other-merged, 198:rock-merged, 199:wall-other-merged, 200:rug-merged
"""

SYNONYMS = [
    ("person", "people", "pedestrian", "human"),
    ("bicycle", "bike"),
    ("car", "automobile", "auto"),
    ("motorcycle", "motorbike"),
    ("airplane", "aeroplane", "plane", "aircraft"),
    ("truck", "lorry"),
    ("boat", "ship"),
    ("traffic light", "traffic signal"),
    ("fire hydrant", "hydrant"),
    ("cow", "cattle"),
    ("backpack", "rucksack"),
    ("tie", "necktie"),
    ("sports ball", "ball"),
    ("tennis racket", "tennis racquet", "racket"),
    ("cup", "mug"),
    ("knife", "knives"),
    ("donut", "doughnut"),
    ("couch", "sofa"),
    ("potted plant", "pot plant", "houseplant"),
    ("dining table", "table"),
    ("tv", "tv monitor", "television", "monitor"),
    ("remote", "remote control"),
    ("cell phone", "mobile phone", "smartphone", "phone"),
    ("refrigerator", "fridge"),
    ("hair drier", "hair dryer"),
]


def coco() -> list[NamedClass]:
    """Returns COCO's 80 classes."""
    names = map(str.strip, _COCO.split(","))
    return [NamedClass(name, row) for row, name in enumerate(names, 1) if name != "-"]


def coco_panoptic() -> list[NamedClass]:
    """Returns COCO's things and then its stuff, which is also known without its suffixes."""
    stuff = [entry.strip().split(":") for entry in _COCO_STUFF.split(",")]
    return coco() + [
        NamedClass(name, int(row), (re.sub("-(other|merged|stuff)", "", name),))
        for row, name in stuff
    ]


def in_order(classes: list[NamedClass]) -> list[NamedClass]:
    """Renumbers the rows from 0, for a head that has no rows for unused ids."""
    return [named._replace(row=row) for row, named in enumerate(classes)]


@functools.cache
def imagenet() -> list[NamedClass]:
    """Returns ImageNet's 1,000 classes, with WordNet's ids among their synonyms.

    It reads the files of tensorflow-datasets, because importing that takes seconds.
    """
    spec = importlib.util.find_spec("tensorflow_datasets")
    assert spec and spec.origin
    folder = Path(spec.origin).with_name("datasets")
    labels = runpy.run_path(str(folder / "siscore" / "labels.py"))["IMAGENET_LABELS_LIST"]
    wordnet_ids = read_lines(folder / "imagenet2012" / "labels.txt")
    classes: dict[str, NamedClass] = {}
    for row, (label, wordnet_id) in enumerate(zip(labels, wordnet_ids, strict=True)):
        name, *others = (word for word in map(str.strip, label.split(",")) if word not in classes)
        classes[name] = NamedClass(name, row, (*others, wordnet_id))
    return list(classes.values())
