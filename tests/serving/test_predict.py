import numpy as np
import pytest
from PIL import Image

from tests.support.runs import Sprout, Stump
from tests.support.tensors import liven
from zoo import models, serving
from zoo.errors import UserError


@pytest.fixture
def predictor():
    return serving.SegmentationPredictor(liven(Sprout(3, Stump(), image_size=32)))


def save_photo(path, size=(30, 20)):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    Image.fromarray(image).save(path, "PNG")
    return image


def test_a_large_image_gets_a_palette_png_of_its_size(predictor, tmp_path):
    image = save_photo(tmp_path / "é [1].v2.JPG", (3001, 1999))
    serving.predict_files(predictor, tmp_path / "é [1].v2.JPG", tmp_path / "out")
    with Image.open(tmp_path / "out" / "é [1].v2.png") as labels:
        assert labels.mode == "P"
        np.testing.assert_array_equal(labels, predictor.model.segment(image[None])["labels"][0])


def test_no_answer_is_lost_to_a_bad_file_or_a_shared_name(predictor, tmp_path):
    for name in "a.jpg", "a.png", "deep/a.jpg", "z.jpg":
        save_photo(tmp_path / name)
    (tmp_path / "broken.jpg").write_text("no")
    for _ in range(2):  # The second time, the first's output lies inside the input.
        with pytest.raises(UserError, match=r"Predicted 4 of 5 .*\n.*broken.jpg"):
            serving.predict_files(predictor, tmp_path, tmp_path / "out")
    written = {
        path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.png")
    }
    assert written == {"a.jpg.png", "a.png.png", "deep/a.png", "z.png"}


def test_the_users_files_are_never_replaced(predictor, tmp_path):
    save_photo(tmp_path / "a.png")
    with pytest.raises(UserError, match="could overwrite"):
        serving.predict_files(predictor, tmp_path / "a.png", tmp_path)
    save_photo(tmp_path / "masks" / "a.png")
    with pytest.raises(UserError, match="is not a prediction"):
        serving.predict_files(predictor, tmp_path / "a.png", tmp_path / "masks")
    with pytest.raises(UserError, match="something other than an export"):
        serving.export_model(predictor, tmp_path)


def test_ctrl_c_during_the_summary_still_writes_it(tmp_path):
    class Interrupted(serving.ClassificationPredictor):
        stops = 1

        def finish(self, output_dir):
            super().finish(output_dir)
            if self.stops:
                self.stops -= 1
                raise KeyboardInterrupt

    predictor = Interrupted(models.Classifier(2, Stump(), image_size=32))
    save_photo(tmp_path / "in" / "a.png")
    with pytest.raises(KeyboardInterrupt):
        serving.predict_files(predictor, tmp_path / "in", tmp_path / "out")
    _, row = (tmp_path / "out" / "predictions.csv").read_text().splitlines()
    assert row.startswith('"a.png"')


def test_labels_under_the_name_of_our_summary_are_kept(tmp_path):
    model = models.RetinaNet(2, models.ResNetMini(), filters=8, depth=1, image_size=32)
    predictor, labels = serving.DetectionPredictor(model), tmp_path / "out" / "detections.json"
    save_photo(tmp_path / "in" / "deep" / "a.png")
    for _ in range(2):  # Our own is replaced.
        serving.predict_files(predictor, tmp_path / "in", labels.parent)
    (labels.parent / "deep" / "a_overlay.jpg").unlink()
    labels.write_text("mine")
    with pytest.raises(UserError, match=r"detections.json exists, and is not a prediction"):
        serving.predict_files(predictor, tmp_path / "in", labels.parent)
    assert labels.read_text() == "mine"
