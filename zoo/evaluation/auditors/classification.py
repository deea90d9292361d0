"""Finds images whose class is likely to be wrong."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from zoo.data import Record
from zoo.errors import first_few
from zoo.evaluation.auditors.base import Auditor, Prediction, Suspicion
from zoo.evaluation.protocol import Arrays
from zoo.reporting.drawing.labels import draw_list
from zoo.reporting.drawing.resizing import fitted

_SIDE = 448


class ClassificationAuditor(Auditor):
    """Ranks by how far another class outweighs the label (Northcutt et al., 2021)."""

    def suspicions(
        self, records: Sequence[Record], predictions: Sequence[Prediction]
    ) -> list[list[Suspicion]]:
        judge = self._of_several if self.dataset.multi_label else self._of_one
        pairs = zip(records, predictions, strict=True)
        return [judge(record.image_labels, read()["probabilities"]) for record, read in pairs]

    def draw(
        self, record: Record, prediction: Arrays, suspicions: Sequence[Suspicion]
    ) -> Image.Image:
        probabilities, pixels = prediction["probabilities"], fitted(record.read_image(), _SIDE)
        likeliest = np.argsort(-probabilities)[: max(len(record.image_labels), 2)]
        labelled = first_few(self.names[label] for label in record.image_labels) or "none"
        predicted = ", ".join(f"{self.names[n]} {probabilities[n]:.0%}" for n in likeliest)
        draw_list(pixels, [f"label: {labelled}", f"model: {predicted}"])
        return Image.fromarray(pixels)

    def _of_one(self, labels: Sequence[int], probabilities: np.ndarray) -> list[Suspicion]:
        (label,) = labels
        rival = int(np.where(np.arange(len(probabilities)) == label, -1, probabilities).argmax())
        own, other = (f"{self.names[n]} ({probabilities[n]:.0%})" for n in (label, rival))
        score = (1 + probabilities[rival] - probabilities[label]) / 2
        reason = f"Wrong class? It is labelled {own}, and looks like {other}."
        if score <= 0.5:
            reason = f"The model agrees that it is {own}. Its next guess is {other}."
        return [Suspicion(float(score), reason)]

    def _of_several(self, labels: Sequence[int], probabilities: np.ndarray) -> list[Suspicion]:
        is_labelled = np.isin(np.arange(len(probabilities)), labels)
        scores, suspicions = np.abs(is_labelled - probabilities), []
        for label in np.argsort(-scores)[:3]:
            kind = "Wrong class? It is" if is_labelled[label] else "Missing class? It is not"
            belief = f"the model gives that {probabilities[label]:.0%}"
            reason = f"{kind} labelled {self.names[label]}, and {belief}."
            suspicions.append(Suspicion(float(scores[label]), reason))
        return suspicions
