"""Looks up the kind of a field by the field's name."""

from zoo.data.fields.kinds import Kind, PerObject, Sample
from zoo.errors import UserError

FIELDS: dict[str, Kind] = {}


class FieldError(UserError):
    """A sample has a field that a transform cannot handle."""

    ag_pass_through = True  # Or AutoGraph would turn it into a StagingError with a traceback.


def register_field(name: str, kind: Kind) -> None:
    """Declares that samples may have the field `name`, so that all transforms handle it.

    Args:
        kind: An instance of one of the kinds in `zoo.data.transforms`, or of your own subclass.
    """
    # By `repr`, so that a notebook's cell can define its kind and register it a second time.
    if repr(FIELDS.get(name, kind)) != repr(kind):
        raise UserError(f"The field {name!r} is already a {FIELDS[name]}. Choose another name.")
    FIELDS[name] = kind


def kind_of(name: str) -> Kind:
    """Returns a field's kind. In a pair of frames, "other_mask" has the kind of "mask"."""
    if name in FIELDS:
        return FIELDS[name]
    kind = FIELDS.get(name.removeprefix("other_"))
    if kind is None or isinstance(kind, PerObject):  # A sample has only one list of objects.
        raise FieldError(
            f"A sample has the field {name!r}, which is not registered, so the transforms cannot "
            "tell how to flip or crop it. Declare it with "
            f"zoo.data.transforms.register_field({name!r}, kind), or add it after the last "
            f"transform. The registered fields are: {', '.join(sorted(FIELDS))}."
        )
    return kind


def fields_of_kind(sample: Sample, kind: type[Kind]) -> list[str]:
    """Returns the sorted names of the sample's fields that are of this kind."""
    return [name for name in sorted(sample) if isinstance(kind_of(name), kind)]
