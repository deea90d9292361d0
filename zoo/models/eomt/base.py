"""What the three EoMTs share, which is the whole network."""

from typing import Any, ClassVar

import keras
from keras import ops

from zoo.engine import keras_hooks
from zoo.engine.phase import Batch, Losses
from zoo.errors import UserError
from zoo.losses import LossTerm
from zoo.losses.query_masks import SegmentMasks
from zoo.losses.set_prediction import Objects, QueryOutputs, SoftmaxClasses, set_losses
from zoo.models.backbones.backbone import Backbone
from zoo.models.backbones.dinov2 import DINOv2
from zoo.models.backbones.vit import ViT, without_neck
from zoo.models.heads.mask_heads import EoMTMaskHead
from zoo.models.heads.query_heads import QueryClassifier
from zoo.models.pixel_losses import at_pixels, pixel_terms, subsampled
from zoo.models.task import TaskModel
from zoo.ops import random
from zoo.ops.backend import Size, Tensor, Tensors
from zoo.ops.image.resizing import resize
from zoo.ops.indexing import ensure_shape
from zoo.ops.precision import at_least_float32

_COST_WEIGHTS = {"class": 2.0, "mask": 5.0, "mask_dice": 5.0}
_LABEL_STEP = 4
_MIN_SCORE = 1e-8


