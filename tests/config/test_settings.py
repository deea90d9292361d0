from pathlib import Path

import pytest
from zoo_recipes import detection_coco, gan
from zoo_recipes.segmentation_voc import command_line

from zoo.errors import UserError
from zoo.runs.directory import RunDirectory


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parse(*arguments):
    return command_line.parse(arguments)


def store(config):
    RunDirectory(config.run_dir).write_config(config)


def test_the_data_chooses_the_preset_and_the_directory():
    demo, own = parse(), parse("--data_dir=my/birds/", "--model_name=DeepLabV3Plus")
    assert (demo.data.dataset, demo.model.backbone_weights) == ("demo", None)
    assert (own.model.backbone, own.model.backbone_weights) == ("ResNet50", "imagenet")
    assert own.output.model_dir == Path.cwd() / "runs/segmentation-DeepLabV3Plus-birds"
    assert parse("--dataset=sbd").train == own.train


def test_later_wins():
    Path("my.yml").write_text("seed: 1\ndata: {dir: birds}\ntrain: {epochs: 2, batch_size: 2}")
    config = parse("--set", "train.epochs=4", "--epochs=3", "--seed=3", "--config=my.yml")
    assert (config.seed, config.train.epochs, config.train.batch_size) == (3, 4, 2)
    assert config.model.backbone == "ResNet50"
    assert parse("--config=voc_trainaug", "--data_dir=birds").data.dataset is None


@pytest.mark.parametrize("text", ["{'rates': (1, 2), 'on': True}", '{"rates": [1, 2], "on": true}'])
def test_model_kwargs_are_python_or_json(text):
    config = parse("--dataset=sbd", f"--model_kwargs={text}")
    assert config.model.kwargs == {"rates": [1, 2], "on": True}


def test_values_mean_what_people_mean():
    config = parse(
        *(
            "--image_size=240x320",
            "--nomixed_precision",
            "--gpu_devices=0,2",
            "--backbone_weights=none",
        ),
        *("--set=data.class_names=[no, on, 007, 12]", "--set=optimizer.kwargs.epsilon=1e-8"),
    )
    assert config.data.image_size == (240, 320)
    assert config.data.class_names == ["no", "on", "007", "12"]
    assert config.optimizer.kwargs == {"epsilon": 1e-8}
    assert (config.devices.mixed_precision, config.devices.gpu_devices) == (False, [0, 2])


@pytest.mark.parametrize("preset", ["demo", "finetune", "kerascv_sbd", "voc_trainaug"])
def test_a_stored_config_repeats_the_run(preset):
    config = parse(
        f"--config={preset}", "--class_names=no,1e3,null,é: #x,true", "--learning_rate=1e-5"
    )
    store(config)
    assert parse(f"--config={config.output.model_dir}/config.yaml") == config


def test_other_modes_read_the_runs_config_but_not_its_devices(caplog):
    trained = parse("--data_dir=birds", "--image_size=64", "--cpu_replicas=2", "--model_dir=old")
    store(trained)
    Path("old").rename("moved")
    config = parse("--mode=eval", "--model_dir=moved", "--set=inference.flip=true", "--epochs=1")
    assert (config.data, config.output.model_dir.name) == (trained.data, "moved")
    assert config.inference.flip and config.devices.cpu_replicas is None
    assert caplog.messages == ["--mode=eval does not use train.epochs (--epochs)."]
    with pytest.raises(UserError, match=r"has model.backbone .* ResNet50, not ResNet18"):
        parse("--mode=export", "--model_dir=moved", "--backbone=ResNet18")


