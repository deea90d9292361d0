"""`--pretrained` and `--config=auto`."""

import json

import numpy as np
import pytest
import yaml
from PIL import Image
from zoo_recipes import classification_imagenet, detection_coco, gan, segmentation_voc

import zoo
from tests.support import layouts, runs
from tests.support.published import DETR, LOGO, PORTRAIT, pixels
from tests.test_docs import RECIPES
from zoo import data, training
from zoo.data.demo.voc_folder import write_scenes
from zoo.data.sources.base import DataSource
from zoo.engine.cluster import Cluster
from zoo.errors import UserError
from zoo.hub.catalogue import Pretrained
from zoo.hub.published_sizes import Sizes
from zoo.runs.devices import Devices
from zoo.training.auto import apply_auto, class_recall, detection


def chosen(config):
    return apply_auto(config, Devices(config.devices))[0]


@pytest.mark.slow
def test_tuning_on_wrong_labels_keeps_the_published_weights(tmp_path, caplog):
    names = ["Bow_Tie", "ruler"]
    for split, paths in {"train": (LOGO, PORTRAIT), "val": (PORTRAIT, LOGO)}.items():
        for name, path in zip(names, paths, strict=True):
            (folder := tmp_path / "data" / split / name).mkdir(parents=True)
            Image.fromarray(pixels(path)[len(split) :]).save(folder / "0.png")
    flags = [f"--data_dir={tmp_path / 'data'}", f"--model_dir={tmp_path / 'run'}"]
    flags += ["--pretrained=resnet18_imagenet", "--image_size=128", "--batch_size=2", "--epochs=1"]
    flags += ["--steps_per_epoch=12", "--learning_rate=0.03", "--set=model.freeze=[^backbone/]"]
    flags += ["--set=schedule.warmup_steps=0"]
    _, scores = classification_imagenet.train(classification_imagenet.command_line.parse(flags))
    assert "Tuning lowered accuracy from 1.000" in caplog.text
    assert scores["accuracy"] == runs.scores(tmp_path / "run")["accuracy"] == 1
    assert zoo.load(tmp_path / "run").predict(PORTRAIT)["probabilities"].argmax() == 0

    caplog.clear()  # A score on other images says nothing of these.
    more = ["--epochs=2", "--set=evaluation.max_images=1"]
    classification_imagenet.train(classification_imagenet.command_line.parse([*flags, *more]))
    assert runs.scores(tmp_path / "run")["accuracy"] == 0 and "Tuning lowered" not in caplog.text


def test_a_checkpoint_brings_its_model_or_its_backbone():
    parse = detection_coco.command_line.parse
    own, other = (
        parse([f"--pretrained={DETR}", *each]) for each in ([], ["--model_name=MaskRCNN"])
    )
    assert (own.model.name, other.model.name) == ("DETR", "MaskRCNN")
    assert (other.model.backbone, other.model.backbone_weights) == ("ResNet50", DETR)
    for flags in ["--pretrained=sam_vit_base"], [f"--pretrained={DETR}", "--backbone=ResNet18"]:
        with pytest.raises(UserError, match="--pretrained"):
            parse(flags)
    for flag in f"--pretrained={DETR}", "--config=auto":
        with pytest.raises(UserError, match=flag.partition("=")[0]):
            chosen(gan.command_line.parse([flag]))


def test_detr_keeps_its_checkpoint_and_sizes_unless_another_start_is_named(tmp_path, caplog):
    def parse(*flags):
        return detection_coco.command_line.parse(["--model_name=DETR", "--data_dir=.", *flags])

    usual = parse()
    assert parse("--backbone=ResNet50") == usual and usual.initial.pretrained == DETR
    assert parse("--config=few_labels", f"--pretrained={DETR}").model.kwargs == usual.model.kwargs
    (path := tmp_path / "config.yaml").write_text(
        yaml.safe_dump({**usual.stored(), "versions": {}})
    )
    for flags in [], [f"--config={path}"]:
        onward = parse("--initial_checkpoint=run", *flags)
        assert onward.initial.pretrained is None and onward.model.kwargs == usual.model.kwargs
    assert not parse("--backbone_weights=none").model.freeze and "learn slowly" in caplog.text


@pytest.fixture
def choose(monkeypatch, tmp_path):
    """Chooses for detection, with a DETR that sees each true class as `answers` has it."""

    def choose(root, answers, *flags):
        def try_detr(sample, num_classes, size):
            truths = (record.read() for record in sample)

            def detect(image):
                truth = next(truths)
                classes = np.take(answers, truth["classes"])
                return {"boxes": truth["boxes"][classes >= 0], "classes": classes[classes >= 0]}

            assert all("val" not in record.image.parent.name for record in sample)
            return class_recall.measure(detect, sample, (num_classes, 80))

        monkeypatch.setattr(detection, "_try_detr", try_detr)
        flags = ["--config=auto", f"--data_dir={root}", f"--model_dir={tmp_path / 'run'}", *flags]
        return chosen(detection_coco.command_line.parse(flags))

    return choose


