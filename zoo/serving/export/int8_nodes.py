"""Chooses the nodes of an exported graph that run in int8, in any format."""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from zoo.errors import UserError


class Node(NamedTuple):
    """An operator, with the names or numbers of its tensors. A layer has weights."""

    is_layer: bool
    inputs: Sequence[Hashable]
    outputs: Sequence[Hashable]


def between_layers(nodes: Sequence[Node]) -> list[bool]:
    """Says of each node whether it lies on a path from one layer to another.

    The first layer stays float, since a conv on three channels is slower in int8. So do the last
    ones and all after them, since 256 levels cannot place a box or rank scores.

    Args:
        nodes: In the order in which they run.
    """
    backwards = (Node(e.is_layer, e.outputs, e.inputs) for e in reversed(nodes))
    pairs = zip(_follows_a_layer(nodes), _follows_a_layer(backwards)[::-1], strict=True)
    is_between = [is_after and is_before for is_after, is_before in pairs]
    if not any(node.is_layer for node in itertools.compress(nodes, is_between)):
        raise UserError(
            "int8 leaves the first and last layers in float, and this model has no others. Leave "
            "export.precision out."
        )
    return is_between


def _follows_a_layer(nodes: Iterable[Node]) -> list[bool]:
    reached, follows = set[Hashable](), []
    for node in nodes:
        follows.append(not reached.isdisjoint(node.inputs))
        if follows[-1] or node.is_layer:
            reached.update(node.outputs)
    return follows
