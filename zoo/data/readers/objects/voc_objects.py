"""Reads Pascal VOC's XML boxes, and its `SegmentationObject` masks."""

import dataclasses
import functools
import io
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import ElementTree

from zoo import limits
from zoo.data import rle
from zoo.data.objects import Entry, Objects
from zoo.data.readers.images.decoder import missing_file
from zoo.data.readers.layout.pairing import (
    WHOLE,
    LabelKind,
    PairedReader,
    files_by_name,
    find_split_files,
)
from zoo.data.readers.masks.decoder import read_instances
from zoo.data.readers.masks.voc import VOC, VocFolder
from zoo.data.readers.objects import shapes
from zoo.data.records import Listing, Record
from zoo.errors import UserError, counted

_INSTANCES = "SegmentationObject"
_LISTS = ("ImageSets/Main", VOC.lists)
_VOID = 255
_FLAGS = {"": False, "0": False, "false": False, "1": True, "true": True}


def _is_xml(path: Path) -> bool:
    return path.suffix.lower() == ".xml"


XML_FILES = LabelKind(_is_xml, _is_xml)


class VocObjects(PairedReader):
    """Reads XML files with VOC's lists, or without them, as labelImg and Roboflow write them."""

    name = "Pascal VOC"

    @classmethod
    def recognise(cls, root: Path) -> "VocObjects | None":
        split_files = find_split_files(root, XML_FILES)
        return cls(root, split_files) if split_files else None

    @property
    def parts(self) -> list[str]:
        return [_INSTANCES, "ImageSets", *_LISTS, *super().parts]

    @property
    def has_masks(self) -> bool:
        return (self.root / _INSTANCES).is_dir()

    def require_pairs(self) -> None:
        if not any(folder.splits() for folder in self._folders()):  # Else lists name the files.
            super().require_pairs()

    def splits(self) -> list[str]:
        listed = {name: None for folder in self._folders() for name in folder.splits()}
        return list(listed or self.split_files)

    def listing(self, split: str, masks: bool) -> Listing:
        if masks and not self.has_masks:
            raise UserError(
                f"{self.root} has boxes, but no masks in {_INSTANCES}. For boxes alone, use the "
                "detection recipe with a model without masks, such as FasterRCNN."
            )
        labels: dict[str, int] = {}
        pairs, notes = self._pairs(split, masks)
        records, rotated = [], 0
        for name, image, path in pairs:
            errors: tuple[str, ...] = ()
            try:
                entries, size, corners = _read_xml(path, labels)
            except UserError as error:
                entries, size, corners, errors = [], None, {}, (str(error),)
            picture = self.root / _INSTANCES / f"{name}.png"
            read = functools.partial(_read_masks, picture, len(entries))
            objects = Objects.of(path, entries, size, read if masks else None)
            if corners:
                outlines = [corners.get(n, e) for n, e in enumerate(objects.outlines_or_boxes())]
                objects = dataclasses.replace(objects, outlines=outlines.copy)
                rotated += len(corners)
            records.append(
                Record(name, image, objects=objects, errors=errors, other_files=(picture,) * masks)
            )
        return Listing(records, dict.fromkeys(labels), notes, rotated)

    def _folders(self) -> list[VocFolder]:
        """Returns a reader for each folder in which VOC keeps lists."""
        if (whole := self.split_files.get(WHOLE)) is None:
            return []
        images = str(whole.images.relative_to(self.root))
        return [
            VocFolder(self.root, dataclasses.replace(VOC, images=images, lists=lists))
            for lists in _LISTS
        ]

    def _pairs(self, split: str, masks: bool) -> tuple[list[tuple[str, Path, Path]], list[str]]:
        # Only some of VOC's images have masks, and those have lists of their own.
        for folder in self._folders()[:: -1 if masks else 1]:
            if split in folder.splits():
                xml_dir = self.split_files[WHOLE].labels
                paths = files_by_name(xml_dir, _is_xml)
                listed = folder.listed(split)
                return [(n, image, paths.get(n) or xml_dir / f"{n}.xml") for n, image in listed], []
        return self.split_files[split].labelled_pairs()


