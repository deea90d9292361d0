"""The settings that all tasks share.

An `InferenceConfig` holds what predicting, scoring and exporting read. A `RecipeConfig` adds the
sections of training, and is what a run stores.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PrivateAttr,
    field_validator,
    model_validator,
)

from zoo.config.dotted import Settings, flatten, nest
from zoo.config.flags import Arguments
from zoo.config.sections.data import DataConfig
from zoo.config.sections.model import BackboneModelConfig, Imports, InitialConfig, ModelConfig
from zoo.config.sections.runtime import (
    BenchmarkConfig,
    DevicesConfig,
    EvaluationConfig,
    ExportConfig,
    LoggingConfig,
)
from zoo.config.sections.teacher import AUTO, TeacherConfig
from zoo.config.sections.training import (
    CacheConfig,
    CheckpointsConfig,
    ImageAugment,
    OptimizerConfig,
    OutputConfig,
    ScheduleConfig,
    TrainConfig,
)
from zoo.config.sections.types import (
    AbsolutePath,
    Count,
    LabelFormat,
    PathOrStream,
    PositiveFraction,
    Section,
)
from zoo.config.streams import Stream
from zoo.errors import UserError
from zoo.hub.catalogue import PRETRAINED

Mode = Literal[
    "train_and_eval",
    "train",
    "eval",
    "continuous_eval",
    "predict",
    "export",
    "benchmark",
    "check_data",
]
PRECISIONS = {
    "saved_model": ("float32",),
    "onnx": ("float32", "int8"),
    "litert": ("float32", "float16", "int8"),
}
"""Those of each export format."""
BEST_F1 = "best_f1"
Threshold = float | str | None
"""A score, or `BEST_F1`. With None, a model applies the thresholds that are stored in it."""
PREDICTION_SETTINGS = ("data.bands", "data.value_range", "data.tile_", "prediction.")
"""The beginnings of the settings that a model's file holds, besides its constructor's."""
_PER_COMMAND = {
    *("mode", "checkpoint", "input", "output_dir", "export_format"),
    *("threshold", "label_format"),
}


def _threshold(value: Any) -> Threshold:
    with contextlib.suppress(TypeError, ValueError):
        if value in (None, BEST_F1):
            return value
        if 0 <= float(value) <= 1 and not isinstance(value, bool):
            return float(value)
    raise ValueError(f"expected a score from 0 to 1, or {BEST_F1}")


def checked_threshold(value: object) -> Threshold:
    """Validates a threshold that is given outside a config."""
    try:
        return _threshold(value)
    except ValueError as error:
        raise UserError(f"threshold cannot be {value!r}: {error}.") from None


@dataclasses.dataclass(frozen=True)
class AutoRequest:
    """The presets that `--config=auto` chooses from, and the user's arguments, which win."""

    presets: Mapping[str, Path]
    arguments: Arguments

    @property
    def name(self) -> str:
        """The value of `--config`: "auto", or a real-time preset."""
        return str(self.arguments.config)


class InferenceConfig(Section):
    """The settings of a command on a trained model. A file or a pretrained model has no others."""

    predicts_from_input: ClassVar[bool] = True
    """Whether `--mode=predict` always needs `--input`."""
    threshold_setting: ClassVar[str | None] = None
    """The dotted setting that acts as `--threshold` when a command names it."""

    mode: Mode = "train_and_eval"
    checkpoint: str | None = None
    input: PathOrStream | None = None
    output_dir: AbsolutePath | None = None
    export_format: Literal["saved_model", "onnx", "litert"] = "saved_model"
    threshold: Annotated[Threshold, BeforeValidator(_threshold)] = None
    label_format: LabelFormat | None = None

    model: Imports = Imports()
    data: DataConfig = DataConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    export: ExportConfig = ExportConfig()
    benchmark: BenchmarkConfig = BenchmarkConfig()
    devices: DevicesConfig = DevicesConfig()
    logging: LoggingConfig = LoggingConfig()

    @property
    def run_dir(self) -> Path | None:
        """The folder of the model's run, if it has one."""
        return None

    @property
    def unlabelled(self) -> list[Path]:
        """The folders and videos that a teacher labels for the model's run."""
        return []

    @model_validator(mode="after")
    def _fits_the_export_format(self) -> Self:
        precisions = PRECISIONS[self.export_format]
        if self.mode == "export" and self.export.precision not in precisions:
            formats = [name for name, known in PRECISIONS.items() if self.export.precision in known]
            raise ValueError(
                f"export.precision={self.export.precision} is for "
                f"--export_format={' or '.join(formats)}"
            )
        return self

    @model_validator(mode="after")
    def _predicts_a_stream(self) -> Self:
        if isinstance(self.input, Stream) and self.mode in ("export", "benchmark"):
            raise ValueError("Only predict reads a camera or a stream. Give --input a folder")
        return self

    def stored(self) -> dict[str, Any]:
        """Returns the settings as plain data, without those that belong to one command."""
        return self.model_dump(mode="json", exclude=_PER_COMMAND)

    def with_settings(self, settings: Settings) -> Self:
        """Returns a copy with other values for settings of the form "section.key", unchecked."""
        sections = {
            name: getattr(self, name).model_copy(update=values)
            for name, values in nest(settings).items()
        }
        return self.model_copy(update=sections)

    def prediction_settings(self) -> Settings:
        """Returns those of the `PREDICTION_SETTINGS` that differ from their defaults."""
        changed = flatten(self.model_dump(mode="json", exclude_defaults=True))
        return {key: each for key, each in changed.items() if key.startswith(PREDICTION_SETTINGS)}


