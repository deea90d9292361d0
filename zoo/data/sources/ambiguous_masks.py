"""A folder called `mask` need not hold the labels, if there is another that could."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.data.readers.layout.finding import subfolders
from zoo.data.readers.layout.guessing import Folder
from zoo.data.readers.layout.patterns import ANY_NAME
from zoo.data.readers.layout.similarity import is_mask_of
from zoo.data.readers.masks.decoder import colors_of, open_mask
from zoo.data.readers.masks.mask_folders import MaskFolders
from zoo.errors import UserError

_log = logging.getLogger(__name__)

_COMPARED = 6
_SAME = 0.9


def weigh_rivals(source: MaskFolders) -> None:
    """Refuses masks that are all alike, as a field of view is, and else warns of others."""
    places = list(source.places.values())
    own = {
        parent for p in places for each in (p.images, p.labels) for parent in (each, *each.parents)
    }
    near = (
        each for folder in own if folder.is_relative_to(source.root) for each in subfolders(folder)
    )
    leaves = {each for place in places for each in (place.images, place.labels)}
    has_others = any(each not in own and each.parent not in leaves for each in near)
    places = [each for each in places if each.patterns == (ANY_NAME, ANY_NAME)]
    if not has_others or not (places := [each for each in places if each.has_pairs()]):
        return
    folder, masks = Folder(source.root), [path for each in places for path in each.label_files]
    images = {pair.image for each in places for pair in each.pairs()[0]}
    readings = [
        each
        for each in folder.readings(is_mask_of)
        if not images.isdisjoint(map(folder.path, each.pairs.values()))
    ]
    rivals = [each for each in readings if set(masks).isdisjoint(map(folder.path, each.pairs))]
    if not rivals:
        return
    if _are_alike(masks[:_COMPARED]):
        head = (
            f"The masks in {places[0].labels} are nearly the same for every image, as a field of "
            "view is, and other files look like masks too. Add the flags that name your labels:"
        )
        ordered = [*rivals, *(each for each in readings if each not in rivals)]
        raise UserError("\n  ".join([head, *(each.flags for each in ordered)]))
    others = " or ".join(each.flags for each in rivals[:3])
    _log.warning(
        "The labels are taken from %s. For the other masks, add %s", places[0].labels, others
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
