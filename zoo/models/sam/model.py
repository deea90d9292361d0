"""Segment Anything (Kirillov et al., 2023)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from keras import ops

from zoo.engine.stored import StoredModel
from zoo.errors import UserError
from zoo.models.registry import register
from zoo.models.sam.image_encoder import PATCH, ImageEncoder
from zoo.models.sam.mask_decoder import MaskDecoder
from zoo.models.sam.prompt_encoder import BOTTOM_RIGHT, OBJECT, PADDING, TOP_LEFT, PromptEncoder
from zoo.ops.backend import Size, Tensor, Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.box_masks import reframe
from zoo.ops.image.colors import standardize
from zoo.ops.image.resizing import resize, resize_like_pillow, size_of, size_within
from zoo.ops.indexing import ensure_shape


class ImageEmbedding(NamedTuple):
    """One image's `features`, `[1, S, S, C]`, and its (height, width) as given and as scaled."""

    features: Tensor
    original_size: Size
    scaled_size: Size

    @property
    def scale(self) -> Tensor:
        """The factors on height and width by which the image was resized, float32 `[2]`."""
        scaled, original = (
            ops.cast(ops.array(size), "float32") for size in (self.scaled_size, self.original_size)
        )
        return scaled / original


@register
class SAM(StoredModel):
    """Outlines the object that a box or some points indicate. The defaults are ViT-B's.

    `encode` an image once, which is nearly all the work, and `decode` any number of prompts.

    >>> model = models.SAM(image_size=64, width=16, heads=2, depth=1, global_blocks=[], filters=16)
    >>> embedding = model.encode(np.zeros((40, 60, 3), "uint8"))
    >>> outputs = model.decode(embedding, boxes=np.array([[5, 5, 30, 35]]))
    >>> tuple(model.masks(embedding, outputs["logits"]).shape)
    (1, 1, 40, 60)

    Args:
        image_size: The side of the square that images are fitted into, a multiple of 16.
        window: The side, in patches, of the attention windows. `global_blocks` have none.
        filters: The width of the embedding and the decoder, a multiple of 16.
    """

    def __init__(
        self,
        *,
        image_size: int = 1024,
        width: int = 768,
        heads: int = 12,
        depth: int = 12,
        window: int = 14,
        global_blocks: Sequence[int] = (2, 5, 8, 11),
        filters: int = 256,
        name: str | None = None,
    ) -> None:
        if image_size % PATCH or filters % 16 or width % heads:
            raise UserError(
                "image_size and filters must be multiples of 16, and width a multiple of heads."
            )
        super().__init__(name=name, autocast=False)
        sizes: dict[str, Any] = {"width": width, "heads": heads, "depth": depth, "window": window}
        sizes |= {"global_blocks": list(global_blocks), "filters": filters}
        self.image_size, self._sizes = image_size, sizes.copy
        self.image_encoder = ImageEncoder(image_size // PATCH, **sizes)
        self.prompt_encoder = PromptEncoder(filters)
        self.mask_decoder = MaskDecoder(filters)
        self.build()

    def call(self, inputs: Tensors) -> Tensors:
        """Runs `encode`, `decode` and `masks` on a dict of "image", `[H, W, 3]`, and prompts."""
        embedding = self.encode(inputs["image"])
        outputs = self.decode(embedding, **{k: v for k, v in inputs.items() if k != "image"})
        return outputs | {"masks": self.masks(embedding, outputs["logits"])}

    def encode(self, image: Tensor) -> ImageEmbedding:
        """Embeds one RGB image `[H, W, 3]` in 0..255, of any size."""
        image, side = ops.convert_to_tensor(image), self.image_size
        size = size_within(size_of(image), (side, side))
        pixels = standardize(resize_like_pillow(image[None], size))
        pixels = ops.pad(pixels, [(0, 0), (0, side - size[0]), (0, side - size[1]), (0, 0)])
        features = self.image_encoder(ensure_shape(pixels, (1, side, side, 3)))
        return ImageEmbedding(features, size_of(image), size)

    def decode(
        self,
        embedding: ImageEmbedding,
        boxes: Tensor | None = None,
        points: Tensor | None = None,
        point_labels: Tensor | None = None,
        multimask: bool = False,
    ) -> Tensors:
        """Predicts masks for P prompts, each a box, K points or both, in the image's own pixels.

        Args:
            boxes: `[P, 4]` as left, top, right, bottom.
            points: `[P, K, 2]` as x and y.
            point_labels: `[P, K]`: 1 on the object (the default), 0 off it, and -1 for padding.
            multimask: Gives M = 3 readings of an ambiguous prompt, such as one point, and not 1.

        Returns:
            "logits", `[P, M, 256, 256]` over the padded square, for `masks` or `box_masks`; and
            "scores", `[P, M]`, the IoU that the model expects of each.
        """
        coordinates, labels = _prompt_points(boxes, points, point_labels)
        scale = ops.flip(embedding.scale, 0)
        prompts = self.prompt_encoder((coordinates * scale + 0.5) / self.image_size, labels)
        features = embedding.features + ops.cast(self.prompt_encoder.no_mask, self.compute_dtype)
        positions = self.prompt_encoder.image_positions(self.image_size // PATCH)
        outputs = self.mask_decoder(features, positions, prompts)
        kept = slice(1, None) if multimask else slice(1)
        logits, scores = (ops.cast(output[:, kept], "float32") for output in outputs)
        return {"logits": logits, "scores": scores}

    def masks(self, embedding: ImageEmbedding, logits: Tensor) -> Tensor:
        """Turns `decode`'s logits into boolean masks `[P, M, H, W]`, at the image's own size."""
        square = resize(ops.transpose(logits, (0, 2, 3, 1)), (self.image_size,) * 2)
        size = embedding.scaled_size
        full = resize(square[:, : size[0], : size[1]], embedding.original_size)
        return ops.transpose(full, (0, 3, 1, 2)) > 0

    def box_masks(
        self, embedding: ImageEmbedding, logits: Tensor, boxes: Tensor, size: int
    ) -> Tensor:
        """Crops logits `[P, 256, 256]` to `boxes`, `[P, 4]`, as probabilities `[P, size, size]`."""
        extent = self.image_size / embedding.scale
        square = box_ops.per_corner(extent, "float32") * ops.array([0, 0, 1, 1], "float32")
        return ops.sigmoid(reframe(logits, square, boxes, size))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "image_size": self.image_size, **self._sizes()}


def _prompt_points(boxes: Tensor, points: Tensor, point_labels: Tensor) -> tuple[Tensor, Tensor]:
    """Returns points `[P, K, 2]` and labels `[P, K]`, ending in box corners or one padding."""
    if boxes is None and points is None:
        raise UserError("SAM needs a prompt: boxes, points or both.")
    parts = []
    if points is not None:
        points = ops.cast(points, "float32")
        labels = ops.zeros_like(points[..., 0], "int32") + OBJECT
        parts.append((points, labels if point_labels is None else ops.cast(point_labels, "int32")))
    if boxes is None:
        parts.append((points[:, :1], ops.zeros_like(labels[:, :1]) + PADDING))
    else:
        corners = ops.reshape(ops.cast(boxes, "float32"), (-1, 2, 2))
        kinds = ops.array([TOP_LEFT, BOTTOM_RIGHT], "int32")
        parts.append((corners, ops.zeros_like(corners[..., 0], "int32") + kinds))
    coordinates, labels = (ops.concatenate(part, axis=1) for part in zip(*parts, strict=True))
    return coordinates, labels