class RecipeConfig(InferenceConfig):
    """The settings that every recipe has."""

    recipe: ClassVar[str]
    own_models: ClassVar[Mapping[str, str]] = {}
    """Maps the name of a network that several recipes have to that of this recipe's class."""

    model: ModelConfig
    seed: Annotated[Count, Field(lt=2**32)] = 0
    initial: InitialConfig = InitialConfig()
    train: TrainConfig = TrainConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    checkpoints: CheckpointsConfig = CheckpointsConfig()
    output: OutputConfig

    _auto: AutoRequest | None = PrivateAttr(None)
    _anew: Callable[[], Self] | None = PrivateAttr(None)
    _has_default_model: bool = PrivateAttr(False)
    _named: frozenset[str] | None = PrivateAttr(None)
    _trusts_code: bool = PrivateAttr(False)

    @property
    def run_dir(self) -> Path:
        return self.output.model_dir

    @property
    def auto(self) -> AutoRequest | None:
        """What `--config=auto` has yet to choose from. It is None once the choice is made."""
        return self._auto

    def awaiting_auto(self, request: AutoRequest) -> Self:
        """Sets `auto`, and returns this config."""
        self._auto = request
        return self

    @property
    def named_beside_minutes(self) -> frozenset[str] | None:
        """The dotted settings that `--minutes` must leave alone. None if it need not choose."""
        return self._named if self.train.minutes else None

    def awaiting_minutes(self, named: Iterable[str]) -> Self:
        """Sets `named_beside_minutes`, and returns this config."""
        self._named = frozenset(named)
        if self._named >= {"train.epochs", "train.steps_per_epoch"}:
            raise UserError("--minutes chooses the steps. Leave out --epochs or --steps_per_epoch.")
        return self

    @property
    def has_default_model(self) -> bool:
        """Whether the data is checked for a model that the user has not named in any way."""
        return self._has_default_model

    def with_default_model(self) -> Self:
        """Sets `has_default_model`, and returns this config."""
        self._has_default_model = True
        return self

    @property
    def trusts_code(self) -> bool:
        """Whether the command has `--trust_code`, which holds for a teacher's run too."""
        return self._trusts_code

    def trusting(self, trust_code: bool) -> Self:
        """Sets `trusts_code`, and returns this config."""
        self._trusts_code = trust_code
        return self

    def anew(self) -> Self:
        """Returns the config for a new run of the same command, in which `auto` chooses again."""
        return self._anew() if self._anew else self

    def resuming_auto(self, anew: Callable[[], Self]) -> Self:
        """Sets the function behind `anew`, and returns this config."""
        self._anew = anew
        return self

    @classmethod
    def model_class_name(cls, name: str) -> str:
        """Returns the registered class that `--model_name` stands for in this recipe."""
        return cls.own_models.get(name, name)

    @field_validator("model")
    @classmethod
    def _names_its_class(cls, model: ModelConfig) -> ModelConfig:
        return model.model_copy(update={"name": cls.model_class_name(model.name)})

    @model_validator(mode="after")
    def _fits_the_checkpoint(self) -> Self:
        if (name := self.initial.pretrained) is None:
            return self
        backbone = PRETRAINED[name].backbone
        if backbone is None or not isinstance(self.model, BackboneModelConfig):
            raise ValueError(f"This recipe cannot start from {name}. Leave --pretrained out")
        if (self.model.backbone, self.model.backbone_weights) != (backbone, name):
            raise ValueError(
                f"--pretrained={name} goes with --backbone={backbone} --backbone_weights={name}"
            )
        return self

    @model_validator(mode="after")
    def _can_train(self) -> Self:
        if not (self.data.has_source or self.unlabelled):
            raise ValueError("Give exactly one of --data_dir and --dataset")
        if self.mode == "train" and self.train.early_stopping_patience:
            raise ValueError("early stopping needs scores, so use --mode=train_and_eval")
        return self


class BackboneRecipeConfig(RecipeConfig):
    """The settings of the recipes whose models are heads on a backbone."""

    model: BackboneModelConfig
    augment: ImageAugment = ImageAugment()
    cache: CacheConfig = CacheConfig()


class StudentConfig(BackboneRecipeConfig):
    """The settings of the recipes whose models can learn from a teacher."""

    teacher: TeacherConfig = TeacherConfig()

    @property
    def unlabelled(self) -> list[Path]:
        return self.teacher.unlabelled

    @model_validator(mode="after")
    def _has_labels_for_a_teacher(self) -> Self:
        if self.teacher.model == AUTO and not self.data.has_source:
            raise ValueError(
                "--teacher=auto learns from your labels, so it needs --data_dir. Without labels, "
                "name a pretrained teacher. `zoo models` lists them"
            )
        of_labels = {"train_split", "val_split", "extra_train", "exclude_val"}
        given = self.data.model_dump(include=of_labels, exclude_defaults=True)
        if given and not self.data.has_source:
            raise ValueError(f"data.{min(given)} needs --data_dir")
        return self


class PixelLoss(Section):
    class_weights: Literal["balanced"] | list[NonNegativeFloat] | None = None
    hard_fraction: PositiveFraction = 1.0
