"""Scores and times a teacher beside its student, for `teacher.json` and the report."""

import functools
import logging
from typing import Any

from zoo.config import RecipeConfig
from zoo.data import Dataset, memo
from zoo.evaluation import Scorer
from zoo.hub.catalogue import PRETRAINED
from zoo.labelling.teacher import Teacher
from zoo.runs.commands.benchmark import median_milliseconds
from zoo.runs.source import load_model
from zoo.serving import Predictor
from zoo.serving.results.base import Input

_log = logging.getLogger(__name__)


class Comparison:
    """Scores the teacher at once, on the student's validation images, which have that hash."""

    def __init__(
        self, teacher: Teacher, config: RecipeConfig, dataset: Dataset, fingerprint: str | None
    ) -> None:
        self._teacher, self._config, self._dataset = teacher, config, dataset
        self._records = dataset.val[: config.evaluation.max_images]
        self._scores: dict[str, float] = {}
        self._seen = 0
        if self._records and not dataset.is_model_labelled:
            key = "teacher", teacher.source.fingerprint, teacher.labels, fingerprint
            self._scores = memo.cached_json((key, len(self._records)), self._score)
            seen = teacher.source.has_trained_on(self._records)
            self._seen = 0 if seen is None else int(seen.sum())
        if self._seen:
            _log.warning(
                "The teacher was trained on %d of the %d validation images, so its scores and the "
                "student's will be too high. Train it without them, as --teacher=auto does.",
                *(self._seen, len(self._records)),
            )

    def with_student(self, score_name: str | None, scores: dict[str, Any]) -> dict[str, Any]:
        """Times both models in turns on one image, and logs and returns the comparison.

        Args:
            scores: Those of the run's best model. Empty if it has not been scored.
        """
        source, config = self._teacher.source, self._config.model_copy(update={"checkpoint": None})
        student = load_model(source.task, config)
        predictors = {
            "teacher": source.task.predictor(source.config, source.model),
            "student": source.task.predictor(config, student),
        }
        image = self._dataset.train[0].read_image()
        runs = [functools.partial(_predict, each, Input(image)) for each in predictors.values()]
        for run in runs:
            run()  # The first call traces.
        names = self._teacher.name, config.model.name
        columns = predictors, names, (self._scores, scores), median_milliseconds(runs)
        rows = {
            role: {
                "name": name,
                "score": own.get(str(score_name)),
                "milliseconds": round(milliseconds, 1),
                "parameters": predictors[role].model.count_params(),
            }
            for role, name, own, milliseconds in zip(*columns, strict=True)
        }
        for role, row in rows.items():
            score = "" if row["score"] is None else f"{score_name} {row['score']:.3f}, "
            size = f"{row['milliseconds']:.0f} ms an image, {row['parameters']:,} parameters"
            _log.info("%s (%s): %s%s", role.capitalize(), row["name"], score, size)
        return rows | {
            "training_images": self._teacher.images,
            "score_name": score_name,
            "input_size": list(image.shape[:2]),
            "fingerprint": scores.get("provenance", {}).get("fingerprint"),
            "validation_images_seen": self._seen,
        }

    def _score(self) -> dict[str, float]:
        source, dataset = self._teacher.source, self._dataset
        published = PRETRAINED.get(str(source.config.checkpoint))
        settings = dict(published.scoring if published else {})
        if hasattr(source.config.data, "ignore_label"):
            settings["data.ignore_label"] = dataset.ignore_label
        model: Any = source.task.relabel(source.model, dataset, self._teacher.labels)
        if not source.task.data_needs(self._config, None).get("instance_masks"):
            model.predicts_instance_masks = False  # The labels may have none to score them on.
        source.task.prepare_scoring(model, dataset)
        evaluator = source.task.evaluator(source.config.with_settings(settings), model)
        scores = Scorer(evaluator, self._records)()
        return {name: score for name, score in scores.items() if isinstance(score, float)}


def _predict(predictor: Predictor, image: Input) -> None:
    list(predictor.predict_stream([image]))
