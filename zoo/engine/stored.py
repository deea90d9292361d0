"""The base of the models that a `.keras` file describes by their constructor's arguments."""

from typing import Any, Self

import keras

from zoo.engine.model import Model
from zoo.files import FORMAT_VERSION, require_known_format


class StoredModel(Model):
    """A subclass is given its networks built, and adds its arguments to `get_config`."""

    def build(self, input_shape: Any = None) -> None:
        """The networks come built."""

    def get_config(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        require_known_format(config.pop("format_version"), f"This {cls.__name__}")
        return cls(**{key: keras.saving.deserialize_keras_object(v) for key, v in config.items()})
