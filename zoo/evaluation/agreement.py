"""Names a score against a model's labels as what it is: agreement."""

from typing import Any

from zoo.data.writers.base import DESCRIPTION
from zoo.evaluation.protocol import Evaluator, Scores

_METHOD = "agreement with the teacher on model-labelled images, and not with people's labels"


class Agreement:
    """Stands in for an evaluator, and puts "agreement_" before the name of each overall score."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self.main_score = _renamed(evaluator.main_score)
        self.headlines = list(map(_renamed, evaluator.headlines))
        self.directions = {_renamed(key): way for key, way in evaluator.directions.items()}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._evaluator, name)

    def result(self) -> Scores:
        scores = self._evaluator.result().items()
        renamed = {_renamed(k) if isinstance(v, float | None) else k: v for k, v in scores}
        return renamed | {"method": _METHOD}

    def documents(self) -> dict[str, Any]:
        info = {"info": {"description": DESCRIPTION}}
        documents = self._evaluator.documents().items()
        return {name: each | info if isinstance(each, dict) else each for name, each in documents}


def _renamed(key: str) -> str:
    return key if key.endswith(("loss", "threshold")) else f"agreement_{key}"
