"""The points of an anchor-free detector, and the boxes that they predict (Tian et al., 2019)."""

from collections.abc import Mapping
from typing import NamedTuple

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.image.sampling import cell_centres

_FIRST_DISTANCE = 2  # In strides.
_MAX_LOG_DISTANCE = 6.0


class Points(NamedTuple):
    """The centres of all levels' cells, `[P, 2]` as x and y in pixels, with strides `[P, 1]`."""

    centres: Tensor
    strides: Tensor

    @classmethod
    def on(cls, maps: Mapping[int, Tensor], dtype: str) -> "Points":
        """Lists the cells of `[B, h, w, C]` maps by stride, level by level and row by row."""
        centres, strides = [], []
        for stride, features in maps.items():
            _, rows, columns, _ = ops.shape(features)
            extent = stride * ops.cast(ops.array([columns, rows]), dtype)
            centres.append(cell_centres(rows, columns, dtype) * extent)
            strides.append(ops.full_like(centres[-1][:, :1], stride))
        return cls(ops.concatenate(centres), ops.concatenate(strides))

    def decode_boxes(self, log_distances: Tensor) -> Tensor:
        """Turns the distances to each point's four edges, `[B, P, 4]`, into boxes `[B, P, 4]`."""
        distances = ops.exp(ops.minimum(log_distances, _MAX_LOG_DISTANCE))
        before, after = ops.split(distances * (_FIRST_DISTANCE * self.strides), 2, axis=-1)
        return ops.concatenate([self.centres - before, self.centres + after], axis=-1)
