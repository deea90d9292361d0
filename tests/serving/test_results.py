"""What `predict` takes and returns in Python, and the thresholds that it applies."""

import itertools
import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import zoo
from tests.support import painted
from tests.support.commands import zoo_command
from tests.support.runs import Sprout, Stump
from tests.support.tensors import liven
from zoo import models, serving
from zoo.data import rle
from zoo.errors import UserError
from zoo.serving.results.base import Input


def test_a_result_is_a_dict_with_names_masks_and_pictures(finder, tmp_path):
    Image.fromarray(image := painted.scene()).save(path := tmp_path / "a.png")
    result = finder.predict(path)
    assert isinstance(result, dict) and isinstance(result, zoo.Result)
    assert set(result) == {"boxes", "scores", "classes", "instance_masks"}
    assert result.names == painted.NAMES
    assert (result.masks.dtype, result.masks.shape) == (bool, (3, 96, 160))
    assert np.mean(result.masks != (image.transpose(2, 0, 1) > 0)) < 0.002
    assert "a.png 160x96: 1 red <b>, 1 grün" in repr(result)
    assert result._repr_png_().startswith(b"\x89PNG")
    np.testing.assert_array_equal(Image.open(result.save(tmp_path / "b.png")), result.plot())
    sent = json.loads(json.dumps(result.to_dict()))
    np.testing.assert_array_equal([rle.decode(each) for each in sent["masks"]], result.masks)
    assert pickle.loads(pickle.dumps(result)).names == result.names
    for name, message in ("a.png", "the image itself"), ("a.txt", "End it in"):
        with pytest.raises(UserError, match=message):
            result.save(tmp_path / name)


def test_tensorflow_takes_it_for_a_dict(finder):
    assert tf.nest.map_structure(len, finder.predict(painted.scene()))["boxes"] == 3


def test_a_streams_frames_are_not_kept(finder):
    def camera(buffer):
        for shift in range(3):
            buffer[:] = painted.scene(shift)
            yield buffer

    results = finder.predict(camera(painted.scene()))
    assert [each["boxes"][0, 0] for each in results] == [6, 7, 8]
    with pytest.raises(UserError, match="kept no image"):
        results[0].plot()


def test_nothing_found(finder):
    result = finder.predict(np.zeros((9, 7), np.uint8))
    assert (result.names, result.masks.shape, result.plot().size) == ([], (0, 9, 7), (7, 9))
    assert "nothing found" in repr(result)


def test_thresholds(finder, finder_file):
    image = painted.scene(scores=(0.9, 0.4, 0.2))

    def classes(model, **options):
        return model.predict(image, **options)["classes"].tolist()

    assert classes(finder) == [0, 2]  # Blue has a lower one of its own.
    assert classes(finder, threshold=0.3) == classes(zoo.load(finder_file, threshold=0.3)) == [0, 1]
    assert classes(finder) == [0, 2] and finder.class_thresholds == {"=blue": 0.1}
    strict = zoo.load(finder_file, settings={"inference.score_threshold": 0.7})
    assert (classes(strict), classes(strict, threshold=0.1)) == ([0], [0, 1, 2])
    assert finder.predict(image, threshold=0).above(0.3).names == painted.NAMES[:2]
    for wrong in 50, "high", True:
        with pytest.raises(UserError, match="from 0 to 1"):
            finder.predict(image, threshold=wrong)


def test_an_unknown_keyword_is_named_with_those_that_the_model_takes(finder):
    with pytest.raises(UserError, match=r"does not take conf, iou\. It takes threshold\.$"):
        finder.predict(painted.scene(), conf=0.5, iou=0.7)
    classifier = serving.ClassificationPredictor(models.Classifier(3, Stump(), image_size=32))
    with pytest.raises(UserError, match=r"does not take top_k\. It takes only the images"):
        classifier.with_options(top_k=3)
    sam = serving.PromptPredictor(SimpleNamespace(encode=lambda image: image))
    with pytest.raises(
        UserError, match=r"take box\. It takes boxes, points, point_labels, multimask"
    ):
        sam.with_options(box=[0, 0, 9, 9])


