"""Panoptic segmentation."""

import functools
import itertools
import logging
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from zoo import evaluation, models, serving
from zoo.config import InferenceConfig, PanopticConfig, RecipeConfig
from zoo.config.tasks.panoptic import PanopticInferenceConfig
from zoo.data import Dataset
from zoo.data.sources.panoptic import SOURCE
from zoo.data.writers.base import Categories
from zoo.data.writers.coco import CocoPanopticWriter
from zoo.data.writers.formats import MakeWriter, writer_of
from zoo.errors import UserError
from zoo.models.panoptic.base import PanopticSegmenter, PanopticTaskModel
from zoo.reporting.drawing.samples import Sample, with_room_for_labels
from zoo.reporting.drawing.segments import overlay_segments
from zoo.tasks.task import Task, register, warn_of_unused

_log = logging.getLogger(__name__)


@register
class Panoptic(Task[PanopticInferenceConfig, PanopticTaskModel]):
    config: ClassVar[type[RecipeConfig]] = PanopticConfig
    inference_config: ClassVar[type[InferenceConfig]] = PanopticInferenceConfig
    model: ClassVar[type] = PanopticSegmenter
    source = SOURCE
    unit = "pixels"
    script = "zoo_recipes.panoptic_coco"

    def open_dataset(self, config: PanopticInferenceConfig, **options: Any) -> Dataset:
        dataset = super().open_dataset(config, **options)
        self._warn_of_depth(config, dataset, self.data_needs(config, options.get("model"))["depth"])
        return dataset

    def data_needs(
        self, config: PanopticInferenceConfig, model: PanopticTaskModel | None
    ) -> dict[str, Any]:
        if isinstance(config, RecipeConfig):
            return {"depth": bool(config.model.kwargs.get("max_depth"))}
        return {"depth": bool(model is not None and model.max_depth)}

    def settings_of(self, model_config: Mapping[str, Any]) -> dict[str, Any]:
        grouping = model_config.get("grouping")
        own = {"grouping": grouping.get_config()} if grouping else {}
        return super().settings_of({**model_config, "inference": own})

    def configure(self, model: PanopticTaskModel, config: PanopticInferenceConfig) -> None:
        given = config.inference.model_dump(exclude_defaults=True)
        own = model.grouping_settings or given
        unused = {f"inference.{key}": each for key, each in given.items() if key not in own}
        warn_of_unused(unused, f"{type(model).__name__} makes its segments in another way.")

    def prepare_scoring(self, model: PanopticTaskModel, dataset: Dataset) -> None:
        super().prepare_scoring(model, dataset)
        ours = list(model.things), model.ignore_label
        theirs = list(dataset.things or ()), dataset.ignore_label
        if dataset.things is not None and ours != theirs:
            raise UserError(
                f"The model's things and ignored label are {ours}, and the data's are {theirs}. "
                "Check data.things and data.ignore_label."
            )

    def evaluator(
        self, config: PanopticInferenceConfig, model: PanopticTaskModel
    ) -> evaluation.Evaluator:
        return evaluation.PanopticEvaluator(model, grouping(config))

    def predictor(
        self, config: PanopticInferenceConfig, model: PanopticTaskModel
    ) -> serving.Predictor:
        return serving.PanopticPredictor(model, grouping(config), config.data.divisor)

    def label_writer(self, model: PanopticTaskModel, format: str) -> MakeWriter:
        categories = Categories.of(model, model.things, has_background=0 not in model.things)
        if format == "coco":
            return lambda root: CocoPanopticWriter(root, categories, model.ignore_label)
        return functools.partial(writer_of(format), categories=categories)

    def draw_sample(self, sample: Sample, dataset: Dataset) -> list[np.ndarray]:
        image, labels, instances = with_room_for_labels(sample, "mask", "instances")
        names, things, void = dataset.class_names, dataset.things or (), dataset.ignore_label
        return [image, overlay_segments(image, labels, instances, names, things, void)]

    def check_samples(
        self, samples: Iterator[Sample], model: PanopticTaskModel, count: int
    ) -> tuple[dict[str, Any], list[str]]:
        """Warns if a model with a limit on its segments has reached it."""
        if model.max_segments is None:
            return {}, []
        full = sum(
            bool(each["segment_classes"][-1] >= 0) for each in itertools.islice(samples, count)
        )
        message = (
            f"{full} of {count} samples fill all {model.max_segments} queries, so that further "
            "instances are neither learnt nor found. Raise model.kwargs.queries."
        )
        return {}, [message] if full else []

    def _warn_of_depth(
        self, config: PanopticInferenceConfig, dataset: Dataset, has_head: bool
    ) -> None:
        data = config.data
        warn_of_unused({"data.vpq_windows": data.vpq_windows}, "Only the video recipe scores VPQ.")
        warn_of_unused(
            {
                "data.max_depth": data.max_depth,
                "data.depth_scale": None if has_head else data.depth_scale,
            },
            "In this recipe, --set model.kwargs.max_depth=88 adds a depth head for 88 metres.",
        )
        if has_head and dataset.max_depth is None:
            _log.warning(
                "The data has no depth, so the depth head does not learn and its outputs mean "
                "nothing. Leave max_depth out of the model's kwargs."
            )


def grouping(config: PanopticInferenceConfig) -> models.Grouping:
    """Converts the `inference` settings for `segment` and `track`."""
    return models.Grouping(**dict(config.inference))