def _read_xml(
    path: Path, labels: dict[str, int]
) -> tuple[list[Entry], tuple[int, int] | None, dict[int, np.ndarray]]:
    """Returns a file's objects, its stated image size, and the corners of its rotated boxes.

    The corners are `[4, 2]`, by the index of their object. It adds new class names to `labels`.
    """
    root = parse_xml(path)
    if root.tag != "annotation":
        raise UserError(f"{path} is <{root.tag}>, and not VOC's <annotation>. Export it as VOC.")

    entries, rotated = list[Entry](), {}
    for number, element in enumerate(root.iter("object"), 1):  # Some tools wrap them in <objects>.
        where = f"{path}, object {number}"
        if not (name := _text(element, "name")):
            raise UserError(f"{where} has no <name>. Give it its class.")
        if element.find("robndbox") is None:
            box = _box(element, where)
        else:  # As roLabelImg writes it.
            tags = "cx", "cy", "w", "h", "angle"
            corners = shapes.corners_of([_number(element, f"robndbox/{e}", where) for e in tags])
            box, rotated[len(entries)] = shapes.box_around([corners]), corners
        if (difficult := _FLAGS.get(_text(element, "difficult").lower())) is None:
            raise UserError(f"{where} has a <difficult> that is neither 0 nor 1. Correct it.")
        label = labels.setdefault(name, len(labels))
        entries.append(Entry(f"object {number}", box, label, is_difficult=difficult))

    if not (_text(root, "size/height") and _text(root, "size/width")):
        return entries, None, rotated
    height, width = (int(_number(root, f"size/{tag}", path)) for tag in ("height", "width"))
    size = (height, width) if height and width else None  # labelImg may write zeros.
    return entries, size, rotated


def _box(element: Element, where: str) -> list[float]:
    xmin, ymin, xmax, ymax = (
        _number(element, f"bndbox/{tag}", where) for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    # VOC counts pixels from 1, both ends included. Equal ends are a stray click, not a pixel.
    return [max(xmin - (xmax > xmin), 0), max(ymin - (ymax > ymin), 0), xmax, ymax]


def parse_xml(path: Path, max_bytes: int = limits.XML_BYTES) -> Element:
    """Parses an XML file in its declared encoding, drops namespaces, and refuses entities."""
    depth = 0
    try:
        limits.require_size(path, max_bytes)
        source = io.BytesIO(path.read_bytes().lstrip())
        for event, element in ElementTree.iterparse(source, ("start", "end")):
            if (depth := depth + (1 if event == "start" else -1)) > limits.NESTING:
                raise ValueError(f"it is nested over {limits.NESTING} levels deep")
            element.tag = element.tag.rpartition("}")[2]
    except UserError:
        raise
    except FileNotFoundError:
        raise missing_file(path) from None
    except (OSError, ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path} is not valid XML ({error}). Correct or export it again.") from None
    return element


def _text(element: Element, tag: str) -> str:
    child = element.find(tag)
    return "" if child is None else " ".join("".join(child.itertext()).split())


def _number(element: Element, tag: str, where: object) -> float:
    text = _text(element, tag)
    try:
        if np.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise UserError(f"{where} has {text!r} for <{tag}>, which must be a number. Correct it.")


def _read_masks(path: Path, count: int) -> list[rle.Rle]:
    """Returns a mask for each object. Instance i of the picture is the XML's object i."""
    instances = read_instances(path)
    if (highest := instances[instances != _VOID].max(initial=0)) > count:
        raise UserError(
            f"{path} has an instance {highest}, but its XML lists only {counted(count, 'object')}. "
            "Number the instances from 1, in the order of the XML."
        )
    return [rle.encode(instances == number) for number in range(1, count + 1)]
