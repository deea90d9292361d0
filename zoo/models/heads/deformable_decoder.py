"""RF-DETR's two stages: the best cells of a map propose boxes, and a decoder refines those.

Boxes are centre x and y, width and height, in 0..1 of the map.
"""

import math
from typing import NamedTuple

import keras
from keras import ops

from zoo.layers.attention import MLP, DeformableAttention, LayerNorm, Linear
from zoo.models.heads.detr_transformer import PostNormLayer, sine_embedding
from zoo.ops.backend import Tensor
from zoo.ops.image.sampling import cell_centres
from zoo.ops.indexing import gather, top_k
from zoo.ops.precision import at_least_float32, dtype_of

_PRIOR = 0.01
_ANCHOR_SIDE = 0.05
_MARGIN = 0.01


class Stage(NamedTuple):
    """`states`, `[B, G, Q, width]`, `logits`, `[B, G, Q, classes]`, and `boxes`, `[B, G, Q, 4]`."""

    states: Tensor
    logits: Tensor
    boxes: Tensor


class DeformableDecoder(keras.Layer):
    """Proposes boxes from a map, and refines them by layers of deformable attention.

    Training runs all the `groups`, and inference the first. There are no more queries than cells.
    """

    def __init__(
        self,
        width: int,
        logits: int,
        *,
        heads: int,
        cross_heads: int,
        points: int,
        mlp_width: int,
        depth: int,
        queries: int,
        groups: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.queries = queries
        start = keras.initializers.RandomNormal(stddev=0.02)
        self.contents = self.add_weight((groups * queries, width), start, name="contents")
        self.shifts = self.add_weight((groups * queries, 4), "zeros", autocast=False, name="shifts")
        self.proposers = [_Proposer(width, logits, name=f"proposer{n}") for n in range(groups)]
        self.position_mlp = MLP([2 * width, width, width])
        sizes = width, heads, mlp_width, dropout
        self.decoder = [
            PostNormLayer(*sizes, DeformableAttention(width, cross_heads, points), name=f"layer{n}")
            for n in range(depth)
        ]
        self.final_norm = LayerNorm(width)
        self.classifier, self.box_head = _class_head(width, logits), _box_head(width)
        self.built = True

    def call(self, memory: Tensor, training: bool | None = None) -> list[Stage]:
        """Maps `[B, h, w, width]` to a `Stage` for the proposals, and one for each layer."""
        proposers = self.proposers if training else self.proposers[:1]
        proposed = [proposer(memory, count=self.queries) for proposer in proposers]
        first = Stage(*(ops.stack(parts, axis=1) for parts in zip(*proposed, strict=True)))
        batch, groups, count, width = ops.shape(first.states)

        def by_rank(table: keras.Variable) -> Tensor:
            return ops.reshape(table, (-1, self.queries, table.shape[1]))[None, :groups, :count]

        references = _refined(ops.stop_gradient(first.boxes), by_rank(self.shifts))
        x, y, *sides = (
            sine_embedding(axis, width // 2) for axis in ops.unstack(references, 4, axis=-1)
        )
        positions = self.position_mlp(ops.concatenate([y, x, *sides], axis=-1))
        contents = ops.cast(by_rank(self.contents), self.compute_dtype)
        tokens, stages = ops.tile(contents, (batch, 1, 1, 1)), [first]
        for layer in self.decoder:
            tokens = layer(tokens, positions, (memory, references), training=training)
            states = self.final_norm(tokens)
            logits = at_least_float32(self.classifier(states))
            stages.append(Stage(states, logits, _refined(references, self.box_head(states))))
        return stages


class _Proposer(keras.Layer):
    """Returns the states, logits and boxes of the `count` cells with the highest logits."""

    def __init__(self, width: int, logits: int, name: str) -> None:
        super().__init__(name=name)
        self.projection, self.norm = Linear(width, width), LayerNorm(width)
        self.classifier, self.box_head = _class_head(width, logits), _box_head(width)
        self.built = True

    def call(self, memory: Tensor, *, count: int) -> tuple[Tensor, Tensor, Tensor]:
        batch, rows, columns, width = ops.shape(memory)
        states = self.norm(self.projection(ops.reshape(memory, (batch, rows * columns, width))))
        logits = at_least_float32(self.classifier(states))
        centres = cell_centres(rows, columns, dtype_of(logits))
        is_inside = ops.all((centres > _MARGIN) & (centres < 1 - _MARGIN), axis=-1)
        scores = ops.where(is_inside, ops.max(logits, axis=-1), -1e9)
        _, best = top_k(ops.stop_gradient(scores), count)

        states, centres = gather(states, best, batch_dims=1), gather(centres, best)
        anchors = ops.concatenate([centres, ops.full_like(centres, _ANCHOR_SIDE)], axis=-1)
        return states, gather(logits, best, batch_dims=1), _refined(anchors, self.box_head(states))


def _refined(boxes: Tensor, deltas: Tensor) -> Tensor:
    (centres, sides), (shifts, growth) = (
        ops.split(at_least_float32(x), 2, axis=-1) for x in (boxes, deltas)
    )
    return ops.concatenate([centres + shifts * sides, sides * ops.exp(growth)], axis=-1)


def _class_head(width: int, logits: int) -> Linear:
    bias = keras.initializers.Constant(math.log(_PRIOR / (1 - _PRIOR)))
    kernel = keras.initializers.RandomNormal(stddev=0.02)
    return Linear(width, logits, kernel_initializer=kernel, bias_initializer=bias)


def _box_head(width: int) -> MLP:
    """Builds an MLP whose box deltas start at zero."""
    return MLP([width, width, width, 4], last_initializer="zeros")