class EoMTBase(TaskModel):
    """Queries join the patches in the last blocks of a plain ViT, and each gets a class and a mask.

    A subclass also inherits from its task's model, which has more arguments, and calls `build`.

    Args:
        backbone: A `ViT` without windows, or a DINOv2.
        of_task: The further positional arguments of the task's model.
        queries: The most segments that it can find in an image.
        query_blocks: How many of the backbone's last blocks the queries pass.
        upscale_blocks: Each doubles the sides of the masks, which start at the patches'.
        points: At how many points the losses compare masks. None uses all cells, which suits a CPU.
        auxiliary_losses: Training also predicts before each query block, and a query then attends
            only within its mask. That masking fades out block by block, so inference needs none.
        annealing_steps: The length of the training over which it fades. By default that of `fit`.
        spare_logits: Room in the class head for a published checkpoint's rows.
        square: Inference sees only inputs of `image_size`, made as published checkpoints expect.
    """

    default_loss_weights: ClassVar = _COST_WEIGHTS
    last_layers: ClassVar = {"semantic": r"^classifier/", "instance": r"^mask_head/mlp/linear2/"}
    export_formats: ClassVar[tuple[str, ...]] = ("saved_model", "onnx")
    why_losses_rise = "That is normal while EoMT's attention masks fade out. Go by the score."
    backbone: ViT

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *of_task: Any,
        queries: int = 200,
        query_blocks: int = 3,
        upscale_blocks: int = 2,
        points: int | None = 12544,
        auxiliary_losses: bool = True,
        annealing_steps: int | None = None,
        spare_logits: int = 0,
        square: bool = False,
        **shared: Any,
    ) -> None:
        if isinstance(backbone, DINOv2):
            backbone = without_neck(backbone)
        if not isinstance(backbone, ViT) or backbone.encoder.windows > 1:
            raise UserError(
                "EoMT's backbone must be a ViT without windows. Use --backbone=DINOv2Small."
            )
        depth, width = len(backbone.encoder.blocks), backbone.encoder.width
        if not 1 <= query_blocks <= depth:
            raise UserError(f"query_blocks must be from 1 to the backbone's {depth} blocks.")
        counts = [queries, upscale_blocks + 1, spare_logits + 1, points, annealing_steps]
        if any(count is not None and count < 1 for count in counts):
            raise UserError("EoMT's sizes and counts must be positive.")
        if annealing_steps and not auxiliary_losses:
            raise UserError(
                "annealing_steps fades the attention masking, which needs auxiliary_losses. "
                "Leave it out."
            )
        super().__init__(num_classes, backbone, *of_task, **shared)
        if square and self.to_training_scale.image_size is None:
            raise UserError("square needs an image_size.")
        self.query_blocks, self.points, self.square = query_blocks, points, square
        self.auxiliary_losses, self.annealing_steps = auxiliary_losses, annealing_steps
        self.upscale_blocks, self.spare_logits = upscale_blocks, spare_logits

        # Small, so that a query soon holds more of the image than of itself. It learns sooner.
        start = keras.initializers.RandomNormal(stddev=0.1)
        self.queries = self.add_weight((queries, width), start, name="queries")
        self.classifier = QueryClassifier(width, num_classes, spare_logits)
        self.classifier.logits.kernel.assign(0.1 * self.classifier.logits.kernel)
        self.mask_head = EoMTMaskHead(width, upscale_blocks)
        self.last_step = self.add_weight(
            (), "zeros", trainable=False, autocast=False, name="last_step"
        )

    @property
    def levels(self) -> list[str]:
        """The pyramid levels that the model reads: none, because it reads the backbone's tokens."""
        return []

    @property
    def encoder_weights(self) -> list[keras.Variable]:
        """The backbone's weights before the query blocks."""
        encoder = self.backbone.encoder
        layers: list[keras.Layer] = [encoder.patches, encoder.positions]
        layers += encoder.blocks[: -self.query_blocks]
        return [weight for layer in layers for weight in layer.weights]

    @property
    def encoder_pattern(self) -> str:
        blocks = range(len(self.backbone.encoder.blocks))[-self.query_blocks :]
        return f"^backbone/encoder/(?!final_norm|block({'|'.join(map(str, blocks))})/)"

    def encode(self, images: Tensor) -> Tensors:
        """Maps `[B, H, W, 3]` to the "tokens", `[B, N, C]`, that enter the query blocks."""
        return {"tokens": at_least_float32(self._tokens(self._padded(images)))}

    def expect_steps(self, steps: int | None) -> None:
        self.last_step.assign(steps or 0)

    def predictions(
        self, images: Tensor, training: bool | None = False, batch: Batch = None
    ) -> list[QueryOutputs]:
        """Maps RGB `[B, H, W, 3]` to any auxiliary predictions and then the final one.

        H and W are multiples of the patch size. `batch` may hold the results of `encode`.
        """
        encoder = self.backbone.encoder
        encoded = self._encoded(images, batch)
        tokens = encoded["tokens"] if encoded else self._tokens(images)
        grid = tuple(side // encoder.patch for side in ops.shape(images)[1:3])
        queries = ops.tile(ops.expand_dims(self.queries, 0), (ops.shape(tokens)[0], 1, 1))
        tokens = ops.concatenate([ops.cast(t, self.compute_dtype) for t in (queries, tokens)], 1)
        layers = []
        for number, block in enumerate(encoder.blocks[-self.query_blocks :]):
            attention_mask = None
            if training and self.auxiliary_losses and random.in_step():
                layers.append(self._predicted(tokens, grid))
                attention_mask = self._attention_mask(layers[-1], grid, number)
            tokens = block(tokens, attention_mask)
        return [*layers, self._predicted(tokens, grid)]

    def get_config(self) -> dict[str, Any]:
        names = ["query_blocks", "upscale_blocks", "points", "auxiliary_losses", "annealing_steps"]
        arguments = {name: getattr(self, name) for name in (*names, "spare_logits", "square")}
        return {**super().get_config(), "queries": self.queries.shape[0], **arguments}

    def _tokens(self, images: Tensor) -> Tensor:
        tokens = self.backbone.encoder.embed(images)
        for block in self.backbone.encoder.blocks[: -self.query_blocks]:
            tokens = block(tokens)
        return tokens

    def _predicted(self, tokens: Tensor, grid: Size) -> QueryOutputs:
        encoder, count = self.backbone.encoder, self.queries.shape[0]
        tokens = encoder.final_norm(tokens)
        queries = ensure_shape(tokens[:, :count], (None, count, encoder.width))
        patches = tokens[:, count + encoder.prefix_length :]
        patches = ops.reshape(patches, (ops.shape(tokens)[0], *grid, encoder.width))
        classes = SoftmaxClasses(self.classifier(queries)[:, None])
        return QueryOutputs(classes, masks=self.mask_head(queries, patches))

    def _attention_mask(self, predicted: QueryOutputs, grid: Size, block: int) -> Tensor:
        """Returns boolean `[B, N, N]`, which keeps a masked query's attention inside its mask."""
        assert predicted.masks
        coarse = predicted.masks._replace(pixels=resize(predicted.masks.pixels, grid)).logits()
        batch, rows, columns, count = ops.shape(coarse)
        is_outside = ops.swapaxes(ops.reshape(coarse, (batch, rows * columns, count)), 1, 2) <= 0
        is_outside &= random.uniform([batch, count, 1]) < self._mask_probability(block)
        prefix = self.backbone.encoder.prefix_length
        margins = [(0, 0), (0, prefix + rows * columns), (count + prefix, 0)]
        return ops.pad(ops.cast(is_outside, "float32"), margins) == 0

    def _mask_probability(self, block: int) -> Tensor:
        """Returns the probability that a query is masked in `block`.

        It falls from 1 to 0; for three blocks, over twelfths 2 to 4, 5 to 7 and 8 to 10.
        """
        steps = ops.cast(self.annealing_steps or self.last_step, "float32")
        twelfths = 12 * ops.cast(random.step_number(), "float32") / ops.maximum(steps, 1)
        progress = ((twelfths - 2) * self.query_blocks - 9 * block) / 6
        return ops.where(steps > 0, ops.clip(1 - progress, 0, 1) ** 0.9, 0)

    def _set_losses(self, layers: list[QueryOutputs], objects: Objects) -> dict[str, LossTerm]:
        return set_losses(layers, objects, _COST_WEIGHTS, self.points)

    def _segment_losses(
        self, batch: Batch, images: Tensor, labels: Tensor, objects: Objects, training: bool
    ) -> Losses:
        """Returns the set losses of `SegmentMasks`, and any compiled per-pixel losses."""
        assert isinstance(objects.masks, SegmentMasks)
        divisor = self.to_training_scale.stride
        margins = [(0, 0), *((0, -side % divisor) for side in ops.shape(images)[1:3])]
        padded = objects.masks._replace(ids=ops.pad(objects.masks.ids + 1, margins) - 1)
        layers = self.predictions(self._padded(images), training, batch)
        terms = self._set_losses(layers, objects._replace(masks=padded))

        logits = at_pixels(class_logits(layers[-1]), images, divisor, _LABEL_STEP)
        labels = subsampled(labels, _LABEL_STEP)
        if keras_hooks.compiled_metrics(self) is not None:
            self.update_metrics(labels, ops.softmax(logits))
        return terms | pixel_terms(self.compile_options.losses, labels, logits)


def class_probabilities(predicted: QueryOutputs) -> Tensor:
    """Returns each query's class probabilities, `[B, Q, classes + 1]`, with "no object" last."""
    return ops.exp(predicted.classes[0][:, 0])


def class_logits(predicted: QueryOutputs) -> Tensor:
    """Returns `[B, h, w, classes]`: the log of the masks' sum, weighted by class probability."""
    assert predicted.masks
    masks = ops.sigmoid(predicted.masks.logits())
    by_class = class_probabilities(predicted)[..., :-1]
    batch, rows, columns, queries = ops.shape(masks)
    scores = ops.reshape(masks, (batch, rows * columns, queries)) @ by_class
    return ops.log(ops.reshape(scores, (batch, rows, columns, by_class.shape[-1])) + _MIN_SCORE)
