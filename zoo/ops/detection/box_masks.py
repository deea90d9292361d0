"""Instance masks as small squares that span their boxes, so that their cost is not the image's."""

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.detection.boxes import sides


def reframe(masks: Tensor, boxes: Tensor, new_boxes: Tensor, size: int) -> Tensor:
    """Resamples masks bilinearly from their boxes to other boxes. Outside its box, a mask is 0.

    Args:
        masks: Float `[..., h, w]`, each spanning its box in `boxes`, `[..., 4]`.
        new_boxes: `[..., 4]`, which the results, `[..., size, size]`, span.
    """
    dtype = masks.dtype
    fractions = (ops.arange(size, dtype=dtype) + 0.5) / size
    start = new_boxes[..., :2] - boxes[..., :2]
    points = start[..., None] + sides(new_boxes)[..., None] * fractions
    x, y = ops.unstack(ops.divide_no_nan(points, sides(boxes)[..., None]), axis=-2)

    def weights(points: Tensor, length: int | Tensor) -> Tensor:
        cell_centres = ops.arange(length, dtype=dtype) + 0.5
        return ops.relu(1 - ops.abs(points[..., None] * ops.cast(length, dtype) - cell_centres))

    *_, height, width = ops.shape(masks)  # These are tensors for images of any size.
    rows, columns = weights(y, height), weights(x, width)
    return rows @ masks @ ops.swapaxes(columns, -1, -2)
