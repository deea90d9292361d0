"""`zoo label`: outlines each box of a data set with SAM, and writes a COCO data set."""

import functools
import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo import console, files, models
from zoo.config.labelling import LabelConfig
from zoo.data import Dataset, Record, rle
from zoo.data.check.usable import require_usable
from zoo.data.readers.images.decoder import read_image
from zoo.data.sources.detection import open_every_split
from zoo.data.sources.locating import UnlabelledError, ways_to_start
from zoo.data.writers.coco import CocoFile, Document
from zoo.data.writers.images import ImageFolder, safe_parts
from zoo.errors import UserError
from zoo.hub.catalogue import PRETRAINED
from zoo.outputs import STATE, output_folder
from zoo.reporting.review import Outline, review_page
from zoo.runs import model_files
from zoo.runs.devices import for_inference
from zoo.serving.predictors.prompts import PromptPredictor

_log = logging.getLogger(__name__)

_PAGE = "review.html"


def label(config: LabelConfig) -> None:
    """Writes the data set with masks to `config.output_dir`, and a page to review them."""
    try:
        whole, splits = open_every_split(config.data)
    except UnlabelledError:
        assert config.data.dir is not None
        cause = f"zoo label turns boxes into masks, and {config.data.dir} has no label files."
        raise UserError("\n".join([cause, *ways_to_start(config.data.dir)])) from None
    require_usable(whole, config.data, report_path=None)
    with output_folder(config.output_dir) as folder:
        outliner = _Outliner(config)
        folder.require_replaceable(folder.written())
        with folder.draft() as draft:
            count = _write_dataset(draft, whole, splits, outliner)
            folder.replace(draft)
    _log.info("Outlined %d images.", sum(map(len, splits.values())))
    _log.info("%d masks are in %s, which --data_dir reads.", count, config.output_dir)
    _log.info("They are model-labelled. Check the least certain in %s", config.output_dir / _PAGE)


def _write_dataset(
    root: Path, whole: Dataset, splits: Mapping[str, Sequence[Record]], outliner: "_Outliner"
) -> int:
    """Writes the images, their annotations and the page. Returns the number of masks."""
    categories = dict(zip(whole.category_ids or (), whole.class_names, strict=True))
    description = f"The masks are model-labelled, by {outliner.name} from the boxes."
    listed = [{"id": each, "name": name} for each, name in categories.items()]
    names = {split: "_".join(safe_parts(split)) for split in splits}
    folders = {split: ImageFolder(root / "images" / names[split]) for split in splits}
    documents = {split: CocoFile(listed, description) for split in splits}
    outlines: dict[tuple[str, int], Outline] = {}  # Splits may share an image.
    images = [(split, record) for split, records in splits.items() for record in records]
    for split, record in console.track(images, "Outlining", len(images)):
        image = read_image(record.image)
        annotations = _annotations(record, image, whole, outliner)
        path = folders[split].add(record.name, record.image)
        file_name = path.relative_to(folders[split].path).as_posix()
        documents[split].add(file_name, image.shape[:2], annotations)
        for index, each in enumerate(annotations):
            if "predicted_iou" in each:
                outline = Outline(path, categories[each["category_id"]], each)
                outlines.setdefault((str(record.image), index), outline)

    for split, document in documents.items():
        document.write(root / "annotations" / f"instances_{names[split]}.json")
    files.write_text(root / _PAGE, review_page(list(outlines.values()), root, description))
    return len(outlines)


class _Outliner:
    """Caches each image's masks by its pixels, boxes and SAM, so that none is made twice."""

    def __init__(self, config: LabelConfig) -> None:
        self._config, self._folder = config, config.output_dir / ".outlines"
        if config.model not in PRETRAINED and not Path(config.model).is_file():
            raise UserError(f"There is no {config.model}. Leave --model out, or name a SAM's file.")
        self.name = Path(config.model).name
        self._weights = "" if config.model in PRETRAINED else files.sha256(Path(config.model))
        source = {"data_dir": str(config.data.dir), "model": config.model}
        if (note := self._folder / "source.json").is_file():
            if (earlier := _read(note)) != source:
                raise UserError(
                    f"{config.output_dir} was made from {earlier.get('data_dir')} with "
                    f"{earlier.get('model')}. Choose another --output_dir."
                )
        elif {each.name for each in config.output_dir.iterdir()} - {STATE, self._folder.name}:
            raise UserError(f"{config.output_dir} is not empty. Choose another --output_dir.")
        else:
            _ = self._predictor  # A wrong --model must not claim the folder.
            files.write_json(note, source)

    def __call__(self, image: np.ndarray, boxes: np.ndarray) -> list[Document]:
        """Returns a "segmentation" and its "predicted_iou" for each of the `[N, 4]` boxes."""
        if not len(boxes):
            return []
        key = f"{image.shape}{boxes.tolist()}{self._weights}"
        digest = hashlib.sha256(key.encode() + image.tobytes())
        if not (path := self._folder / f"{digest.hexdigest()}.json").is_file():
            outlines = zip(boxes, self._predictor.with_options(boxes).outline(image), strict=True)
            masks = [_within(box, mask[0], score[0]) for box, (mask, score) in outlines]
            files.write_json(path, {"masks": masks})
        return _read(path)["masks"]

    @functools.cached_property
    def _predictor(self) -> PromptPredictor:
        name, record = self._config.model, PRETRAINED.get(self._config.model)
        kind = record.model if record else model_files.read_description(Path(name))[0]
        if kind != models.SAM.__name__:
            raise UserError(f"{name} is a {kind}, which takes no boxes. Leave --model out.")
        with for_inference(self._config.devices).scope():
            model = models.from_pretrained(name) if record else model_files.load_model(Path(name))
        return PromptPredictor(model)


def _annotations(
    record: Record, image: np.ndarray, dataset: Dataset, outliner: _Outliner
) -> list[Document]:
    """Makes an image's COCO annotations. A crowd's mask is its box, and bad boxes are left out."""
    objects, size = record.objects, image.shape[:2]
    assert objects is not None and dataset.category_ids is not None
    boxes, is_valid_box = objects.boxes.clip(0, [size[1], size[0]] * 2), objects.is_valid_box(size)
    masks = iter(outliner(image, boxes[is_valid_box & ~objects.is_crowd]))
    annotations = []
    for index in np.flatnonzero(is_valid_box):
        (left, top, right, bottom), is_crowd = boxes[index].tolist(), objects.is_crowd[index]
        mask = (
            {"segmentation": rle.encode(_filled(boxes[index], size))} if is_crowd else next(masks)
        )
        annotations.append(
            {
                "category_id": dataset.category_ids[objects.classes[index]],
                "bbox": [left, top, right - left, bottom - top],
                "area": rle.area(mask["segmentation"]),
                "iscrowd": int(is_crowd),
                **({"is_difficult": True} if objects.is_difficult[index] else {}),
                **mask,
            }
        )
    return annotations


def _within(box: np.ndarray, mask: np.ndarray, score: float) -> Document:
    """Cuts SAM's mask to the labelled box. If nothing is left, the box is the mask."""
    filled = _filled(box, mask.shape)
    mask, score = (mask & filled, score) if (mask & filled).any() else (filled, 0)
    return {"segmentation": rle.encode(mask), "predicted_iou": round(float(score), 4)}


def _filled(box: np.ndarray, size: Sequence[int]) -> np.ndarray:
    (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
    mask = np.zeros(size, bool)
    mask[top:bottom, left:right] = True
    return mask


def _read(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(files.read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is damaged. Delete it, and run the command again.") from error
    files.require_known_format(content.pop("format_version", None), path)
    return content
