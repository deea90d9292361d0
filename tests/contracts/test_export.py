"""An exported model needs TensorFlow alone, and answers as `predict` does."""

import numpy as np
import pytest
from PIL import Image

from tests.contracts import cases
from tests.support import processes
from zoo import serving

SERVE = """
import sys
sys.modules["zoo"] = None  # Importing it is now an error.
import numpy as np, tensorflow as tf

folder = sys.argv[1]
model = tf.saved_model.load(f"{folder}/saved_model")
for name, images in np.load(f"{folder}/images.npz").items():
    answer = model.signatures["serving_default"](images=tf.constant(images))
    np.save(f"{folder}/{name}.npy", answer["labels"])
"""


@pytest.mark.parametrize(
    ("name", "views"), [("DeepLabV3", {}), ("DeepLabV3Plus", {"scales": (1, 1.5), "flip": True})]
)
def test_export_equals_predict(name, views, tmp_path):
    model = cases.TASK_MODELS[name].build()
    model.to_training_scale.image_size = (64, 64)
    random = np.random.default_rng(0)
    batches = {
        f"{height}x{width}": random.integers(0, 256, (2, 3, 3, 3), np.uint8)
        .repeat(height // 3, 1)
        .repeat(width // 3, 2)
        for height, width in [(45, 75), (201, 99)]
    }
    logits = model.head.get_layer("logits")  # Centred, so that more than one class wins.
    logits.bias.assign_sub(np.mean(model.segment(batches["45x75"])["logits"], (0, 1, 2)))
    np.savez(tmp_path / "images.npz", **batches)
    (tmp_path / "in").mkdir()
    for size, images in batches.items():
        Image.fromarray(images[1]).save(tmp_path / "in" / f"{size}.png")

    predictor = serving.SegmentationPredictor(model, **views)
    serving.predict_files(predictor, tmp_path / "in", tmp_path / "out")
    serving.export_saved_model(predictor, tmp_path / "saved_model")
    processes.run("-c", SERVE, tmp_path, cwd=tmp_path)

    for size in batches:
        predicted = np.asarray(Image.open(tmp_path / "out" / f"{size}.png"))
        assert len(np.unique(predicted)) > 1
        # A batch of two may round a near tie the other way.
        assert np.mean(np.load(tmp_path / f"{size}.npy")[1] != predicted) < 1e-3
