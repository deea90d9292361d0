"""An exported model needs TensorFlow alone, and answers as `predict` does."""

import json
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tests.contracts import cases
from tests.support import detectors, gans, panoptic, processes
from tests.support.runs import Sprout, Stump
from tests.support.tensors import liven
from zoo import models, serving
from zoo.data import rle
from zoo.data.readers.panoptic import encodings

RUN_SCRIPTS = """
import json, sys
sys.modules["zoo"] = None  # Importing it is now an error.
for line in sys.stdin:
    script, sys.argv[1:] = json.loads(line)
    exec(script, {})
    print("Script finished", flush=True)
"""


@pytest.fixture(scope="module")
def without_zoo(tmp_path_factory):
    """Runs a script on a folder. The scripts share one process, which imports TensorFlow once."""
    process = processes.start(
        "-c", RUN_SCRIPTS, cwd=tmp_path_factory.mktemp("away"), stdin=subprocess.PIPE
    )

    def run(script, folder):
        print(json.dumps([script, [str(folder)]]), file=process.stdin, flush=True)
        output = ""
        while not output.endswith("Script finished\n"):
            line = process.stdout.readline()
            assert line, output
            output += line

    yield run
    processes.finish(process, expect=None)


SERVE = """
import sys
import numpy as np, tensorflow as tf

folder = sys.argv[1]
model = tf.saved_model.load(f"{folder}/saved_model")
for name, images in np.load(f"{folder}/images.npz").items():
    answer = model.signatures["serving_default"](images=tf.constant(images))
    np.save(f"{folder}/{name}.npy", answer["labels"])
"""
VIEWS = {"scales": (1, 1.5), "flip": True}


@pytest.mark.parametrize(
    ("name", "views"),
    [
        pytest.param("LightSegmenter", {}, marks=pytest.mark.slow),
        ("Sprout", VIEWS),
        pytest.param("DeepLabV3Plus", VIEWS, marks=pytest.mark.slow),
    ],
)
def test_export_equals_predict(name, views, without_zoo, tmp_path):
    model = liven(Sprout(3, Stump())) if name == "Sprout" else cases.TASK_MODELS[name].build()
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
    serving.export_model(predictor, tmp_path / "saved_model")
    without_zoo(SERVE, tmp_path)

    for size in batches:
        predicted = np.asarray(Image.open(tmp_path / "out" / f"{size}.png"))
        assert len(np.unique(predicted)) > 1
        # A batch of two may round a near tie the other way.
        assert np.mean(np.load(tmp_path / f"{size}.npy")[1] != predicted) < 1e-3


SERVE_DETECTOR = """
import sys
import numpy as np, tensorflow as tf

folder = sys.argv[1]
inputs = tf.io.read_file(f"{folder}/inputs")
model = tf.saved_model.load(f"{folder}/saved_model")
serve = model.signatures["serving_default"]
answer = serve(inputs=tf.io.parse_tensor(inputs, serve.inputs[0].dtype))
np.savez(f"{folder}/answer.npz", **answer)
"""
DETECTOR_INPUTS = {
    "RetinaNet": ("image_tensor", None),
    "FasterRCNN": ("image_bytes", None),
    "MaskRCNN": ("tf_example", 2),
    "CascadeRCNN": ("image_tensor", 2),
}


def serve_detector(name, without_zoo, root):
    """Writes `predict`'s files for two images, and the exported model's answer."""
    input_type, batch_size = DETECTOR_INPUTS[name]
    (folder := root / "in").mkdir()
    sizes = [(150, 90), (150, 90) if input_type == "image_tensor" else (40, 75)]
    for file, size in zip(["0.jpg", "1.png"], sizes, strict=True):
        image = detectors.images_with_objects([3], size, seed=int(file[0]))["image"][0]
        Image.fromarray(image.astype(np.uint8)).save(folder / file)
    paths = sorted(folder.iterdir())
    inputs = [path.read_bytes() for path in paths]
    if input_type == "image_tensor":
        inputs = np.stack([Image.open(path) for path in paths])
    elif input_type == "tf_example":
        features = [{"image/encoded": {"bytes_list": {"value": [each]}}} for each in inputs]
        inputs = [tf.train.Example(features={"feature": f}).SerializeToString() for f in features]
    (root / "inputs").write_bytes(tf.io.serialize_tensor(inputs).numpy())

    ids = [0, 1, 2] if name == "RetinaNet" else [3, 7, 90]
    model = liven(detectors.detector(name, image_size=(60, 80), category_ids=ids))
    selection = models.Selection(max_detections=12)
    predictor = serving.DetectionPredictor(model, selection, input_type, batch_size)
    serving.predict_files(predictor, folder, root / "out")
    serving.export_model(predictor, root / "saved_model")
    without_zoo(SERVE_DETECTOR, root)


