"""The one import of KerasCV: it is slow, and holds Keras below 3.16, so it waits until needed."""

from types import ModuleType

from zoo.errors import UserError


def import_kerascv() -> ModuleType:
    try:
        import keras_cv
    except ImportError as error:
        raise UserError(
            f"KerasCV's backbones and RandAugment need keras-cv, which failed to import ({error}). "
            "Install keras-cv 0.9.0 with Keras 3.15, or use a ResNet and plain colour jitter."
        ) from error
    return keras_cv
