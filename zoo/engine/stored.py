"""The base of the models that a `.keras` file describes by their constructor's arguments."""

from typing import Any, Self

import keras

from zoo.engine.model import Model
from zoo.files import FORMAT_VERSION, require_known_format
from zoo.ops.backend import StaticShape


class StoredModel(Model):
    """A model saved as its constructor's arguments, which a subclass adds to `get_config`."""

    def build(self, input_shape: StaticShape | None = None) -> None:
        """Only marks the model as built, because its networks already are."""

    def get_config(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        require_known_format(config.pop("format_version"), f"This {cls.__name__}")
        return cls(**{key: keras.saving.deserialize_keras_object(v) for key, v in config.items()})