@pytest.mark.parametrize(
    "name",
    [
        *("RetinaNet", "MaskRCNN"),
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("FasterRCNN", "CascadeRCNN")),
    ],
)
def test_an_exported_detector_equals_predict_in_model_gardens_terms(name, without_zoo, tmp_path):
    serve_detector(name, without_zoo, tmp_path)
    entries = json.loads((tmp_path / "out" / "detections.json").read_text())
    answers = np.load(tmp_path / "answer.npz")
    for index, path in enumerate(sorted((tmp_path / "in").iterdir())):
        own = [each for each in entries if each["file_name"] == path.name]
        answer = {key: value[index] for key, value in answers.items()}
        original, target, scale, offset = answer.pop("image_info")
        assert answer.pop("num_detections") == len(own) > 1
        answer = {key: value[: len(own)] for key, value in answer.items()}

        size = Image.open(path).size[::-1]
        assert (tuple(original), tuple(target), tuple(offset)) == (size, (60, 80), (0, 0))
        assert np.max(original * scale / target) == pytest.approx(1)
        boxes = [[y, x, y + h, x + w] for x, y, w, h in (each["bbox"] for each in own)]
        np.testing.assert_allclose(answer["original_boxes"], boxes, atol=0.02)
        np.testing.assert_allclose(answer["detection_boxes"] / np.tile(scale, 2), boxes, atol=0.02)
        np.testing.assert_allclose(answer["detection_scores"], [e["score"] for e in own], atol=1e-5)
        shift = name == "RetinaNet"  # Its ids begin at 0.
        assert answer["detection_classes"].tolist() == [e["category_id"] + shift for e in own]
        assert ("detection_masks" in answer) == (name == "MaskRCNN")
        for mask, box, entry in zip(answer.get("detection_masks", ()), boxes, own, strict=False):
            pasted = rle.decode(rle.paste(mask, np.take(box, [1, 0, 3, 2]), size))
            assert np.mean(pasted != rle.decode(entry["segmentation"])) < 2e-3


SERVE_PANOPTIC = """
import pathlib, sys
import numpy as np, tensorflow as tf

root = pathlib.Path(sys.argv[1])
images = tf.constant(np.load(root / "images.npy"))
for folder in root.glob("*/saved_model"):
    model = tf.saved_model.load(folder)
    np.savez(folder.with_name("whole.npz"), **model.signatures["serving_default"](images=images))
    if "next_frame" in model.signatures:
        answer = model.signatures["first_frame"](image=images[0])
        for image in images[1:]:
            state = {key: each for key, each in answer.items() if key.startswith("state_")}
            answer = model.signatures["next_frame"](image=image, **state)
        np.savez(folder.with_name("last.npz"), **answer)
"""


def served_segments(name, without_zoo, root):
    """A folder with `predict`'s files for a clip, and the exported model's answers."""
    images = panoptic.clip(frames=3)["image"][:, :51, :77]
    np.save(root / "images.npy", images)
    (root / "clip").mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image).save(root / "clip" / f"{index}.png")
    model = panoptic.make_eager_to_find_things(panoptic.model(name, image_size=64))
    if isinstance(model, models.Tracker):
        predictor, predict = serving.VideoPredictor(model), serving.predict_clips
    else:
        predictor, predict = serving.PanopticPredictor(model), serving.predict_files
    predict(predictor, root / "clip", root / name / "out")
    serving.export_model(predictor, root / name / "saved_model")
    without_zoo(SERVE_PANOPTIC, root)
    return root / name


