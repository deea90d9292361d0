"""Opens a data set of keypoints in any layout, and gives all its records one skeleton."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.config.tasks.keypoints import KeypointData
from zoo.data.clips import in_natural_order
from zoo.data.readers.keypoints import cvat
from zoo.data.readers.keypoints.coco import CocoSubjects
from zoo.data.readers.keypoints.deeplabcut import DeepLabCutSubjects
from zoo.data.readers.keypoints.labelme import LabelMeSubjects
from zoo.data.readers.keypoints.subjects import SUBJECT, ExportedSubjects
from zoo.data.readers.keypoints.yolo import YoloSubjects
from zoo.data.readers.objects.labelme import JSON_FILES, is_labelme
from zoo.data.readers.objects.yolo import TEXT_FILES
from zoo.data.readers.objects.yolo_lines import is_yolo
from zoo.data.records import Dataset, Listing, Record
from zoo.data.skeletons import (
    KeypointDataset,
    Pair,
    Skeleton,
    Subjects,
    numbered_names,
    pairs_by_name,
)
from zoo.data.sources.base import DataSource, Request, register_source
from zoo.data.sources.detection import ObjectReader, Source, open_objects
from zoo.data.sources.locating import Format
from zoo.errors import UserError, counted, first_few, suggestion


@dataclasses.dataclass(frozen=True)
class _KeypointReader(ObjectReader):
    model_classes: Sequence[str] = ()
    expected = "images with the keypoints of COCO, YOLO, DeepLabCut, CVAT or LabelMe"

    def recognise(self, root: Path) -> Source | None:
        return (
            DeepLabCutSubjects.in_project(root)
            or ExportedSubjects.recognise(root, [cvat.FORMAT])
            or LabelMeSubjects.recognise(root)
            or CocoSubjects.recognise(root)
            or YoloSubjects.recognise(root, self.config.class_names)
        )

    def formats(self) -> list[Format[Source]]:
        names = self.config.class_names
        return [
            Format(JSON_FILES, lambda _, path: is_labelme(path), LabelMeSubjects),
            Format(
                TEXT_FILES,
                lambda _, path: is_yolo(path),
                lambda root, files: YoloSubjects.of_split_files(root, files, names),
            ),
        ]

    def listing(self, source: Source, split: str) -> Listing:
        listing = source.listing(split, masks=False)
        names = self.config.class_names or self.model_classes or [SUBJECT]
        own = SUBJECT if SUBJECT in names else names[0]  # It names the class that the format lacks.
        categories = {own if k == SUBJECT else k: v for k, v in listing.categories.items()}
        is_free = len(categories) == len(listing.categories)
        return dataclasses.replace(listing, categories=categories) if is_free else listing


def _open(config: KeypointData, location: Path, request: Request) -> Dataset:
    classes = list(request.categories) * (len(request.categories) == 1)
    dataset = open_objects(
        config, location, request, _KeypointReader(config, model_classes=classes)
    )
    return with_skeleton(dataset, config, request.keypoint_names)


SOURCE = register_source(
    DataSource(KeypointData, _open, lambda _: "keypoints", keys=("boxes", "keypoints"))
)


def with_skeleton(
    dataset: Dataset, config: KeypointData, model_names: Sequence[str] | None = None
) -> KeypointDataset:
    """Puts all records' keypoints into one order: a trained model's, or else the training split's.

    Keypoints are matched by name. It adds what the data check has to say of them.
    """
    records = dataset.train or dataset.val
    stated = dataset.skeleton if isinstance(dataset, KeypointDataset) else None
    found = Skeleton.union(_own_skeleton(record, stated) for record in records)
    if not found.names and not any(record.errors for record in records):
        raise UserError(
            f"There is no keypoint in the {dataset.description}. For boxes, use `zoo detection`."
        )
    renaming = _renaming(found, config.keypoint_names, model_names)
    skeleton = _configured(found, renaming, config, model_names)
    left_out: dict[str, None] = {}

    def arranged(record: Record) -> Record:
        assert record.objects is not None
        names = [renaming.get(name, name) for name in _own_skeleton(record, stated).names]
        left_out.update(dict.fromkeys(name for name in names if name not in skeleton.names))
        own = record.objects.fields.get("keypoints", np.zeros((len(record.objects.boxes), 0, 3)))
        keypoints = skeleton.arranged(own, names)
        return dataclasses.replace(
            record, objects=Subjects.of_objects(record.objects, keypoints, skeleton)
        )

    train, val = list(map(arranged, dataset.train)), list(map(arranged, dataset.val))
    summary, notes = _described(train or val, skeleton)
    if left_out:
        owner = "model" if model_names else "training split"
        notes.append(f"Leaving out keypoints that the {owner} lacks: {first_few(left_out)}.")
    own = {field.name: getattr(dataset, field.name) for field in dataclasses.fields(Dataset)}
    own |= {"train": train, "val": val, "notes": [*dataset.notes, *notes]}
    own["description"] = f"{dataset.description}\n      {summary}"
    return KeypointDataset(**own, skeleton=skeleton)


def _own_skeleton(record: Record, stated: Skeleton | None) -> Skeleton:
    """Returns the skeleton that a record's keypoints follow. A user's own may be unnamed."""
    if isinstance(record.objects, Subjects):
        return record.objects.skeleton
    if record.objects is None or "keypoints" not in record.objects.fields:
        return Skeleton()
    return stated or Skeleton(numbered_names(record.objects.fields["keypoints"].shape[1]))


def _renaming(
    skeleton: Skeleton, given: Sequence[str] | None, of_model: Sequence[str] | None
) -> dict[str, str]:
    """Names the keypoints in order: by the settings, or by a model if the data has no names.

    A keypoint that has one of those names already keeps it.
    """
    found = skeleton.names if skeleton.has_order else in_natural_order(skeleton.names)
    is_numbered = of_model and tuple(found) == numbered_names(len(of_model))
    if not (names := given or (of_model if is_numbered else None)) or not found:
        return {}
    if len(set(names)) != len(found) or len(names) != len(found):
        raise UserError(
            f"data.keypoint_names needs {len(found)} different names, for {first_few(found, 30)}."
        )
    old, new = [e for e in found if e not in names], [e for e in names if e not in found]
    return dict(zip(old, new, strict=True))


def _configured(
    found: Skeleton, renaming: dict[str, str], config: KeypointData, of_model: Sequence[str] | None
) -> Skeleton:
    """Returns the data's skeleton with the user's names, edges and pairs."""
    own = [renaming.get(name, name) for name in found.names]
    names = tuple(of_model or config.keypoint_names or own)
    if found.names and not set(own) & set(names):
        raise UserError(
            f"The model has the keypoints {first_few(names, 30)}, and the data has "
            f"{first_few(own, 30)}. To rename the data's in order, set data.keypoint_names."
        )

    def pairs(key: str, of_data: Sequence[Pair] | None) -> tuple[Pair, ...] | None:
        if (given := getattr(config, key)) is not None:
            for name in (name for pair in given for name in pair if name not in names and own):
                raise UserError(f"data.{key} has no keypoint {name!r}. {suggestion(name, names)}")
            return tuple(given)
        renamed = [(renaming.get(a, a), renaming.get(b, b)) for a, b in of_data or ()]
        return None if of_data is None else tuple(e for e in renamed if {*e} <= {*names})

    flip_pairs = pairs("flip_pairs", found.flip_pairs)
    flip_pairs = pairs_by_name(names) if flip_pairs is None else flip_pairs
    return Skeleton(names, pairs("skeleton", found.edges) or (), flip_pairs)


def _described(records: Sequence[Record], skeleton: Skeleton) -> tuple[str, list[str]]:
    """Counts the keypoints of a split. It returns a line for the log, and any warnings."""
    counts, outside = np.zeros((len(skeleton.names), 3), int), []
    for record in records:
        assert record.objects is not None
        keypoints = record.objects.fields["keypoints"][~record.objects.is_crowd]
        counts += (keypoints[..., 2:] == np.arange(3)).sum(axis=0)
        places, size = keypoints[keypoints[..., 2] > 0][:, :2], record.objects.size
        if size and ((places < -1) | (places > np.add(size[::-1], 1))).any():
            outside.append(record.name)
    unlabelled, hidden, visible = counts.sum(axis=0).tolist()
    is_faulty = any(record.errors for record in records)
    if not (hidden + visible or is_faulty):
        raise UserError("No keypoint is labelled: all have the visibility 0. Check the export.")
    never = [name for name, row in zip(skeleton.names, counts, strict=True) if not row[1:].any()]
    notes = [f"No subject has the keypoint {first_few(never)}."] * bool(never and not is_faulty)
    if outside:
        notes.append(
            f"{counted(len(outside), 'image has', 'images have')} keypoints beyond the edge: "
            f"{first_few(outside)}. Were the images resized after they were labelled?"
        )
    summary = (
        f"{counted(len(skeleton.names), 'keypoint')}, with {visible:,} visible, {hidden:,} hidden "
        f"and {unlabelled:,} not labelled"
    )
    if skeleton.flip_pairs is None:
        summary += (
            "\n      No image is mirrored, since left and right are not known. "
            "data.flip_pairs names them."
        )
    elif skeleton.flip_pairs:
        summary += (
            f"\n      A mirror swaps {first_few(map(' and '.join, skeleton.flip_pairs), 20)}."
        )
    return summary, notes
