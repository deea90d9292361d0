"""Finds pairs for pix2pix that lie in two files, and not side by side in one."""

import itertools
import logging
import re
from pathlib import Path

from zoo.config.sections.data import GanData
from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.guessing import FileIndex, Pairing
from zoo.data.readers.layout.pairing import (
    LabelKind,
    SplitFiles,
    differing_words,
    match_split_files,
)
from zoo.data.records import Record
from zoo.data.sources.locating import layout_error
from zoo.errors import UserError

_log = logging.getLogger(__name__)

_UNLESS = "\nIf each file holds a pair side by side, --set data.side_by_side=true"
_PICTURES = LabelKind(is_image, is_image)
_SOURCES = re.compile("a|x|inputs?|sources?|src|before", re.I)
_TARGETS = re.compile("b|y|outputs?|targets?|tgt|after|gt", re.I)


def find_pairs(root: Path, config: GanData) -> dict[str, SplitFiles]:
    """Returns each split's sources, with the targets as labels. It is empty if none pair up."""
    if config.images and config.labels:
        split_files = match_split_files(root, config.images, config.labels, _PICTURES)
        if not split_files and root == config.dir:
            flags = Pairing(config.images, config.labels, {}).flags
            raise layout_error(f"{flags} pair no images in {root}. Correct them.", root)
        return split_files
    if config.side_by_side:
        return {}
    folder = FileIndex(root)
    pairings = folder.pairings(lambda _, other: is_image(other), is_mutual=True)
    pairings = [pairing for pairing in pairings if 4 * pairing.count > len(folder.images)]
    if len(named := list(filter(_names_source_and_target, pairings))) == 1:
        _log.info("The sources and their targets are read as %s", named[0].flags)
        return match_split_files(root, named[0].images, named[0].labels, _PICTURES)
    # In one folder, like names are rather copies, as `1.jpg` and `1_flip.jpg` are.
    pairings = [e for e in pairings if Path(e.images).parent != Path(e.labels).parent]
    if not pairings:
        _refuse_two_domains(folder)
        return {}
    head = (
        f"The images in {root} pair up by name, and nothing says which of a pair is the source. "
        "Add the flags in which --images names the sources:"
    )
    both_ways = []
    for pairing in pairings[:3]:
        both_ways += [pairing.flags, Pairing(pairing.labels, pairing.images, {}).flags]
    raise UserError("\n  ".join([head, *dict.fromkeys(both_ways)]) + _UNLESS)


def _refuse_two_domains(folder: FileIndex) -> None:
    parents = list(dict.fromkeys(str(Path(image).parent) for image in folder.images))[:20]
    for first, second in itertools.permutations(parents, 2):
        if _names_source_and_target(Pairing(first, second, {})):
            raise UserError(
                f"The images in {folder.root / first} and {second} do not have the same names, so "
                f"they cannot be paired. Name them alike, or use --model_name=CycleGAN.{_UNLESS}"
            )


def records_of(files: SplitFiles, reverse: bool) -> list[Record]:
    return [
        Record(
            name.replace("/", "_"),
            source if reverse else target,
            source=target if reverse else source,
        )
        for name, source, target in files.labelled_pairs()[0]
    ]


def _names_source_and_target(pairing: Pairing) -> bool:
    """Tells whether the patterns differ as `trainA` and `trainB`, or `input` and `target`, do."""
    both = (re.sub(r"\{\w+\}|\.[^./]*$", " ", text) for text in (pairing.images, pairing.labels))
    own, other = differing_words(*both)
    return any(map(_SOURCES.fullmatch, own)) and any(map(_TARGETS.fullmatch, other))
