"""Notices when a second folder, besides the one called `masks`, could hold the labels."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.data.readers.layout.finding import subfolders
from zoo.data.readers.layout.guessing import FileIndex
from zoo.data.readers.layout.patterns import ANY_NAME
from zoo.data.readers.layout.similarity import is_mask_of
from zoo.data.readers.masks.decoder import colors_of, open_mask
from zoo.data.readers.masks.mask_folders import MaskFolders
from zoo.errors import UserError

_log = logging.getLogger(__name__)

_COMPARED = 6
_SAME = 0.9


def check_for_other_masks(source: MaskFolders) -> None:
    """Refuses masks that are all alike, as a field of view is, and else warns of others."""
    split_files = list(source.split_files.values())
    leaves = {folder for files in split_files for folder in (files.images, files.labels)}
    own = {parent for folder in leaves for parent in (folder, *folder.parents)}
    near = (child for path in own if path.is_relative_to(source.root) for child in subfolders(path))
    has_others = any(folder not in own and folder.parent not in leaves for folder in near)
    split_files = [files for files in split_files if files.patterns == (ANY_NAME, ANY_NAME)]
    if not has_others or not (split_files := [files for files in split_files if files.has_pairs()]):
        return
    folder = FileIndex(source.root)
    masks = [path for files in split_files for path in files.label_files]
    images = {pair.image for files in split_files for pair in files.pairs()[0]}
    pairings = [
        pairing
        for pairing in folder.pairings(is_mask_of)
        if not images.isdisjoint(map(folder.path, pairing.pairs.values()))
    ]
    unused = [
        pairing for pairing in pairings if set(masks).isdisjoint(map(folder.path, pairing.pairs))
    ]
    if not unused:
        return
    if _are_alike(masks[:_COMPARED]):
        head = (
            f"The masks in {split_files[0].labels} are nearly the same for every image, as a "
            "field of view is, and other files look like masks too. Add the flags that name your "
            "labels:"
        )
        ordered = [*unused, *(pairing for pairing in pairings if pairing not in unused)]
        raise UserError("\n  ".join([head, *(pairing.flags for pairing in ordered)]))
    others = " or ".join(pairing.flags for pairing in unused[:3])
    _log.warning(
        "The labels are taken from %s. For the other masks, add %s", split_files[0].labels, others
    )


def _are_alike(paths: Sequence[Path]) -> bool:
    masks = []
    for path in paths:
        with open_mask(path) as picture:
            colors = colors_of(picture.resize((64, 64), 0))
        if len(np.unique(colors.reshape(-1, 3), axis=0)) != 2:
            return False
        masks.append(colors.any(axis=-1))
    shares = [np.sum(a & b) / np.sum(a | b) for a, b in itertools.pairwise(masks)]
    return bool(min(shares, default=0) > _SAME)
