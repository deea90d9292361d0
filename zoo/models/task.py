"""What every model of a backbone and a class list shares: its description, saved and loaded."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import keras

from zoo.engine.phase import Batch
from zoo.engine.stored import StoredModel
from zoo.errors import UserError
from zoo.layers.resizing import ToTrainingScale
from zoo.models.backbones.backbone import Backbone
from zoo.models.backbones.functional import KerasBackbone
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.image.resizing import pad_to_multiple
from zoo.ops.precision import at_least_float32


class TaskModel(StoredModel):
    """The base of the models that have a backbone and a list of classes.

    A subclass adds its heads and `to_training_scale`, and then calls `build`.

    Args:
        arguments: The subclass's further constructor arguments, for saving.
        class_names: One per class. Unnamed classes are `class_<id>`.
    """

    predicts_instance_masks: ClassVar[bool] = False
    predicts_depth: ClassVar[bool] = False
    inference_settings: ClassVar[tuple[str, ...]] = ()
    """The attributes, each a dataclass, that steer inference. A `.keras` file holds them."""
    to_training_scale: ToTrainingScale
    _encode_instead: Callable[[Tensor], Tensors] | None = None

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        arguments: Mapping[str, Any],
        class_names: Sequence[str] | None,
        name: str | None,
    ) -> None:
        super().__init__(name=name, autocast=False)
        if class_names is not None and len(class_names) != num_classes:
            raise UserError(f"There are {len(class_names)} class_names for {num_classes} classes.")
        self.num_classes = num_classes
        self.class_names = list(class_names or (f"class_{label}" for label in range(num_classes)))
        self.backbone = require_backbone(backbone)
        self._arguments = dict(arguments).copy  # As a function, which Keras does not track.

    def infer_at(self, image_size: Sequence[int]) -> None:
        """Sets the scale that inference resizes to."""
        self.to_training_scale.image_size = (image_size[0], image_size[1])

    @property
    def levels(self) -> list[str]:
        """The backbone's feature levels that the model reads."""
        return list(self.head.input)

    @property
    def encoder_weights(self) -> list[keras.Variable]:
        """The weights that `encode` uses, which must be frozen to cache its results."""
        return self.backbone.encoder_weights

    @property
    def encoder_pattern(self) -> str:
        """A regular expression for the names of the `encoder_weights`."""
        return "^backbone/(?!neck)"

    def encode(self, images: Tensor) -> dict[str, Tensor]:
        """Maps `[B, H, W, 3]` to a frozen backbone's maps, which a batch may cache as "encoded"."""
        encoded = self.backbone.encode(self._padded(images), self.levels)
        return {name: at_least_float32(maps) for name, maps in encoded.items()}

    @contextlib.contextmanager
    def encoding_with(self, encode: Callable[[Tensor], Tensors]) -> Iterator[None]:
        """Makes what is traced inside the block call `encode`, and not the frozen backbone."""
        self._encode_instead = encode
        try:
            yield
        finally:
            self._encode_instead = None

    def _encoded(self, images: Tensor, batch: Batch = None) -> Tensors | None:
        """Returns what `encode` gives, if the batch or `encoding_with` supplies it."""
        if isinstance(batch, Mapping) and "encoded" in batch:
            return {name: at_least_float32(maps) for name, maps in batch["encoded"].items()}
        return self._encode_instead(images) if self._encode_instead else None

    def _features(
        self, images: Tensor, training: bool | None, batch: Batch = None
    ) -> dict[str, Tensor]:
        """Returns the model's `levels` for images that are padded to the stride."""
        encoded = self._encoded(images, batch)
        features = self.backbone.features(images, training=training, encoded=encoded)
        return {level: features[level] for level in self.levels}

    def _padded(self, images: Tensor) -> Tensor:
        """Pads training images to the stride, which keeps the outputs aligned with them."""
        return pad_to_multiple(at_least_float32(images), self.to_training_scale.stride)

    def input_signature(self) -> list[Any]:
        """Returns the spec of RGB images of any size, in 0..255."""
        return [keras.InputSpec("float32", (None, None, None, 3), name="images")]

    def get_config(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in self.inference_settings}
        changed = {k: dataclasses.asdict(v) for k, v in settings.items() if v != type(v)()}
        return {
            **super().get_config(),
            "num_classes": self.num_classes,
            "backbone": keras.saving.serialize_keras_object(self.backbone),
            "class_names": list(self.class_names),
            "image_size": self.to_training_scale.image_size,
            **self._arguments(),
            **({"inference": changed} if changed else {}),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        # Apart from the constructor, whose arguments a user's subclass decides.
        model = super().from_config({k: v for k, v in config.items() if k != "inference"})
        set_inference(model, keras.saving.deserialize_keras_object(config.get("inference", {})))
        return model


def set_inference(model: keras.Model, settings: Mapping[str, Mapping[str, Any]]) -> None:
    """Changes fields of the model's `inference_settings`, by the name of each."""
    for name, values in settings.items():
        setattr(model, name, dataclasses.replace(getattr(model, name), **values))


def require_backbone(backbone: keras.Model) -> Backbone:
    """Returns a `Backbone` as it is, and wraps any other Keras model in a `KerasBackbone`."""
    if isinstance(backbone, Backbone):
        return backbone
    if not isinstance(backbone, keras.Model):
        raise UserError(
            f"backbone must be one of zoo.models' backbones or a Keras model, not {backbone!r}."
        )
    return KerasBackbone(backbone)
