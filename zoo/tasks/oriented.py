"""Oriented boxes."""

from zoo import models
from zoo.config import OrientedConfig
from zoo.config.tasks.oriented import OrientedInferenceConfig
from zoo.data.sources.oriented import SOURCE
from zoo.data.writers.oriented import WRITERS
from zoo.evaluation.evaluators.oriented import OrientedEvaluator
from zoo.reporting.drawing.oriented import draw_oriented_boxes
from zoo.serving.predictors.oriented import OrientedPredictor
from zoo.tasks.objects import ObjectTask
from zoo.tasks.task import register


@register
class Oriented(ObjectTask[OrientedInferenceConfig]):
    config = OrientedConfig
    inference_config = OrientedInferenceConfig
    model = models.OrientedDetector
    source = SOURCE
    script = "zoo_recipes.oriented_dota"
    evaluator_class = OrientedEvaluator
    predictor_class = OrientedPredictor
    writers = WRITERS
    draw_shapes = staticmethod(draw_oriented_boxes)
