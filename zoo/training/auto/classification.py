"""For classification, `auto` trains a linear head on a frozen DINOv2."""

from zoo.config import ClassificationConfig
from zoo.training.auto.choice import FINETUNE, Choice, Problem, choose
from zoo.training.auto.queries import LARGER_DINOV2
from zoo.training.auto.schedule import schedule


@choose.register
def _for_classification(config: ClassificationConfig, problem: Problem) -> Choice:
    if problem.has_own_start or "model.name" in problem.given:
        return FINETUNE
    steps, why = schedule(problem, batch_size=32, min_steps=300, passes=10)
    if problem.accelerated:
        reason = "It trains a linear head on a frozen DINOv2-base, since there is an accelerator."
        return Choice("few_labels", steps | LARGER_DINOV2, [reason, *why])
    reason = "It trains a linear head on a frozen DINOv2-small, which learns the most on a CPU."
    return Choice("few_labels", steps, [reason, *why])
