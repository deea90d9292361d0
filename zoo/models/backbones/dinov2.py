"""DINOv2 as a backbone: its transformer, and a light neck that makes a pyramid of the one map."""

import os
from collections.abc import Iterable, Sequence
from typing import ClassVar

import keras
from keras import ops

from zoo import layers
from zoo.errors import UserError
from zoo.hub.download import HubFile
from zoo.layers.norm import normalize
from zoo.layers.resizing import ResizeLike, Unfold
from zoo.models.backbones.backbone import Backbone, image_input
from zoo.models.backbones.vision_transformer import PATCH, VisionTransformer
from zoo.models.backbones.weight_files import locate_weights
from zoo.models.registry import register
from zoo.ops.backend import StaticShape, Tensor, Tensors
from zoo.ops.image.resizing import MEAN_COLOR, resize

_STRIDE = 16


class _ToPatchGrid(keras.Layer):
    """Shrinks images by 14/16, so that a patch stands for 16 of their own pixels."""

    def call(self, images: Tensor) -> Tensor:
        size = [(side + _STRIDE - 1) // _STRIDE * PATCH for side in ops.shape(images)[1:3]]
        return resize(ops.cast(images, self.variable_dtype), size)

    def compute_output_shape(self, shape: StaticShape) -> StaticShape:
        return (shape[0], *(side and -(-side // _STRIDE) * PATCH for side in shape[1:3]), 3)


class DINOv2(Backbone):
    """DINOv2's transformer, `encoder`, with a `neck` that starts from random weights.

    Args:
        weights: None, "imagenet" for the published weights (which were learnt without labels, on
            other images), or the path of a safetensors file of the transformers library.
        output_stride: 32 (the default), or 16 for a P5 that is P4.
        norm: The neck's norm: "batch", "frozen" or "group".
        filters: The width of P4 and P5. P3 and P2 are narrower.
        dropout: Drops whole channels between the transformer and the neck.
        input_shape: The size you will train at, which a task model takes as its `image_size`.
    """

    width: ClassVar[int]
    depth: ClassVar[int]
    repository: ClassVar[str | None] = None
    revision: ClassVar[str] = "main"
    dense_output_stride = 16
    can_widen = False
    pretrained_norm = "batch"  # Only the neck has norms with statistics, and they are new.

    def __init__(
        self,
        *,
        weights: str | os.PathLike[str] | None = None,
        output_stride: int | None = None,
        norm: str = "batch",
        filters: int = 256,
        dropout: float = 0.3,
        input_shape: Sequence[int | None] = (None, None, 3),
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        if (output_stride := output_stride or 32) not in (16, 32):
            raise UserError(f"DINOv2's output_stride is 16 or 32, not {output_stride!r}.")
        published = HubFile(self.repository, self.revision) if self.repository else None
        path = locate_weights(weights, published, type(self).__name__) if weights else None

        images = image_input(input_shape)
        taken = self.depth * 5 // 6 - 1, self.depth - 1  # The earlier block knows places better.
        encoder = VisionTransformer(self.width, self.depth, taken, name="encoder")
        encoded = encoder(_ToPatchGrid(autocast=False, name="to_patch_grid")(images))
        neck = _neck(encoder.channels, output_stride, filters, dropout, norm)
        pyramid = neck([images, encoded["patches"]])

        arguments = {"output_stride": output_stride, "norm": norm, "filters": filters}
        arguments |= {"dropout": dropout, "input_shape": tuple(input_shape)}
        super().__init__(
            images,
            pyramid,
            arguments,
            output_stride=output_stride,
            name=name or type(self).__name__.lower(),
            trainable=trainable,
        )
        self._load_weights_file(path, encoder.load_pretrained)

    @property
    def encoder(self) -> VisionTransformer:
        """The transformer, without the neck."""
        return self.get_layer("encoder")

    @property
    def encoder_weights(self) -> list[keras.Variable]:
        return self.encoder.weights

    def features(
        self, images: Tensor, training: bool | None = None, encoded: Tensors | None = None
    ) -> Tensors:
        """Maps `[B, H, W, 3]` to each level's `[B, H / stride, W / stride, channels]`."""
        if encoded is None:
            return super().features(images, training)
        return self.get_layer("neck")([images, encoded["patches"]], training=training)

    def encode(self, images: Tensor, levels: Iterable[str]) -> Tensors:
        """Maps `[B, H, W, 3]` to the transformer's "patches", `[B, H / 16, W / 16, C]`."""
        return {"patches": self._encode(images)["patches"]}

    def embed(self, images: Tensor) -> Tensor:
        """Maps `[B, H, W, 3]` to the last block's class token, `[B, width]`."""
        return self._last_block(images)["summary"]

    def pool(self, images: Tensor, training: bool | None = None) -> Tensor:
        """Maps `[B, H, W, 3]` to the last block's class token and mean patch, `[B, 2 x width]`."""
        last = self._last_block(images)
        return ops.concatenate([last["summary"], ops.mean(last["patches"], axis=(1, 2))], axis=-1)

    @property
    def pooled_channels(self) -> int:
        return 2 * self.width

    def _last_block(self, images: Tensor) -> Tensors:
        return {name: part[..., -self.width :] for name, part in self._encode(images).items()}

    def _encode(self, images: Tensor) -> Tensors:
        return self.encoder(self.get_layer("to_patch_grid")(images))


def _neck(
    channels: int, output_stride: int, filters: int, dropout: float, norm: str
) -> keras.Model:
    """Builds the pyramid from the patches.

    P4 mixes the patches' channels. Finer levels unfold it, and add the image's own edges.
    """

    def block(
        features: keras.KerasTensor, width: int, size: int, name: str, stride: int = 1
    ) -> keras.KerasTensor:
        return layers.conv_norm(features, width, size, stride=stride, norm=norm, name=name)

    images = keras.Input((None, None, 3))
    encoded = keras.Input((None, None, channels), dtype=keras.config.dtype_policy().compute_dtype)
    patches = normalize(encoded, norm, "input_norm")
    patches = layers.Dropout(dropout, noise_shape=(None, 1, 1, None), name="dropout")(patches)
    pyramid = {"P4": block(patches, filters, 1, "P4")}
    pyramid["P5"] = (
        block(pyramid["P4"], filters, 3, "P5", 2) if output_stride == 32 else pyramid["P4"]
    )
    centring = keras.layers.Rescaling(1 / 64, [-mean / 64 for mean in MEAN_COLOR], name="centring")
    edges = centring(images)
    for level, zoom, size, stride in ("P2", 4, 5, 4), ("P3", 2, 3, 2):
        width = max(filters // (4 * zoom), 4)
        edges = block(edges, width, size, f"{level}_edges", stride)
        folded = block(pyramid["P4"], width * zoom**2, 1, f"{level}_folded")
        unfolded = ResizeLike(name=f"{level}_fit")([Unfold(zoom)(folded), edges])
        pyramid[level] = keras.layers.Concatenate(name=f"{level}_join")([unfolded, edges])
    return keras.Model([images, encoded], dict(sorted(pyramid.items())), name="neck")


@register
class DINOv2Small(DINOv2):
    """DINOv2's ViT-S/14 (Oquab et al., 2023). `DINOv2` has the arguments."""

    width, depth = 384, 12
    repository, revision = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"


@register
class DINOv2Base(DINOv2):
    """DINOv2's ViT-B/14 (Oquab et al., 2023). `DINOv2` has the arguments."""

    width, depth = 768, 12
    repository, revision = "facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415"


@register
class DINOv2Large(DINOv2):
    """DINOv2's ViT-L/14 (Oquab et al., 2023). `DINOv2` has the arguments."""

    width, depth = 1024, 24
    repository, revision = "facebook/dinov2-large", "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c"
