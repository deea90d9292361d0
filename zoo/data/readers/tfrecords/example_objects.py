"""Makes a `Record` from a `tf.train.Example` with lists of boxes, whatever they are called."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from zoo.data.objects import Entry, Objects
from zoo.data.readers.images.decoder import HeldPicture, open_picture
from zoo.data.readers.tfrecords.index import Example, ExampleImage, Features
from zoo.data.records import Record
from zoo.data.rle import Rle
from zoo.errors import UserError, counted

_TEXTS = ("text", "mask")
_MAX_FRACTION = 2  # A coordinate past this is in pixels, and not a fraction that overshoots.


def columns(
    example: Example, features: Features, keys: Mapping[str, str], required: Sequence[str]
) -> Features:
    """Returns the lists that `keys` name, a value per object. Only the `required` must exist."""
    lists = {name: features.get(key, ()) for name, key in keys.items()}
    count = max(map(len, lists.values()))
    lists = {name: values for name, values in lists.items() if values or name in required}
    for name, values in lists.items():
        is_typed = all(isinstance(value, bytes) == (name in _TEXTS) for value in values)
        if len(values) != count or not is_typed:
            advice = "Use a model without masks." if name == "mask" else "Write the file again."
            raise UserError(
                f"{example} has {counted(count, 'object')}, but {keys[name]} does not have one "
                f"value of the right type for each. {advice}"
            )
    return lists


def record(
    example: Example,
    features: Features,
    image_key: str,
    objects: Features,
    labels: Sequence[int],
    masks: Callable[[], Sequence[Rle]] | None = None,
) -> Record:
    """Makes the record of one example.

    `objects` has "xmin" to "ymax" in 0..1, and may have "is_crowd", "difficult" and "area".
    """
    if not isinstance(content := _first(features, image_key), bytes):
        raise UserError(f"{example} has no {image_key}. Write the file again.")
    image = ExampleImage(example, image_key)
    with open_picture(HeldPicture(content, str(image))) as picture:
        width, height = picture.size
    fractions = np.transpose([list(objects[side]) for side in ("xmin", "ymin", "xmax", "ymax")])
    if (fractions > _MAX_FRACTION).any():
        raise UserError(f"{example} has boxes in pixels. Divide them by the image's size.")

    def optional(name: str, index: int) -> Any:
        return objects[name][index] if name in objects else 0

    entries = [
        Entry(
            f"object {index + 1}",
            box * [width, height, width, height],
            label,
            bool(optional("is_crowd", index)),
            bool(optional("difficult", index)),
            optional("area", index) or np.nan,
        )
        for index, (box, label) in enumerate(zip(fractions, labels, strict=True))
    ]
    name = text(_first(features, "image/filename") or f"{example.path.name}-{example.number}")
    image_id = _first(features, "image/source_id", "image/id")
    if isinstance(image_id, bytes):
        image_id = int(image_id) if image_id.isdigit() else text(image_id) or None
    labelled = Objects.of(example, entries, (height, width), masks)
    return Record(name, image, objects=labelled, id=image_id)


def text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _first(features: Features, *keys: str) -> Any:
    return next((features[key][0] for key in keys if features.get(key)), None)