def test_known_objects_start_from_detr_whatever_they_are_called(choose, tmp_path):
    root = layouts.write_coco(tmp_path / "pets")
    config = choose(root, [2, 0], "--epochs=3")
    assert config.initial.class_map == {"cat": ["car"], "dog": ["person"]}
    assert (config.model.name, config.initial.pretrained) == ("MaskDETR", DETR)
    assert config.train.epochs == 3 and "knows 2 of your 2" in config.initial.chosen_because[0]
    assert {"^classifier/", "^box_head/"} < set(config.model.freeze)


def test_unknown_objects_start_a_dense_detector_on_dinov2(choose, tmp_path):
    document = layouts.coco_document()
    for each in document["annotations"]:
        del each["segmentation"]
    config = choose(layouts.write_coco(tmp_path / "pets", document), [-1, -1])
    assert (config.model.name, config.model.backbone) == ("DenseDetector", "DINOv2Small")
    assert config.initial.pretrained is None and config.augment.crop_size


def test_classes_that_detr_cannot_tell_apart_go_to_the_dense_detector(choose, tmp_path):
    config = choose(layouts.write_coco(tmp_path / "pets"), [16, 16])
    assert config.model.name == "DenseMaskDetector"
    assert "several of your classes for one" in config.initial.chosen_because[1]


def test_masks_that_cannot_be_scored_are_not_dropped_in_silence(choose, tmp_path):
    root, document = layouts.write_coco(tmp_path / "pets"), layouts.coco_document()
    for each in document["annotations"]:
        del each["segmentation"]
    (root / "annotations" / "instances_val2017.json").write_text(json.dumps(document))
    config = choose(root, [-1, -1])
    assert (
        config.model.name == "DenseDetector" and "boxes alone" in config.initial.chosen_because[-1]
    )


def test_the_users_own_network_wins(choose, tmp_path):
    flags = "--model_name=RetinaNet", "--backbone=ResNet18", "--image_size=96"
    config = choose(layouts.write_coco(tmp_path / "pets"), [2, 0], *flags)
    assert (config.model.name, config.model.backbone) == ("RetinaNet", "ResNet18")
    assert config.model.backbone_weights == "imagenet" and config.data.image_size == (96, 96)


@pytest.mark.parametrize(
    ("task", "flags", "model", "backbone"),
    [
        ("segmentation", [], "EoMT", "DINOv2Small"),
        ("segmentation", ["--backbone=ResNet18"], "DeepLabV3", "ResNet18"),
        ("panoptic", [], "PanopticEoMT", "DINOv2Small"),
        ("panoptic", ["--model_name=EoMT", "--backbone=DINOv2Base"], "PanopticEoMT", "DINOv2Base"),
        ("panoptic", ["--model_name=PanopticDeepLab"], "PanopticDeepLab", "ResNet18"),
        ("detection", ["--model_name=RFDETR"], "RFDETR", "DINOv2Small"),
        ("detection", ["--model_name=EoMT"], "InstanceEoMT", "DINOv2Small"),
        ("video", [], "MotionDeepLab", "ResNet18"),
    ],
)
def test_auto_gives_a_model_the_backbone_that_it_needs(task, flags, model, backbone, tmp_path):
    config = chosen(RECIPES[task].parse(["--config=auto", f"--model_dir={tmp_path}", *flags]))
    assert (config.model.name, config.model.backbone) == (model, backbone)


def test_the_users_own_checkpoint_and_class_map_win(choose, tmp_path):
    root = layouts.write_coco(tmp_path / "pets")
    config = choose(root, [2, 0], "--pretrained=resnet18_imagenet")
    assert (config.model.name, config.model.backbone) == ("DenseMaskDetector", "ResNet18")
    config = choose(root, [-1, -1], "--set=initial.class_map={cat: bear}")
    assert (config.initial.pretrained, config.initial.class_map) == (DETR, {"cat": "bear"})


def test_crowded_images_and_a_missing_mask(choose, tmp_path):
    document = layouts.coco_document()
    first, *_, last = document["annotations"]
    document["annotations"] += [first | {"id": number} for number in range(10, 158)]
    del last["segmentation"]
    config = choose(layouts.write_coco(tmp_path / "pets", document), [2, 0])
    assert (config.model.name, config.data.max_objects) == ("DenseDetector", 150)
    assert "cannot use all the masks" in config.initial.chosen_because[-1]


def test_a_named_model_gets_queries_for_crowded_images(choose, tmp_path):
    document = layouts.coco_document()
    document["annotations"] += [document["annotations"][0] | {"id": n} for n in range(10, 158)]
    config = choose(layouts.write_coco(tmp_path / "pets", document), [], "--model_name=RFDETR")
    assert config.model.kwargs["queries"] > config.data.max_objects == 150


