"""KID and the Frechet distance between real images and as many generated ones."""

from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo.data import Record, transforms
from zoo.errors import UserError
from zoo.evaluation.metrics.distances import frechet_distance, kernel_distance
from zoo.evaluation.metrics.features import FeatureNetwork
from zoo.evaluation.protocol import Arrays, Evaluator, Scores
from zoo.models import GAN
from zoo.ops.image.resizing import LUMA
from zoo.reporting.drawing.overlays import with_legend

_BATCH_SIZE = 32


class GanEvaluator(Evaluator):
    """Scores a `GAN`. For pairs it adds "l1", the mean error in a range of 0..1.

    Each real image decides the noise of one sample, so the noise is the same at every evaluation
    and on any devices. Both sets are uint8 at the networks' size, and are resized alike.
    """

    main_score = "kid"
    directions = dict.fromkeys(["kid", "frechet_distance", "l1"], "min")
    image_score = "1 - L1"

    def __init__(self, model: GAN, features: FeatureNetwork) -> None:
        self._model, self._network_name = model, features.name
        self._is_paired = model.learns_from == "pairs"
        self.headlines = ("kid", "frechet_distance", *["l1"] * self._is_paired)
        batch = tf.TensorSpec([_BATCH_SIZE, *model.image_shape], tf.uint8)
        self._extract = tf.function(features.__call__, [batch], autograph=False)
        self._of_real: dict[Record, np.ndarray] = {}  # These never change.
        self.reset()

    def measure(self, sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Returns the "generated" and "real" images, and any "source", as uint8 `[H, W, C]`."""
        model = self._model
        fitted = transforms.fit_to(sample, model.image_shape[:2])
        if model.learns_from == "images":
            digest = tf.bitcast(tf.fingerprint(sample["image"][None])[0], tf.int64)
            noise = tf.random.stateless_normal([1, model.noise_size], [digest, 0])
            generated = model.generate(noise, sample["label"][None] if model.class_names else None)
        else:
            generated = model.translate(fitted["source"][None])
        real = fitted["image"]
        if model.image_shape[2] == 1:
            real = tf.tensordot(real, tf.constant(LUMA), 1)[..., None]
        shown = {"source": fitted["source"]} if "source" in fitted else {}
        whole = {
            key: tf.saturate_cast(tf.round(v), tf.uint8)
            for key, v in {**shown, "real": real}.items()
        }
        return whole | {"generated": generated[0]}

    def reset(self) -> None:
        self._waiting: list[tuple[Record, Arrays]] = []
        self._rows: list[dict[str, Any]] = []

    def update(self, record: Record, sample: Arrays, measured: Arrays) -> float | None:
        self._waiting.append((record, measured))
        if len(self._waiting) == _BATCH_SIZE:
            self._flush()
        return 1 - _l1(measured) if self._is_paired else None

    def state(self) -> Any:
        self._flush()
        return self._rows

    def merge(self, state: Any) -> None:
        self._rows += state

    def result(self) -> Scores:
        rows = sorted(self.state(), key=lambda row: row["name"])
        if len(rows) < 2:
            raise UserError(
                "KID needs two or more validation images. Add some, or train without scoring "
                "by --mode=train."
            )
        generated, real = (np.array([row[key] for row in rows]) for key in ("generated", "real"))
        return {
            "kid": kernel_distance(generated, real),
            "frechet_distance": frechet_distance(generated, real),
            **({"l1": float(np.mean([row["l1"] for row in rows]))} if self._is_paired else {}),
            "method": f"features of {self._network_name}; {len(real)} real and as many generated",
            "per_class": {},
        }

    def draw(self, record: Record, sample: Arrays, measured: Arrays) -> Image.Image:
        shown = [key for key in ("source", "generated", "real") if key in measured]
        return with_legend({key: measured[key] for key in shown}, [], [])

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        new = [
            (record, images["real"]) for record, images in waiting if record not in self._of_real
        ]
        self._of_real |= zip((r for r, _ in new), self._features([x for _, x in new]), strict=True)
        of_generated = self._features([images["generated"] for _, images in waiting])
        for (record, images), features in zip(waiting, of_generated, strict=True):
            sides = {"generated": features.tolist(), "real": self._of_real[record].tolist()}
            self._rows.append({"name": record.name, "l1": _l1(images), **sides})

    def _features(self, images: list[np.ndarray]) -> list[np.ndarray]:
        if not images:
            return []
        padded = np.stack(images + images[:1] * (_BATCH_SIZE - len(images)))
        return list(self._extract(padded).numpy()[: len(images)])


def _l1(measured: Arrays) -> float:
    return float(np.abs(measured["generated"].astype(float) - measured["real"]).mean() / 255)
