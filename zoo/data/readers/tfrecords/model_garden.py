"""Reads the TFRecords of TensorFlow's Model Garden and Object Detection API."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.data import rle
from zoo.data.readers.images.decoder import HeldPicture, open_picture
from zoo.data.readers.layout.finding import subfolders
from zoo.data.readers.layout.pairing import SPLIT
from zoo.data.readers.tfrecords import example_objects
from zoo.data.readers.tfrecords.index import Example, Features, record_files, scan
from zoo.data.records import Listing, Record
from zoo.errors import UserError, first_few

_OBJECT = "image/object/"
_MASKS = f"{_OBJECT}mask"


@dataclasses.dataclass(frozen=True)
class ModelGardenObjects:
    """Reads files such as `train-00000-of-00032.tfrecord` or `pets_val.record`."""

    root: Path
    files: list[Path]
    user_names: Sequence[str] | None = None
    name = "Model Garden TFRecord"
    parts = ()

    @classmethod
    def recognise(cls, root: Path, names: Sequence[str] | None) -> "ModelGardenObjects | None":
        """Finds TFRecords. `names` name the labels from 1, for objects that have no text."""
        folders = [folder for folder in subfolders(root) if re.fullmatch(SPLIT, folder.name, re.I)]
        files = record_files(root) or [path for folder in folders for path in record_files(folder)]
        return cls(root, files, names) if files else None

    def splits(self) -> list[str]:
        """Returns every word of the files' names, since any of them may be a split."""
        names = " ".join(self._name(path).lower().rpartition(".")[0] for path in self.files)
        return list(dict.fromkeys(re.findall("[a-z]+", names) + re.findall("[a-z]+[0-9]+", names)))

    def class_names(self) -> None:
        """Returns None, since each object names its own class."""

    def listing(self, split: str, masks: bool) -> Listing:
        names: dict[int, str] = {}
        records = [
            self._record(example, features, names, masks)
            for path in self.files
            if _split_of(self._name(path), split) == split.lower()
            for example, features in scan(path)
        ]
        if not records:
            raise UserError(
                f"{self.root} has no records for the split {split!r}. Set data.train_split and "
                f"data.val_split to a word of these names: {first_few(p.name for p in self.files)}."
            )
        if len(set(names.values())) < len(names):
            raise UserError(f"In {self.root}, two class labels share a name: {names}. Correct it.")
        return Listing(records, {name: category_id for category_id, name in names.items()})

    def _record(
        self, example: Example, features: Features, names: dict[int, str], masks: bool
    ) -> Record:
        """Makes the record of one example, and adds new classes to `names`."""
        keys = {
            **{side: f"{_OBJECT}bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")},
            **{key: _OBJECT + key for key in ("area", "is_crowd", "difficult")},
            "label": f"{_OBJECT}class/label",
            "text": f"{_OBJECT}class/text",
            **({"mask": _MASKS} if masks else {}),
        }
        required = ["xmin", "ymin", "xmax", "ymax", "label", *["mask"] * masks]
        columns = example_objects.columns(example, features, keys, required)
        labels = []
        for index, category_id in enumerate(map(int, columns["label"])):
            if category_id < 0:
                raise UserError(f"{example} has the label {category_id}. Labels count from 1.")
            text = example_objects.text(columns["text"][index]) if "text" in columns else ""
            name = text or self._name_of(category_id)
            if names.setdefault(category_id, name) != name:
                raise UserError(
                    f"{example} calls the label {category_id} {name!r}, and an earlier record "
                    f"{names[category_id]!r}. Write the files again."
                )
            labels.append(list(names).index(category_id))
        read = functools.partial(_read_masks, example) if masks else None
        return example_objects.record(example, features, "image/encoded", columns, labels, read)

    def _name(self, path: Path) -> str:
        """Returns the name that tells a file's split. In a split's folder, it is the folder's."""
        return path.name if path.parent == self.root else f"{path.parent.name}.records"

    def _name_of(self, category_id: int) -> str:
        names = self.user_names or ()
        return names[category_id - 1] if 0 < category_id <= len(names) else f"class_{category_id}"


def _split_of(name: str, wanted: str) -> str | None:
    """Returns the last word of `name` that is `wanted` or a usual split: a file has one split."""
    words = rf"(?<![a-z])({re.escape(wanted)}|train|val|test)(?:id|idation|ing)?(?![a-z])"
    matches = re.findall(words, name, re.IGNORECASE)
    return matches[-1].lower() if matches else None


def _read_masks(example: Example) -> list[rle.Rle]:
    masks = []
    for number, content in enumerate(example.features().get(_MASKS, ()), 1):
        with open_picture(HeldPicture(content, f"{example}, mask {number}")) as picture:
            masks.append(rle.encode(np.atleast_3d(np.asarray(picture))[..., 0] > 0))
    return masks