def test_a_checkpoint_with_queries_keeps_its_own_model(choose, tmp_path, monkeypatch):
    monkeypatch.setattr(Pretrained, "sizes", lambda self: Sizes({}, {}))  # That would download.
    config = choose(layouts.write_coco(tmp_path / "pets"), [], "--pretrained=rfdetr_nano_coco")
    assert (config.model.name, config.initial.pretrained) == ("RFDETR", "rfdetr_nano_coco")


def test_a_class_may_be_several_of_the_detectors_or_part_of_one():
    """Vehicles are cars and buses, two breeds are dogs, and a few cells look like buses."""
    counts = [5, 1, 3, 1, 5, 4, 1, 1, 49]
    is_class = np.eye(4, dtype=bool)[np.repeat([0, 0, 0, 0, 1, 2, 2, 3, 3], counts)]
    car, van, bus, dog, none = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]]) > 0
    is_found = np.repeat([car, van, bus, none, dog, dog, none, bus, none], counts, axis=0)
    known = class_recall.ClassRecall(is_class, is_found, np.array([7, 5, 10]))
    assert known.matches.astype(int).tolist() == [[1, 1, 0], [0, 0, 1], [0, 0, 1], [0, 0, 0]]
    assert known.mean == pytest.approx((0.9 + 1 + 0.8 + 0) / 4)


def test_auto_trains_a_detector_with_nothing_replaced(tmp_path):
    """The real DETR is tried on shapes that it does not know, so a dense head learns them."""
    document = layouts.coco_document()
    for annotation in document["annotations"]:
        del annotation["segmentation"]
    root = layouts.write_coco(tmp_path / "pets", document)
    short = {"image_size": 64, "batch_size": 2, "epochs": 1, "steps_per_epoch": 2}
    model = zoo.train("detection", root, config="auto", model_dir=tmp_path / "run", **short)
    assert type(model.model).__name__ == "DenseDetector" and model.class_names == ["cat", "dog"]
    assert "knows 0 of your 2 classes" in model.config.initial.chosen_because[0]
    assert runs.kept_steps(tmp_path / "run") == [0, 2] and runs.scores(tmp_path / "run")["images"]


def test_a_run_opens_its_data_once_and_keeps_its_choice(tmp_path, monkeypatch):
    opened, open_data = [], DataSource.open
    monkeypatch.setattr(DataSource, "open", lambda *args: opened.append(args) or open_data(*args))
    write_scenes(root := tmp_path / "scenes", train=4, val=2, size=(40, 56))
    flags = [*runs.flags(root, tmp_path / "run", "--epochs=1"), "--config=auto"]
    parse = segmentation_voc.command_line.parse
    segmentation_voc.train(parse(flags))
    (reason,) = yaml.safe_load((tmp_path / "run/config.yaml").read_text())["initial"][
        "chosen_because"
    ]
    assert reason in (tmp_path / "run/run.log").read_text() and len(opened) == 1
    again = parse(["--config=auto", f"--model_dir={tmp_path / 'run'}"])
    assert again.auto is None and again.model.name == "Sprout"


def test_other_workers_take_the_chiefs_choice_and_measure_nothing(choose, tmp_path, monkeypatch):
    root, sent = layouts.write_coco(tmp_path / "pets"), []

    def on_chief(_, action):
        sent.append(json.dumps(result := action()))
        return result

    monkeypatch.setattr(Cluster, "from_chief", on_chief)
    chiefs = choose(root, [2, 0])
    monkeypatch.setattr(Cluster, "from_chief", lambda *_: json.loads(sent[0]))
    monkeypatch.setattr(DataSource, "open", lambda *_: pytest.fail("A worker measured the data."))
    assert choose(root, [2, 0]) == chiefs


def test_a_registered_data_set_is_given_the_chosen_settings(scenes, tmp_path):
    photos = sorted((scenes / "JPEGImages").iterdir())[:2]

    @data.register_dataset
    def sized_photos(settings):
        records = [data.Record(path.stem, path, label=n) for n, path in enumerate(photos)]
        return data.Dataset(str(settings.image_size), ["a", "b"], records, records)

    flags = ["--config=auto", "--dataset=own:sized_photos", f"--model_dir={tmp_path}"]
    with training.Run(classification_imagenet.command_line.parse(flags)) as run:
        assert run.dataset.description == str(run.config.data.image_size) == "(256, 256)"


@pytest.mark.parametrize("flag", ["--batch_size=0", "--epochs=many", "--image_size=big"])
def test_a_bad_flag_is_told_before_the_data_is_looked_at(flag):
    with pytest.raises(UserError, match=flag.partition("=")[0]):
        detection_coco.command_line.parse(["--config=auto", flag])