def test_a_detectors_predictions_go_through_predict_batch(finder):
    class Shifting(serving.DetectionPredictor):
        def predict_batch(self, images):
            detections = super().predict_batch(images)
            return detections | {"boxes": detections["boxes"] + 9}

    ((_, shifted),) = Shifting(finder.model).predict_stream([Input(painted.scene())])
    np.testing.assert_array_equal(shifted["boxes"], finder.predict(painted.scene())["boxes"] + 9)


def test_the_command_applies_them_too(finder_file, tmp_path):
    Image.fromarray(painted.scene(scores=(0.9, 0.4, 0.2))).save(path := tmp_path / "a.png")
    flags = "predict", f"--model={finder_file}", f"--input={path}", f"--output_dir={tmp_path}/out"
    (config := tmp_path / "a.yaml").write_text("inference: {score_threshold: 0.3}")
    for more in [], ["--threshold=0.3"], [f"--config={config}"]:
        expected = [3, 7] if more else [3, 90]
        assert f"Threshold: {0.3 if more else 0.5}" in zoo_command(*flags, *more)
        found = json.loads((tmp_path / "out/detections.json").read_text())
        assert [each["category_id"] for each in found] == expected


def test_a_folder_is_predicted_as_it_is_read(finder, tmp_path):
    for shift in 2, 10, 1:
        Image.fromarray(painted.scene(shift)).save(tmp_path / f"frame{shift}.png")
    (tmp_path / "z.jpg").write_text("damaged")
    results = finder.predict(tmp_path)
    assert len(results) == 4 and results[2].source.name == "frame10.png"
    assert [each["boxes"][0, 0] for each in results[:3]] == [7, 8, 16]
    np.testing.assert_array_equal(results[0].image, painted.scene(1))
    assert len(pickle.dumps(results[0])) < painted.scene().nbytes  # It holds no pixels.
    with pytest.raises(UserError, match=r"z\.jpg"):
        list(results)
    for wrong, message in (tmp_path / "no", "does not exist"), ("http://a/b.jpg", "an address"):
        with pytest.raises(UserError, match=message):
            finder.predict(wrong)


@pytest.mark.parametrize("task", ["classification", "segmentation"])
def test_batches_change_no_answer_and_read_no_further_than_they_must(task):
    if task == "segmentation":
        predictor = serving.SegmentationPredictor(liven(Sprout(3, Stump(), image_size=32)))
    else:
        model = liven(models.Classifier(3, Stump(), image_size=32))
        predictor = serving.ClassificationPredictor(model)
    random = np.random.default_rng(0)
    images = [random.integers(0, 256, (side, 40, 3), np.uint8) for side in (30, 30, 30, 50, 30)]
    stream = (Input(each) for each in itertools.cycle(images))
    for image, (_, answer) in zip(images, predictor.predict_stream(stream), strict=False):
        for key, alone in predictor.predict_image(image).items():
            np.testing.assert_allclose(answer[key], alone, atol=1e-5)
        result = predictor.result(Input(image), answer)
        assert result.plot().size == image.shape[1::-1] and result.names[0] in repr(result)
    assert predictor.batch_size_for((30, 40)) > 3
    with pytest.raises(UserError, match="is for detectors"):
        predictor.at_threshold(0.5)


def test_several_labels_take_a_threshold():
    model = liven(models.Classifier(3, Stump(), image_size=32, multi_label=True))
    predictor, given = serving.ClassificationPredictor(model), Input(painted.scene())
    middle = np.median(predictor.predict_image(given.image)["probabilities"])
    for threshold, count in (0, 3), (middle, 1), (1, 0):
        (answered,) = predictor.at_threshold(threshold).predict_stream([given])
        assert len(predictor.result(*answered).names) == count