def test_in_other_modes_a_file_wins_over_the_run_and_a_flag_over_the_file(caplog):
    store(parse("--data_dir=birds", "--image_size=64", "--cpu_replicas=2", "--model_dir=run"))
    Path("mine.yaml").write_text("data: {val_split: test, image_size: 96}\ntrain: {epochs: 1}")
    config = parse("--mode=eval", "--model_dir=run", "--config=mine.yaml", "--image_size=128")
    assert (config.data.dir.name, config.data.val_split) == ("birds", "test")
    assert config.data.image_size == (128, 128)
    assert parse("--mode=eval", "--config=run/config.yaml").devices.cpu_replicas is None
    assert caplog.messages == ["--mode=eval does not use train.epochs (--epochs)."]


def test_a_feature_networks_file_is_found_from_any_folder():
    config = gan.command_line.parse(["--set=evaluation.features=net.keras"])
    assert config.evaluation.features == str(Path.cwd() / "net.keras")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--epoch=3", "Did you mean --epochs"),
        ("epochs=3", "Unexpected argument"),
        ("--epochs=ten", r"train.epochs \(--epochs\) cannot be 'ten'"),
        ("--batch_size=0", "greater than 0"),
        ("--learning_rate=nan", "finite"),
        ("--image_size=3x", "HEIGHTxWIDTH"),
        ("--mode=trian", "train_and_eval"),
        ("--set=optimizer.lerning_rate=1", "Did you mean learning_rate"),
        ("--set=optimiser.name=sgd", "Did you mean optimizer"),
        ("--set=train.callbacks=[{nam:}]", "Did you mean name"),
        ("--set=optimizer=sgd", "expected a section"),
        ("--set=train.epochs", "section.key=value"),
        ("--set=train.epochs=true", "expected a number"),
        ("--set=schedule.boundaries=[5]", "piecewise only"),
        ("--set=model.freeze=['(']", "not a regular expression"),
        ("--set=devices.grappler.remaping=false", "remapping"),
        ("--config=finetun", "Did you mean finetune"),
        ("--data_dir=a --dataset=sbd", "exactly one"),
        ("--model_kwargs=dict(a=1)", "plain values"),
        ("--weights_path={epoch.real}.h5", "plain names"),
        ("--strategy=one_device --cpu_replicas=2", "cannot use 2"),
        ("--mode=predict", "needs a run"),
        ("--mode=eval", "needs a run"),
        ("--mode=train --set=train.early_stopping_patience=2", "needs scores"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(UserError, match=message):
        parse(*arguments.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  epochs: [1", "line 2"),
        ("seed: 1\nseed: 2", "seed is set twice"),
        ("seed: !!python/name:math.pi", "not valid YAML"),
        ("train: &a {}\nloss: *a", "aliases"),
        ("- 1", "must hold sections"),
        ("format_version: 2", "Upgrade"),
        ("recipe: gan", "for the gan recipe"),
    ],
)
def test_mistakes_in_a_file(text, message):
    Path("my.yaml").write_text(text)
    with pytest.raises(UserError, match=f"my.yaml.*{message}"):
        parse("--config=my.yaml")


def test_class_names_from_a_file():
    Path("names.txt").write_bytes("\ufeffground\r\n#1, large\r\n\r\n".encode())
    assert parse("--class_names=cell").data.class_names == ["cell"]
    assert parse("--class_names=names.txt").data.class_names == ["ground", "#1, large"]
    Path("names.txt").write_text("\n")
    with pytest.raises(UserError, match="is empty"):
        parse("--class_names=names.txt")


def test_another_backbone_drops_the_presets_arguments_for_its_own():
    def arguments(*flags):
        return detection_coco.command_line.parse(["--config=few_labels", *flags]).model

    assert arguments("--backbone=DINOv2Small").backbone_kwargs == {"dropout": 0.1}
    assert arguments("--backbone=ResNet18").backbone_kwargs == {}


def test_a_mode_checks_its_settings_against_the_run_and_not_the_preset():
    store(parse("--model_dir=run", "--set=prediction.tile_size=64"))
    config = parse("--model_dir=run", "--mode=predict", "--set=prediction.tile_overlap=0.5")
    assert (config.prediction.tile_size, config.prediction.tile_overlap) == ((64, 64), 0.5)
