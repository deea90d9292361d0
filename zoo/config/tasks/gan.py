"""The config of the GAN recipe."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from zoo.config.sections.data import GanData
from zoo.config.sections.model import ModelConfig
from zoo.config.sections.runtime import EvaluationConfig
from zoo.config.sections.training import OptimizerConfig, ScheduleConfig
from zoo.config.sections.types import Count, Name, NameOrFile, PositiveCount, Section, Side
from zoo.config.tasks.base import InferenceConfig, RecipeConfig
from zoo.config.validation import validate
from zoo.errors import UserError

# What still holds when the discriminator has another kind of optimizer or schedule.
_OF_ANY_KIND = ("learning_rate", "weight_decay", "accumulation_steps", "warmup_steps")


class NetworkConfig(Section):
    name: Name | None = None
    kwargs: dict[str, Any] = {}

    @model_validator(mode="after")
    def _leaves_the_data_to_its_section(self) -> Self:
        for key in self.kwargs.keys() & {"image_shape", "num_classes"}:
            raise ValueError(f"{key} comes from the data settings; leave it out")
        return self


class GanModel(ModelConfig):
    generator: NetworkConfig = NetworkConfig()
    discriminator: NetworkConfig = NetworkConfig()


class GanLoss(Section):
    adversarial: Name | None = None
    weights: dict[str, NonNegativeFloat] = {}
    discriminator_steps: PositiveCount | None = None


class GanAugment(Section):
    zoom: Annotated[float, Field(ge=1)] = 1.0
    flip: bool = False
    vertical_flip: bool = False
    discriminator: Literal["diffaugment", "adaptive"] | None = None


class GanEvaluation(EvaluationConfig):
    max_images: Annotated[PositiveCount, Field(ge=2)] | None = 1000
    features: NameOrFile = "ResNet18"
    feature_size: Side = 128


class GanPrediction(Section):
    count: PositiveCount = 64
    seed: Count = 0
    classes: list[Name] = []
    reverse: bool = False

    def require_fit(self, *, samples: bool) -> None:
        """Refuses what is set for the other kind of model."""
        for key in self.model_dump(exclude_defaults=True):
            if (key == "reverse") == samples:
                kind = "translate" if samples else "sample"
                raise UserError(f"prediction.{key} is for models that {kind}. Leave it out.")


class DiscriminatorConfig(Section):
    """Where its optimizer and schedule differ from the generator's."""

    optimizer: dict[str, Any] = {}
    schedule: dict[str, Any] = {}


class _Pair(Section):
    optimizer: OptimizerConfig
    schedule: ScheduleConfig


class _Optimization(Section):
    """So that messages name the settings in full."""

    discriminator: _Pair


class GanInferenceConfig(InferenceConfig):
    predicts_from_input: ClassVar[bool] = False

    data: GanData = GanData()
    evaluation: GanEvaluation = GanEvaluation()
    prediction: GanPrediction = GanPrediction()


class GanConfig(GanInferenceConfig, RecipeConfig):
    """Generative adversarial networks."""

    recipe: ClassVar[str] = "gan"

    model: GanModel
    augment: GanAugment = GanAugment()
    loss: GanLoss = GanLoss()
    discriminator: DiscriminatorConfig = DiscriminatorConfig()

    @model_validator(mode="after")
    def _both_optimizers_are_valid(self) -> Self:
        own = self.for_discriminator().optimizer
        for key in "ema", "weight_decay", "backbone_rate_scale", "rate_scales":
            if key in self.discriminator.optimizer:
                raise ValueError(f"discriminator.optimizer cannot set {key}")
        if own.weight_decay and own.name.lower() != self.optimizer.name.lower():
            raise ValueError("with two kinds of optimizer, optimizer.weight_decay must be 0")
        return self

    def for_discriminator(self, steps: int = 1) -> Self:
        """Returns a copy with the discriminator's optimizer, for `steps` updates in each step."""
        merged = {}
        for section in "optimizer", "schedule":
            shared, own = dict(getattr(self, section)), getattr(self.discriminator, section)
            if str(own.get("name", shared["name"])).lower() != shared["name"].lower():
                shared = {key: value for key, value in shared.items() if key in _OF_ANY_KIND}
            merged[section] = shared | own
            if isinstance(own.get("kwargs"), dict):
                merged[section]["kwargs"] = shared.get("kwargs", {}) | own["kwargs"]
        pair = validate(_Optimization, {"discriminator": merged}).discriminator
        in_updates = {
            "warmup_steps": steps * pair.schedule.warmup_steps,
            "boundaries": [steps * each for each in pair.schedule.boundaries],
        }
        optimizer = pair.optimizer.model_copy(update={"ema": None})
        schedule = pair.schedule.model_copy(update=in_updates)
        return self.model_copy(update={"optimizer": optimizer, "schedule": schedule})
