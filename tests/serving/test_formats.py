"""ONNX and LiteRT files run in their own runtimes, and answer as `predict` does."""

import json
import zipfile

import keras
import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnx import load_model

from tests.contracts import cases
from tests.support import detectors, gans, panoptic
from tests.support.runs import Sprout, Stump
from tests.support.runtimes import in_openvino
from tests.support.tensors import liven
from zoo import models, serving, tasks
from zoo.data.demo.scenes import Scene
from zoo.errors import UserError
from zoo.ops.image.tiles import Tiling
from zoo.serving.export import onnx, saved_model
from zoo.serving.predictors import agreement

SIZE = (50, 70)
IMAGES = [Scene(seed, *SIZE).frame().image for seed in range(4)]


def predictor_of(name):
    name, _, tiles = name.partition(" ")
    tiling = Tiling((32, 32)) if tiles else None
    if name in gans.NAMES:
        model = liven(gans.model(name))
        is_sampler = isinstance(model, models.Sampler)
        return (serving.SamplingPredictor if is_sampler else serving.TranslationPredictor)(model)
    if name in [*detectors.NAMES, *detectors.DENSE, *detectors.QUERY_BASED, "CascadeMaskRCNN"]:
        model = liven(detectors.detector(name, image_size=(60, 80)))
        selection = models.Selection(
            0.01 if "RFDETR" in name or "Dense" in name else 0.05, max_detections=12
        )
        if name in ("RetinaNet", "MaskRCNN"):  # These also carry thresholds into each format.
            scores = model.detect(IMAGES[0][None], selection)["scores"][0].numpy()
            model.thresholds = models.Thresholds(float(scores[6:8].mean()), [None, None, 0.999])
        return serving.DetectionPredictor(model, selection, tiling=tiling)
    if name in detectors.OF_OTHER_TASKS:
        # A map of one column would tie with its mirror image, and runtimes break ties differently.
        model = liven(detectors.detector(name, image_size=(96, 128)))
        kind = tasks.task.of_model(type(model)).predictor_class
        return kind(model, models.Selection(0.001, max_detections=12), tiling=tiling)
    if name == "PanopticEoMT":
        return serving.PanopticPredictor(
            panoptic.make_eager_to_find_things(panoptic.model(name, image_size=64))
        )
    if name == "EoMT":
        options = {**detectors.SMALL_EOMT, "image_size": 32, "square": True}
        return serving.SegmentationPredictor(
            liven(models.EoMT(3, detectors.small_vit(), **options))
        )
    model = cases.TASK_MODELS[name].build()
    model.infer_at((64, 64))
    if name == "Classifier":
        return serving.ClassificationPredictor(model)
    logits = model.head.get_layer("logits")  # Centred, so that more than one class wins.
    logits.bias.assign_sub(np.mean(model.segment(np.stack(IMAGES))["logits"], (0, 1, 2)))
    return serving.SegmentationPredictor(model, flip=name == "DeepLabV3", tiling=tiling)


def check(predictor, run, size, batch):
    """On inputs that the export has not seen."""
    function, specs = predictor.signatures()["serving_default"]
    images = np.stack([Scene(9 + seed, *size).frame().image for seed in range(batch)])
    inputs = [images]
    if isinstance(predictor, serving.SamplingPredictor):
        noise = np.random.default_rng(5).standard_normal((batch, specs[0].shape[1]), np.float32)
        inputs = [noise, np.ones(batch, np.int32)][: len(specs)]
    found = run({spec.name: each for spec, each in zip(specs, inputs, strict=True)})
    for name, expected in function(*inputs).items():
        own = found.get(f"output_{name}", found.get(name))
        assert (own.shape, own.dtype) == (expected.shape, expected.dtype.as_numpy_dtype)
        if name in ("labels", "instances", "panoptic"):
            assert len(np.unique(own)) > 1 and np.mean(own != expected) < 2e-3
        else:
            np.testing.assert_allclose(1.0 * own, expected, atol=1 if name == "images" else 5e-3)


def slow(*names):
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


EVERYWHERE = [
    *("Classifier", "DeepLabV3Plus", "DenseDetector", "SNGAN", "Pix2Pix"),
    *slow("DeepLabV3", "LightSegmenter", "LiteUNet", "RetinaNet", "DCGAN", "CycleGAN"),
    *slow("DeepLabV3Plus tiled", "RetinaNet tiled"),
    *slow(*detectors.OF_OTHER_TASKS, "OrientedDetector tiled", "KeypointDetector tiled"),
]


