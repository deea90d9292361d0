"""Reads TensorFlow Datasets of objects or of images. No other module imports that library."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from zoo.data.readers.tfrecords import example_objects
from zoo.data.readers.tfrecords.index import ExampleImage, scan
from zoo.data.records import Listing, Record
from zoo.errors import UserError, first_line, suggestion

_log = logging.getLogger(__name__)

# TFDS numbers COCO's 80 classes without gaps. Results need the official ids.
_COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
_SIDES = ("ymin", "xmin", "ymax", "xmax")
_KEYS = {
    **{side: f"objects/bbox/{side}" for side in _SIDES},
    **{key: f"objects/{key}" for key in ("label", "area", "is_crowd")},
    "difficult": "objects/is_difficult",
}


@dataclasses.dataclass(frozen=True)
class _PreparedFolder:
    """Points to a folder that TFDS has prepared, which holds `dataset_info.json` and TFRecords."""

    root: Path
    name = "TFDS"
    parts = ()

    @classmethod
    def recognise(cls, root: Path) -> Self | None:
        return cls(root) if (root / "dataset_info.json").is_file() else None

    def splits(self) -> list[str]:
        return list(_info(self.root).splits)


class TfdsObjects(_PreparedFolder):
    """Reads a data set whose examples have `objects`, each with a `bbox` and a `label`."""

    def class_names(self) -> None:
        """Returns None, since the listing has the names."""

    def listing(self, split: str, masks: bool) -> Listing:
        refuse_masks(masks)
        info = _info(self.root)
        categories, records = _categories(info), []
        for path in _files(info, split, self.root):
            for example, features in scan(path):
                boxes = features.get("objects/bbox", ())
                features |= {_KEYS[side]: boxes[first::4] for first, side in enumerate(_SIDES)}
                objects = example_objects.columns(example, features, _KEYS, [*_SIDES, "label"])
                if not all(0 <= label < len(categories) for label in objects["label"]):
                    raise UserError(f"{example} has an object without a class. Use another split.")
                records.append(
                    example_objects.record(example, features, "image", objects, objects["label"])
                )
        return Listing(records, categories)


class TfdsImages(_PreparedFolder):
    """Reads a data set with an `image` in each example, and perhaps a `label`."""

    def class_names(self) -> list[str]:
        if not (names := image_classes(_info(self.root))):
            raise UserError(
                f"{self.root} has no class labels. Use another set, or for a GAN leave "
                "data.conditional out."
            )
        return names

    def records(self, split: str, with_labels: bool) -> list[Record]:
        image_classes(info := _info(self.root))
        records = [
            Record(
                f"{path.name}-{example.number}",
                ExampleImage(example, "image"),
                label=features["label"][0] if with_labels else None,
            )
            for path in _files(info, split, self.root)
            for example, features in scan(path)
        ]
        if any(record.label == -1 for record in records):
            raise UserError(f"The split {split!r} of {self.root} has no labels. Use another.")
        return records


def image_classes(info: Any) -> list[str]:
    if "image" not in info.features:
        raise UserError(f"The TFDS set {info.name} has no feature `image`. Use another.")
    return list(getattr(info.features["label"], "names", ())) if "label" in info.features else []


def prepared_folder(name: str, require_fit: Callable[[Any], object] | None = None) -> Path:
    """Returns TFDS's folder of the data set `name`, and downloads and prepares it if needed.

    Args:
        require_fit: Sees its info before any download. By default it must have objects.
    """
    if Path(name).expanduser().is_absolute() or name.startswith("."):
        return Path(name).expanduser()
    with _tfds(f"TFDS cannot provide {name}") as tfds:
        builder = tfds.builder(name)
        (require_fit or _categories)(builder.info)
        if not builder.is_prepared():
            _log.info("Downloading %s into %s", name, builder.data_dir)
            builder.download_and_prepare(file_format="tfrecord")
    return Path(builder.data_dir)


def refuse_masks(masks: bool) -> None:
    if masks:
        raise UserError(
            "TFDS has boxes but no instance masks. Point --data_dir at the data set's own files, "
            "or use a model without masks, such as FasterRCNN."
        )


def _info(root: Path) -> Any:
    with _tfds(f"The TFDS folder {root} cannot be read") as tfds:
        return tfds.builder_from_directory(str(root)).info


def _files(info: Any, split: str, root: Path) -> list[Path]:
    if info.file_format.value != "tfrecord":
        raise UserError(f"{root} holds {info.file_format.value}. Prepare it as tfrecord.")
    split = "validation" if split == "val" and split not in info.splits else split
    if split not in info.splits:
        raise UserError(f"{root} has no split {split!r}. {suggestion(split, info.splits)}")
    return [Path(path) for path in info.splits[split].filepaths]


def _categories(info: Any) -> dict[str, int | None]:
    try:
        names, _ = info.features["objects"]["label"].names, info.features["objects"]["bbox"]
    except (KeyError, TypeError, AttributeError):
        raise UserError(
            f"The TFDS set {info.name} has no objects with a bbox and a label. Use another."
        ) from None
    is_coco = info.name == "coco" and len(names) == len(_COCO_IDS)
    return dict(zip(names, _COCO_IDS if is_coco else range(1, len(names) + 1), strict=True))


@contextlib.contextmanager
def _tfds(failure: str) -> Iterator[Any]:
    """Imports TFDS, without its probe for a Google machine, and puts its errors in our words."""
    # Only for the block: a later connection to a TPU needs the check.
    was_set = "NO_GCE_CHECK" in os.environ
    os.environ.setdefault("NO_GCE_CHECK", "true")
    import tensorflow_datasets as tfds

    try:
        yield tfds
    except UserError:
        raise
    except Exception as error:  # Its downloads and parsers each fail in their own way.
        raise UserError(
            f"{failure} ({first_line(error)}). Check --dataset or --data_dir."
        ) from error
    finally:
        if not was_set:
            del os.environ["NO_GCE_CHECK"]
