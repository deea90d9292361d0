"""For semantic segmentation, `auto` trains EoMT in the last blocks of DINOv2."""

from zoo.config import SegmentationConfig
from zoo.training.auto.choice import FINETUNE, Choice, Problem, choose
from zoo.training.auto.queries import has_queries, query_model


@choose.register
def _for_segmentation(config: SegmentationConfig, problem: Problem) -> Choice:
    model = problem.given.get("model.name", "EoMT")
    if problem.has_own_start or not has_queries(problem, model):
        return FINETUNE
    return query_model(problem, model)
