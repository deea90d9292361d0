"""Names a score against a model's labels as what it is: agreement."""

from typing import Any

from zoo.evaluation.protocol import Evaluator, Scores

_METHOD = "agreement with the teacher on model-labelled images, and not with people's labels"


class Agreement:
    """Stands in for an evaluator, and puts "agreement_" before the names of its main scores."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._names = {key: f"agreement_{key}" for key in evaluator.headlines if key != "loss"}
        self.main_score = self._names[evaluator.main_score]
        self.headlines = [self._names.get(key, key) for key in evaluator.headlines]
        self.directions = self._renamed(dict(evaluator.directions))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._evaluator, name)

    def result(self) -> Scores:
        return self._renamed(self._evaluator.result()) | {"method": _METHOD}

    def _renamed(self, by_score: dict[str, Any]) -> dict[str, Any]:
        return {self._names.get(key, key): each for key, each in by_score.items()}
