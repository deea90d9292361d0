"""Pairs for pix2pix that lie in two files, and not side by side in one."""

import itertools
import logging
import re
from pathlib import Path

from zoo.config.sections.data import GanData
from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.guessing import Folder, Reading
from zoo.data.readers.layout.pairing import LabelKind, Place, differing_words, places_of
from zoo.data.records import Record
from zoo.data.sources.locating import explained
from zoo.errors import UserError

_log = logging.getLogger(__name__)

_UNLESS = "\nIf each file holds a pair side by side, --set data.side_by_side=true"
_PICTURES = LabelKind(is_image, is_image)
_SOURCES = re.compile("a|x|inputs?|sources?|src|before", re.I)
_TARGETS = re.compile("b|y|outputs?|targets?|tgt|after|gt", re.I)


def find_pairs(root: Path, config: GanData) -> dict[str, Place]:
    """By split; a place's labels are the targets. Empty if no two files pair up."""
    if config.images and config.labels:
        places = places_of(root, config.images, config.labels, _PICTURES)
        if not places and root == config.dir:
            given = Reading(config.images, config.labels, {}).flags
            raise explained(f"{given} pair no images in {root}. Correct them.", root)
        return places
    if config.side_by_side:
        return {}
    folder = Folder(root)
    readings = folder.readings(lambda _, other: is_image(other), is_mutual=True)
    readings = [each for each in readings if 4 * each.count > len(folder.images)]
    if len(named := list(filter(_is_named_so, readings))) == 1:
        _log.info("The sources and their targets are read as %s", named[0].flags)
        return places_of(root, named[0].images, named[0].labels, _PICTURES)
    # In one folder, like names are rather copies, as `1.jpg` and `1_flip.jpg` are.
    readings = [e for e in readings if Path(e.images).parent != Path(e.labels).parent]
    if not readings:
        _refuse_two_domains(folder)
        return {}
    head = (
        f"The images in {root} pair up by name, and nothing says which of a pair is the source. "
        "Add the flags in which --images names the sources:"
    )
    both_ways = [r for each in readings[:3] for r in (each, Reading(each.labels, each.images, {}))]
    raise UserError("\n  ".join([head, *dict.fromkeys(each.flags for each in both_ways)]) + _UNLESS)


def _refuse_two_domains(folder: Folder) -> None:
    parents = list(dict.fromkeys(str(Path(each).parent) for each in folder.images))[:20]
    for first, second in itertools.permutations(parents, 2):
        if _is_named_so(Reading(first, second, {})):
            raise UserError(
                f"The images in {folder.root / first} and {second} do not have the same names, so "
                f"they are no pairs. Name them alike, or use --model_name=CycleGAN.{_UNLESS}"
            )


def records_of(place: Place, reverse: bool) -> list[Record]:
    return [
        Record(
            name.replace("/", "_"),
            source if reverse else target,
            source=target if reverse else source,
        )
        for name, source, target in place.labelled_pairs()[0]
    ]


def _is_named_so(reading: Reading) -> bool:
    """As `trainA` and `trainB`, or `input` and `target`."""
    both = (re.sub(r"\{\w+\}|\.[^./]*$", " ", each) for each in (reading.images, reading.labels))
    own, other = differing_words(*both)
    return any(map(_SOURCES.fullmatch, own)) and any(map(_TARGETS.fullmatch, other))
