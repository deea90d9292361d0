"""Chooses the nodes of an exported graph that run in int8, in any format."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple


class Node(NamedTuple):
    """An operator, with the names or numbers of its tensors."""

    is_conv: bool
    inputs: Sequence[Hashable]
    outputs: Sequence[Hashable]


def between_convs(nodes: Sequence[Node]) -> list[bool]:
    """Says of each node whether it lies on a path from one conv to another.

    The first conv stays float, since with three channels it is slower in int8. So do the last ones
    and all after them, since 256 levels cannot place a box or rank scores.

    Args:
        nodes: In the order in which they run.
    """
    backwards = (Node(e.is_conv, e.outputs, e.inputs) for e in reversed(nodes))
    pairs = zip(_follows_a_conv(nodes), _follows_a_conv(backwards)[::-1], strict=True)
    return [is_after and is_before for is_after, is_before in pairs]


def _follows_a_conv(nodes: Iterable[Node]) -> list[bool]:
    reached, follows = set[Hashable](), []
    for node in nodes:
        follows.append(not reached.isdisjoint(node.inputs))
        if follows[-1] or node.is_conv:
            reached.update(node.outputs)
    return follows
