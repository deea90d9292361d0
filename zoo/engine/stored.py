"""The base of the models that a `.keras` file describes by their constructor's arguments."""

import json
from collections.abc import Mapping
from typing import Any, Self

import keras

from zoo.engine.model import Model
from zoo.files import FORMAT_VERSION, require_known_format
from zoo.ops.backend import StaticShape


class StoredModel(Model):
    """A model saved as its constructor's arguments, which a subclass adds to `get_config`."""

    _prediction_settings = "{}"  # As JSON, which Keras does not track.

    @property
    def prediction_settings(self) -> dict[str, Any]:
        """The dotted settings outside the network that change its predictions, as "data.bands"."""
        return json.loads(self._prediction_settings)

    def set_prediction_settings(self, settings: Mapping[str, Any]) -> None:
        """Replaces `prediction_settings`, which a `.keras` file holds for `zoo.load` to apply."""
        self._prediction_settings = json.dumps(dict(settings))

    def build(self, input_shape: StaticShape | None = None) -> None:
        """Only marks the model as built, because its networks already are."""

    def get_config(self) -> dict[str, Any]:
        config: dict[str, Any] = {"format_version": FORMAT_VERSION, "name": self.name}
        if settings := self.prediction_settings:
            config["prediction_settings"] = settings
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        require_known_format(config.pop("format_version"), f"This {cls.__name__}")
        settings = config.pop("prediction_settings", {})
        model = cls(**{key: keras.saving.deserialize_keras_object(v) for key, v in config.items()})
        model.set_prediction_settings(settings)
        return model
