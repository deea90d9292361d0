"""Says what panoptic labels mean: built in for public data sets, and from YAML for others."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo import files
from zoo.config import yaml_files
from zoo.config.sections.data import Description, PanopticData
from zoo.config.validation import validate
from zoo.errors import UserError, suggestion

DESCRIPTION_FILE = "description.yaml"

CITYSCAPES_CLASSES = (
    *("road", "sidewalk", "building", "wall", "fence", "pole", "traffic light", "traffic sign"),
    *("vegetation", "terrain", "sky", "person", "rider", "car", "truck", "bus", "train"),
    *("motorcycle", "bicycle"),
)
_SEMANTIC_KITTI_CLASSES = (
    *("car", "bicycle", "motorcycle", "truck", "other vehicle", "person", "bicyclist"),
    *("motorcyclist", "road", "parking", "sidewalk", "other ground", "building", "fence"),
    *("vegetation", "trunk", "terrain", "pole", "traffic sign"),
)
_MOT_CLASSES = "sidewalk", "building", "vegetation", "sky", "person", "rider", "bicycle"

KNOWN: dict[str, dict[str, Any]] = {
    "cityscapes": {"class_names": CITYSCAPES_CLASSES, "things": range(11, 19)},
    "cityscapes_dvps": {
        "class_names": CITYSCAPES_CLASSES,
        "things": range(11, 19),
        "ignore_label": 32,
    },
    # As DeepLab2 numbers it in its TFRecords. COCO's own files describe themselves.
    "coco_deeplab2": {
        "num_classes": 134,
        "things": range(1, 81),
        "ignore_label": 0,
        "divisor": 256,
    },
    "kitti_step": {"class_names": CITYSCAPES_CLASSES, "things": [11, 13]},
    "motchallenge_step": {"class_names": _MOT_CLASSES, "things": [4]},
    "semkitti_dvps": {
        "class_names": _SEMANTIC_KITTI_CLASSES,
        "things": range(8),
        "divisor": 65536,
        "vpq_windows": [1, 5, 10, 20],
    },
}


@dataclasses.dataclass(frozen=True)
class LabelDescription:
    """Says what a data set's labels mean. `depth_scale` is the stored value of 1 metre."""

    class_names: Sequence[str]
    things: Sequence[int]
    ignore_label: int = 255
    divisor: int = 1000
    depth_scale: float = 256.0
    max_depth: float = 88.0
    vpq_windows: Sequence[int] = (1, 2, 3, 4)


def describe(config: PanopticData, root: Path, usual: Mapping[str, Any]) -> LabelDescription:
    """Layers the layout's `usual` description, a named one or the folder's, and the settings."""
    layers = [usual]
    if config.description in KNOWN:
        layers = [KNOWN[config.description]]
    elif config.description is not None:
        if config.description.isidentifier():
            raise UserError(
                f"data.description is {config.description}, which is neither a YAML file nor a "
                f"known name. {suggestion(config.description, KNOWN)}"
            )
        layers.append(_read(Path(config.description)))
    elif (root / DESCRIPTION_FILE).is_file():
        layers.append(_read(root / DESCRIPTION_FILE))
    layers.append(config.model_dump(include=set(Description.model_fields), exclude_none=True))

    merged: dict[str, Any] = {}
    for layer in layers:
        count = _class_count(layer)
        if count and (layer.get("class_names") or count != _class_count(merged)):
            # Other classes make what was said of the former ones void.
            about_ids = ("things", "ignore_label") * (count != _class_count(merged) > 0)
            stale = "class_names", "num_classes", *about_ids
            merged = {key: value for key, value in merged.items() if key not in stale}
        merged |= layer
    names = named_classes(merged.pop("class_names", ()), merged.pop("num_classes", None))
    if not names:
        raise UserError(
            f"The files in {root} do not say what their labels mean. Set data.description to a "
            f"YAML file with class_names, things, ignore_label and divisor, or to one of "
            f"{', '.join(KNOWN)}."
        )
    things = _thing_ids(merged.pop("things", range(1, len(names))), names)
    description = LabelDescription(names, things, **merged)
    if description.ignore_label in things:
        raise UserError(
            f"The ignored label {description.ignore_label} is that of the thing "
            f"{names[description.ignore_label]}. Check data.ignore_label and data.things."
        )
    return description


def named_classes(names: Sequence[str], count: int | None) -> list[str]:
    """Returns `names`, filled up to `count` with `class_<id>`."""
    if count is not None and len(names) > count:
        raise UserError(f"There are {len(names)} class names, but data.num_classes is {count}.")
    names = [*names, *(f"class_{label}" for label in range(len(names), count or 0))]
    if len(set(names)) < len(names):
        raise UserError(f"The class names must all differ. Got {names}. Check --class_names.")
    return names


def _class_count(description: Mapping[str, Any]) -> int:
    return description.get("num_classes") or len(description.get("class_names", ()))


def _read(path: Path) -> dict[str, Any]:
    content = yaml_files.read(path)
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold keys such as `class_names: [road, car]`.")
    files.require_known_format(content.pop("format_version", files.FORMAT_VERSION), path)
    try:
        return validate(Description, content).model_dump(exclude_none=True)
    except UserError as error:
        raise UserError(f"In {path}: {error}") from None


def _thing_ids(things: Sequence[int | str], names: list[str]) -> list[int]:
    ids: dict[int | str, int] = {key: i for i, name in enumerate(names) for key in (i, name)}
    if unknown := [thing for thing in things if thing not in ids]:
        raise UserError(
            f"The things {unknown} are not among the classes {names}. Set data.things to the names "
            "or ids of the classes that have instances."
        )
    return sorted({ids[thing] for thing in things})
