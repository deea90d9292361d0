"""Defines the kinds of output that a detector may have for each object, beside its box.

A kind says once how its output follows a resize, how it is joined across the seams of tiles, and
how two values are compared. T is the number of tiles, and D that of an image's detections.
"""

from collections.abc import Callable
from typing import NamedTuple

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.detection.box_masks import reframe


class Parts(NamedTuple):
    """The detections of all tiles, of which several may be parts of one object.

    Attributes:
        boxes: `[T, D, 4]`, in the image's pixels.
        hulls: The box around all parts of each one's object, `[T, D, 4]`.
        maxima: Gives each row of `[T, D, ...]` the maximum over the parts of its object.
    """

    boxes: Tensor
    hulls: Tensor
    maxima: Callable[[Tensor], Tensor]


class Output:
    """A value for each detection, `[B, D, ...]`, that has no position in the image."""

    dtype = "float32"

    def moved(self, values: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """Returns the values in an image whose x and y are `scale` times these, plus `shift`.

        Both are `[B, 1, 2]`.
        """
        return values

    def overlaps_in(self, first: Tensor, second: Tensor, windows: Tensor) -> Tensor | None:
        """Compares two tiles' values, `[..., N, ...]` and `[..., M, ...]`, where both tiles see.

        That is within `windows`, `[..., 1, 4]`. It returns overlaps `[..., N, M]` from 0 to 1, or
        None to let the boxes decide.
        """
        return None

    def joined(self, values: Tensor, parts: Parts) -> Tensor:
        """Returns the values of whole objects, `[T, D, ...]`, for those that seams cut up."""
        return values

    def distance(self, first: Tensor, second: Tensor, box: Tensor) -> Tensor:
        """Measures how far two values of the object in `box`, `[4]`, are apart. 0.01 is close."""
        return ops.mean(ops.abs(first - second))


class Classes(Output):
    """A class for each detection, int32 `[B, D]`."""

    dtype = "int32"


class Masks(Output):
    """Probabilities that span each detection's box, `[B, D, M, M]`."""

    def joined(self, values: Tensor, parts: Parts) -> Tensor:
        """Returns the union of the parts' masks, `[T, D, M, M]`."""
        return parts.maxima(reframe(values, parts.boxes, parts.hulls, values.shape[-1]))


def where_rows(is_chosen: Tensor, chosen: Tensor, others: Tensor | int) -> Tensor:
    """Picks whole rows of `[B, D, ...]` by boolean `[B, D]`."""
    return ops.where(is_chosen[(..., *[None] * (len(chosen.shape) - 2))], chosen, others)
