"""Works on a large image in strips of columns, so that memory does not grow as pixels x classes.

The logits of a photo of 39 megapixels take 3.3 GB with 21 classes, and its labels 0.16 GB.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from keras import ops

from zoo.ops.backend import Size, Tensor, Tensors
from zoo.ops.image.resizing import resize
from zoo.ops.kernels import use_portable_kernels
from zoo.ops.loops import map_batch
from zoo.ops.precision import dtype_of

_MAX_VALUES_WHOLE = 2**26  # Up to here, strips would only cost time.
_VALUES_PER_STRIP = 2**23


class Strip(NamedTuple):
    """The `columns`, int32 `[n]`, of an image of `size`. None stands for all of them."""

    size: Size
    columns: Tensor | None = None

    def crop(self, maps: Tensor) -> Tensor:
        """Cuts the strip, `[..., n]`, out of `[..., W]`."""
        return maps if self.columns is None else ops.take(maps, self.columns, axis=-1)

    def resize(self, maps: Tensor) -> Tensor:
        """Computes only the strip, `[B, H, n, C]`, of float `[B, h, w, C]` resized to `size`.

        B may be left out. It interpolates across and then down, as TensorFlow's kernel does, so
        the two round alike.
        """
        if self.columns is None:
            return resize(maps, self.size)
        width = ops.shape(maps)[-2]
        step = ops.cast(width, "float32") / ops.cast(self.size[1], "float32")
        points = (ops.cast(self.columns, "float32") + 0.5) * step - 0.5
        before = ops.cast(ops.floor(points), "int32")
        left, right = (ops.take(maps, ops.clip(before + n, 0, width - 1), axis=-2) for n in (0, 1))
        shares = ops.cast(points - ops.floor(points), dtype_of(maps))[:, None]
        return resize(left + (right - left) * shares, (self.size[0], ops.shape(self.columns)[0]))


def map_strips(
    function: Callable[[Strip], Tensors], size: Size, depth: int | Tensor, dtypes: Mapping[str, str]
) -> Tensors:
    """Runs `function` on one strip at a time, and joins its outputs, `[..., n]`, to `[..., W]`.

    An image of ordinary size is a single strip. So is any image in an ONNX or LiteRT file, because
    LiteRT has no lists of tensors to loop with.

    Args:
        size: The image's (H, W).
        depth: How many numbers `function` holds for each pixel, which decides the strips' width.
        dtypes: Those of the outputs, by name.
    """

    def whole() -> Tensors:
        return function(Strip(size))

    if use_portable_kernels():
        return whole()
    height, width = size[0], size[1]

    def in_strips() -> Tensors:
        count = -(-width // (_VALUES_PER_STRIP // depth // height + 1))
        # XLA needs strips of one shape, so the last is filled up with copies of the last column.
        columns = ops.minimum(ops.arange(count * -(-width // count), dtype="int32"), width - 1)
        strips = {"columns": ops.reshape(columns, (count, -1))}
        stacks = map_batch(lambda strip: function(Strip(size, **strip)), strips, dtypes)
        return {name: _side_by_side(stack)[..., :width] for name, stack in stacks.items()}

    is_large = width > _MAX_VALUES_WHOLE // depth // height  # Their product could overflow int32.
    if ops.is_tensor(is_large):
        return ops.cond(is_large, in_strips, whole)
    return in_strips() if is_large else whole()


def _side_by_side(stack: Tensor) -> Tensor:
    """Joins S strips, `[S, ..., n]`, to `[..., S x n]`."""
    return ops.reshape(ops.moveaxis(stack, 0, -2), (*ops.shape(stack)[1:-1], -1))