def test_exported_panoptic_deeplab_equals_predict(without_zoo, tmp_path):
    folder = served_segments("PanopticDeepLab", without_zoo, tmp_path)
    answer = np.load(folder / "whole.npz")
    document = json.loads((folder / "out" / "panoptic.json").read_text())
    for index, entry in enumerate(document["annotations"]):
        ids = np.asarray(Image.open(folder / "out" / entry["file_name"])) @ [1, 256, 256**2]
        assert len(entry["segments_info"]) == len(np.unique(answer["panoptic"][index])) > 2
        for segment in entry["segments_info"]:
            (exported,) = np.unique(answer["panoptic"][index][ids == segment["id"]])
            assert exported // 1000 == segment["category_id"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["MotionDeepLab", "ViPDeepLab"])
def test_an_exported_tracker_equals_predict_whole_and_frame_by_frame(name, without_zoo, tmp_path):
    folder = served_segments(name, without_zoo, tmp_path)
    whole, last = (np.load(folder / f"{each}.npz") for each in ("whole", "last"))
    out = folder / "out"
    for index in range(3):
        labels, tracks = encodings.read_step(out / "panoptic_maps" / "clip" / f"{index}.png")
        np.testing.assert_array_equal(whole["panoptic"][index], labels * 1000 + tracks)
    assert np.intersect1d(whole["ids"][1], whole["ids"][2]).any()
    for key in whole:
        np.testing.assert_allclose(last[key], whole[key][-1], rtol=1e-5)
    if name == "ViPDeepLab":
        written = np.asarray(Image.open(out / "depth" / "clip" / "2.png")) / 256
        np.testing.assert_allclose(last["depth"], written, atol=1 / 256)


SERVE_GENERATORS = """
import pathlib, sys
import numpy as np, tensorflow as tf

for folder in pathlib.Path(sys.argv[1]).glob("*/saved_model"):
    model = tf.saved_model.load(folder)
    inputs = {k: tf.constant(v) for k, v in np.load(folder.with_name("inputs.npz")).items()}
    np.save(folder.with_name("images.npy"), model.signatures["serving_default"](**inputs)["images"])
    np.save(folder.with_name("size.npy"), sum(each.numpy().size for each in model.weights))
"""


@pytest.mark.slow  # serving/test_formats.py has quick tests of exported generators.
@pytest.mark.parametrize("names", [("SNGAN", "Pix2Pix"), ("DCGAN", "CycleGAN")])
def test_a_generator_answers_alike_alone_in_a_batch_and_exported(names, without_zoo, tmp_path):
    built = {name: liven(gans.model(name)) for name in names}
    for name, model in built.items():
        (folder := tmp_path / name).mkdir()
        inputs = gans.inputs(model)
        if isinstance(model, models.Sampler):
            predictor = serving.SamplingPredictor(model, count=1)
            predictor.write_samples(folder / "out")
            np.savez(folder / "inputs.npz", **dict(zip(["noise", "labels"], inputs, strict=False)))
        else:
            predictor = serving.TranslationPredictor(model, reverse=name == "CycleGAN")
            Image.fromarray(inputs[0][0]).save(folder / "sample.png")
            serving.predict_files(predictor, folder / "sample.png", folder / "out")
            np.savez(folder / "inputs.npz", images=inputs[0])
        serving.export_model(predictor, folder / "saved_model")

    without_zoo(SERVE_GENERATORS, tmp_path)

    for name, model in built.items():
        (path,), images = (
            (tmp_path / name).glob("out/sample*"),
            np.load(tmp_path / name / "images.npy"),
        )
        assert images.dtype == np.uint8 and len(images) == 3 and images.std() > 1
        np.testing.assert_allclose(np.atleast_3d(Image.open(path)).astype(int), images[0], atol=1)
        assert np.load(tmp_path / name / "size.npy") <= model.generator.count_params() + 8
