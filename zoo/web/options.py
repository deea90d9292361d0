"""The query of `POST /predict`."""

import math
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic_core import PydanticCustomError

_MOST_POINTS = 100


def coordinates(text: str) -> list[float]:
    """Reads numbers that commas separate."""
    return [float(each) for each in text.split(",")]


def _in_the_form(form: str) -> AfterValidator:
    count = len(form.split(","))

    def checked(text: str) -> str:
        try:
            numbers = coordinates(text)
        except ValueError:
            numbers = []
        if len(numbers) != count or not all(map(math.isfinite, numbers)):
            message = "Give {count} finite numbers, in the image's pixels: {form}."
            raise PydanticCustomError("coordinates", message, {"count": count, "form": form})
        return text

    return AfterValidator(checked)


_Box = Annotated[str, _in_the_form("left,top,right,bottom")]
_Point = Annotated[str, _in_the_form("x,y")]


class Options(BaseModel):
    """The query of `POST /predict`."""

    model_config = ConfigDict(extra="forbid")

    overlay: bool = Field(False, description="Adds the overlay, as a data: address.")
    compact: bool = Field(False, description="Leaves out masks, depth maps and generated images.")
    threshold: float | None = Field(None, ge=0, le=1, description="Replaces the model's.")
    threshold_shift: float | None = Field(
        None, ge=-1, le=1, description="Is added to each class's threshold."
    )
    box: list[_Box] = Field([], max_length=1, description="SAM: left,top,right,bottom.")
    point: list[_Point] = Field([], max_length=_MOST_POINTS, description="SAM: x,y on the object.")
    exclude: list[_Point] = Field([], max_length=_MOST_POINTS, description="SAM: x,y off it.")
    seed: int | None = Field(None, ge=0, lt=2**31, description="For a GAN that samples.")
    class_name: str | None = Field(None, description="For a conditional one.")

    def for_the_model(self) -> set[str]:
        """Returns the names of the options that were given, and that only some models take."""
        return self.model_dump(exclude_defaults=True).keys() - {"overlay", "compact"}