@pytest.mark.parametrize(
    "name",
    [
        *EVERYWHERE,
        *slow("FasterRCNN", "MaskRCNN", "CascadeRCNN", "CascadeMaskRCNN", "DETR", "MaskDETR"),
        *slow("DenseMaskDetector", "DenseMaskDetector tiled"),
    ],
)
def test_onnx_takes_any_size_and_batch(name, tmp_path):
    predictor = predictor_of(name)
    facts = serving.export_model(predictor, tmp_path, "onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    names = [each.name for each in session.get_outputs()]
    check(predictor, lambda x: dict(zip(names, session.run(None, x), strict=True)), (83, 41), 2)
    carried = json.loads(session.get_modelmeta().custom_metadata_map["model.json"])
    assert carried == json.loads((tmp_path / "model.json").read_text())
    assert carried["class_names"] == facts["class_names"] and carried["inputs"]
    if name in (
        "Classifier",
        "DeepLabV3Plus",
        "RetinaNet",
        "LiteUNet",
        *detectors.DENSE,
        *detectors.OF_OTHER_TASKS,
    ):
        check(predictor, in_openvino(tmp_path), (83, 41), 2)
    if name in ("LiteUNet", "DenseDetector"):
        kinds = [node.op_type for node in load_model(tmp_path / "model.onnx").graph.node]
        assert not {"BatchNormalization", "Sqrt"} & {*kinds}


@pytest.mark.slow
def test_onnx_for_a_cpu_gives_the_same_labels_with_fewer_convs(tmp_path):
    backbone = models.ResNetMini(output_stride=8)
    model = liven(models.DeepLabV3(3, backbone, filters=128, atrous_rates=(2, 9), image_size=256))
    logits = model.head.get_layer("logits")
    logits.bias.assign_sub(np.mean(model.segment(np.stack(IMAGES))["logits"], (0, 1, 2)))
    predictor, convs = serving.SegmentationPredictor(model), {}
    for for_cpu in False, True:
        serving.export_model(predictor, tmp_path, "onnx", input_size=SIZE, for_cpu=for_cpu)
        check(predictor, onnx.load(tmp_path), SIZE, 1)
        nodes = load_model(tmp_path / "model.onnx").graph.node
        convs[for_cpu] = sum(node.op_type == "Conv" for node in nodes)
    assert convs[True] <= convs[False] - 2  # One by taps, and one by Winograd's transform.


def export_litert(predictor, folder, precision="float32"):
    size = None if isinstance(predictor, serving.SamplingPredictor) else SIZE
    options = {"precision": precision, "input_size": size, "images": IMAGES}
    serving.export_model(predictor, folder, "litert", **options)
    return Interpreter(str(folder / "model.tflite"))


@pytest.mark.parametrize("name", EVERYWHERE)
def test_litert_needs_no_flex_op(name, tmp_path):
    predictor = predictor_of(name)
    serve = export_litert(predictor, tmp_path).get_signature_runner()
    check(predictor, lambda inputs: serve(**inputs), SIZE, 1)
    assert b"Flex" not in (tmp_path / "model.tflite").read_bytes()
    assert "class_names" in json.loads(
        zipfile.ZipFile(tmp_path / "model.tflite").read("model.json")
    )


@pytest.mark.parametrize(
    "name", ["DeepLabV3Plus", *slow("Classifier", "RetinaNet", "Pix2Pix", "DCGAN")]
)
@pytest.mark.parametrize("precision", [*slow("float16"), "int8"])
def test_litert_in_fewer_bits(name, precision, tmp_path):
    tensors = export_litert(predictor_of(name), tmp_path, precision).get_tensor_details()
    assert sum(np.dtype(each["dtype"]) == precision for each in tensors) > 3


@pytest.mark.slow
def test_an_untrained_transformer_converts_to_fewer_bits_but_int8_is_refused(tmp_path):
    """Its classes nearly tie, so int8 changes more than a tenth of its labels."""
    export_litert(predictor_of("LightSegmenter"), tmp_path / "half", "float16")
    with pytest.raises(UserError, match=r"agrees with predict on only [5-8]\d"):
        export_litert(predictor_of("LightSegmenter"), tmp_path / "int8", "int8")


def test_onnx_in_int8_agrees_with_predict(tmp_path):
    predictor = predictor_of("DeepLabV3Plus")
    facts = serving.export_model(predictor, tmp_path, "onnx", precision="int8", images=IMAGES)
    kinds = [node.op_type for node in load_model(tmp_path / "model.onnx").graph.node]
    assert facts["agreement"] > 0.9 and kinds.count("QuantizeLinear") >= kinds.count("Conv") - 1


def test_an_export_that_disagrees_is_not_kept_and_spares_the_last_one(tmp_path, monkeypatch):
    predictor = serving.SegmentationPredictor(liven(Sprout(3, Stump(), image_size=32)))
    serving.export_model(predictor, tmp_path / "out", "onnx")
    before, load = (tmp_path / "out/model.onnx").stat(), onnx.load
    monkeypatch.setattr(
        onnx, "load", lambda path: lambda x: {"labels": load(path)(x)["labels"] + 1}
    )
    with pytest.raises(UserError, match=r"agrees with predict on only 0\.0%"):
        serving.export_model(predictor, tmp_path / "out", "onnx")
    assert (tmp_path / "out/model.onnx").stat().st_mtime_ns == before.st_mtime_ns
    assert [each.name for each in tmp_path.iterdir()] == ["out"]


def test_an_export_is_compared_with_predict_and_not_with_itself(tmp_path):
    class Shifting(serving.DetectionPredictor):
        def _serve(self, inputs):
            outputs = super()._serve(inputs)
            return outputs | {"original_boxes": outputs["original_boxes"] + 9}

    predictor = Shifting(liven(detectors.detector("RetinaNet", image_size=32)))
    with pytest.raises(UserError, match="agrees with predict on only"):
        serving.export_model(predictor, tmp_path / "out")


def test_detections_agree_in_any_order_but_not_with_another_class_or_place():
    def answer(order=(0, 1), classes=(1, 2), shift=0):
        parts = {
            "original_boxes": np.float32([[0, 0, 10, 10], [20, 20, 30 + shift, 30]]),
            "detection_scores": np.float32([0.75, 0.25]),
            "detection_classes": np.int32(classes),
        }
        return {name: each[None, order] for name, each in parts.items()}

    others = answer(order=(1, 0)), answer(classes=(2, 2)), answer(shift=2)
    assert [agreement.of_detections(answer(), each, 1) for each in others] == [1, 0.25, 0.75]


def test_what_is_not_supported_is_refused_before_anything_is_written(tmp_path):
    retinanet = detectors.detector("RetinaNet", image_size=64)
    plain, soft = serving.DetectionPredictor(retinanet), models.Selection(soft_nms_sigma=0.5)
    for predictor, kind, options, message in [
        (
            serving.DetectionPredictor(detectors.detector("FasterRCNN")),
            "litert",
            {},
            "and onnx, and not",
        ),
        (serving.DetectionPredictor(retinanet, soft), "onnx", {}, "saved_model, and not to onnx"),
        (serving.DetectionPredictor(retinanet, None, "image_bytes"), "onnx", {}, "not to onnx"),
        (serving.PanopticPredictor(panoptic.model("PanopticDeepLab")), "onnx", {}, "not to onnx"),
        (plain, "onnx", {"precision": "float16"}, "is float32 or int8"),
        (plain, "litert", {}, "images of one size"),
        (plain, "saved_model", {"for_cpu": True, "input_size": SIZE}, "export_format=onnx"),
        (plain, "onnx", {"for_cpu": True}, "one image of export.input_size"),
        (plain, "litert", {"precision": "int8", "input_size": SIZE}, "calibrated on your images"),
    ]:
        with pytest.raises(UserError, match=message):
            serving.export_model(predictor, tmp_path / "out", kind, **options)
    assert not list(tmp_path.iterdir())


def test_a_blank_answer_does_not_pass_for_a_mostly_blank_one():
    labels = np.zeros((100, 100), int)
    labels[:10, :30] = 1
    assert (
        agreement.of_labels(labels, 0 * labels) < 0.3 and agreement.of_labels(labels, labels) == 1
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", [onnx, saved_model])
@pytest.mark.parametrize("name", ["RFDETR", "RFDETRSeg", "EoMT", "InstanceEoMT", "PanopticEoMT"])
def test_transformers_take_any_size_and_batch(name, kind, tmp_path):
    keras.utils.set_random_seed(0)
    predictor = predictor_of(name)
    serving.export_model(predictor, tmp_path, kind.__name__.rpartition(".")[2])
    check(predictor, kind.load(tmp_path), (83, 41), 2)


def test_only_a_detection_at_its_threshold_may_be_missing_from_an_export():
    def detections(*scores):
        boxes = np.array([[[0, 0, 9, 9], [20, 20, 29, 29]]], np.float32)
        classes, scores = np.ones((1, 2), int), np.array([scores], np.float32)
        return {"original_boxes": boxes, "detection_scores": scores, "detection_classes": classes}

    exported = detections(0.9, 0)
    assert agreement.of_detections(detections(0.9, 0.505), exported, 1, {1: 0.5}) == 1
    assert agreement.of_detections(detections(0.9, 0.6), exported, 1, {1: 0.5}) == pytest.approx(
        0.75
    )
