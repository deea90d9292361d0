"""Pascal VOC's XML boxes, and its `SegmentationObject` masks."""

import dataclasses
import functools
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import ElementTree

from zoo.data import rle
from zoo.data.objects import BACKGROUND_NAMES, Entry, Objects
from zoo.data.readers.finding import entries
from zoo.data.readers.images import missing_file
from zoo.data.readers.masks import read_mask
from zoo.data.readers.voc import VOC, Folder
from zoo.data.records import Listing, Record
from zoo.errors import UserError

_ANNOTATIONS, _INSTANCES = "Annotations", "SegmentationObject"
_LISTS = ("ImageSets/Main", VOC.lists)
_VOID = 255
_FLAGS = {"": False, "0": False, "false": False, "1": True, "true": True}


@dataclasses.dataclass(frozen=True)
class VocObjects:
    root: Path
    name = "Pascal VOC"
    parts = (VOC.images, _ANNOTATIONS, _INSTANCES, "ImageSets", *_LISTS)

    @classmethod
    def recognise(cls, root: Path) -> "VocObjects | None":
        has_xml = any(path.suffix.lower() == ".xml" for path in entries(root / _ANNOTATIONS))
        return cls(root) if has_xml and (root / VOC.images).is_dir() else None

    def class_names(self) -> list[str] | None:
        """The folder's own list, without the background that its masks may need."""
        names = Folder(self.root, VOC).class_names()
        return names[1:] if names and names[0].lower() in BACKGROUND_NAMES else names

    def listing(self, split: str, masks: bool) -> Listing:
        if masks and not (self.root / _INSTANCES).is_dir():
            raise UserError(
                f"{self.root} has boxes, but no masks in {_INSTANCES}. Use a model without masks, "
                "such as FasterRCNN."
            )
        # Only some of VOC's images have masks, and those have lists of their own.
        places = [each for each in _LISTS[:: -1 if masks else 1] if (self.root / each).is_dir()]
        places.sort(key=lambda each: not (self.root / each / f"{split}.txt").is_file())
        layout = dataclasses.replace(VOC, masks=(_INSTANCES,), lists=(*places, _LISTS[0])[0])
        folder, records = Folder(self.root, layout), []
        labels: dict[str, int] = {}
        for name, image in folder.listed(split):
            path, errors = self.root / _ANNOTATIONS / f"{name}.xml", ()
            try:
                found, size = _read_xml(path, labels)
            except UserError as error:
                found, size, errors = [], None, (str(error),)  # type: ignore[assignment]
            read = functools.partial(_read_masks, folder.mask_of(name), len(found))
            objects = Objects.of(path, found, size, read if masks else None)
            records.append(Record(name, image, objects=objects, errors=errors))
        return Listing(records, dict.fromkeys(labels))


def _read_xml(path: Path, labels: dict[str, int]) -> tuple[list[Entry], tuple[int, int] | None]:
    """Adds the names that it meets to `labels`."""
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except FileNotFoundError:
        raise missing_file(path) from None
    except (OSError, ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path} is not valid XML ({error}). Correct or export it again.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "annotation":
        raise UserError(f"{path} is <{root.tag}>, and not VOC's <annotation>. Export it as VOC.")

    found = []
    for number, element in enumerate(root.findall("object"), 1):  # Not the <part>s within them.
        place = f"{path}, object {number}"
        if not (name := _text(element, "name")):
            raise UserError(f"{place} has no <name>. Give it its class.")
        xmin, ymin, xmax, ymax = (
            _number(element, f"bndbox/{tag}", place) for tag in ("xmin", "ymin", "xmax", "ymax")
        )
        # VOC counts pixels from 1, both ends included. Equal ends are a stray click, not a pixel.
        box = max(xmin - (xmax > xmin), 0), max(ymin - (ymax > ymin), 0), xmax, ymax
        if (difficult := _FLAGS.get(_text(element, "difficult").lower())) is None:
            raise UserError(f"{place} has a <difficult> that is neither 0 nor 1. Correct it.")
        label = labels.setdefault(name, len(labels))
        found.append(Entry(f"object {number}", box, label, is_difficult=difficult))

    if not (_text(root, "size/height") and _text(root, "size/width")):
        return found, None
    height, width = (int(_number(root, f"size/{tag}", path)) for tag in ("height", "width"))
    return found, (height, width) if height and width else None  # labelImg may write zeros.


def _text(element: Element, tag: str) -> str:
    found = element.find(tag)
    return "" if found is None else " ".join("".join(found.itertext()).split())


def _number(element: Element, tag: str, place: object) -> float:
    text = _text(element, tag)
    try:
        if np.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise UserError(f"{place} has {text!r} for <{tag}>, which must be a number. Correct it.")


def _read_masks(path: Path, count: int) -> list[rle.Rle]:
    """Instance i of the picture is the XML's object i. Void belongs to none."""
    instances = read_mask(path)
    if (highest := instances[instances != _VOID].max(initial=0)) > count:
        raise UserError(
            f"{path} has an instance {highest}, but its XML lists only {count} objects. Number "
            "the instances from 1, in the order of the XML."
        )
    return [rle.encode(instances == number) for number in range(1, count + 1)]
