"""The GAN recipe as people run it."""

import json
import shutil
import tarfile

import keras
import numpy as np
import pytest
from PIL import Image
from zoo_recipes import gan

from tests.support import processes, runs
from zoo import data, evaluation, models, tasks
from zoo.config.sections.data import GanData
from zoo.data.demo import demo_folder, picture_folders
from zoo.errors import UserError
from zoo.evaluation.metrics.distances import kernel_distance
from zoo.runs.commands import examples

OWN_MODULE = """
import keras
from zoo import losses, models

@models.register_network
def projecting_judge(image_shape, num_classes, units):
    images, labels = keras.Input(image_shape), keras.Input((), dtype="int32")
    hidden = keras.layers.Dense(units)(keras.layers.Flatten()(images))
    logits = keras.layers.Dot(1)([hidden, keras.layers.Embedding(num_classes, units)(labels)])
    return keras.Model([images, labels], logits)

losses.register_adversarial_loss("own", losses.AdversarialLoss(*[keras.ops.abs] * 3))
"""
OWN_CONFIG = """
model:
  name: SNGAN
  imports: [{folder}/my_networks.py]
  generator: {{kwargs: {{filters: 4}}}}
  discriminator: {{name: projecting_judge, kwargs: {{units: 3}}}}
data: {{dir: {folder}/figures, conditional: true, image_size: 8}}
loss: {{adversarial: own, discriminator_steps: 2}}
augment: {{discriminator: adaptive}}
train: {{epochs: 2, steps_per_epoch: 3, batch_size: 2}}
optimizer: {{learning_rate: 0.01}}
schedule: {{name: constant}}
discriminator:
  optimizer: {{name: sgd, learning_rate: 0.004}}
  schedule: {{name: poly, power: 1, decay_from: 0.5}}
evaluation: {{features: random, feature_size: 32}}
checkpoints: {{every_steps: 4}}
"""


def main(*flags):
    gan.main(gan.command_line.parse([str(each) for each in flags]))


def command(*flags, model_dir, monkeypatch):
    monkeypatch.setattr(processes, "PATIENCE", 1800)
    print(processes.run(processes.ROOT / "recipes" / "gan.py", *flags, f"--model_dir={model_dir}"))
    return keras.saving.load_model(model_dir / "best.keras")


@pytest.mark.slow
def test_a_yaml_file_with_parts_of_ones_own_trains_resumes_and_samples(tmp_path):
    picture_folders.write_figures(tmp_path / "figures", count=12, side=20)
    Image.new("L", (31, 17)).save(tmp_path / "figures" / "car" / "grey.jpg")
    (tmp_path / "my_networks.py").write_text(OWN_MODULE)
    (config := tmp_path / "my.yml").write_text(OWN_CONFIG.format(folder=tmp_path))
    main(f"--config_file={config}", "--trust_code", f"--model_dir={tmp_path / 'whole'}")
    shutil.copytree(tmp_path / "whole", run := tmp_path / "cut")
    (run / "checkpoints" / "step_00000006.npz").unlink()
    model, scores = gan.train(gan.command_line.parse([f"--config={run / 'config.yaml'}"]))

    runs.assert_same_run(run, tmp_path / "whole")
    assert "13 real" in scores["method"] and "random" in scores["method"]
    rows = runs.history(run)
    assert json.loads((run / "best.json").read_text())["kid"] == min(
        float(r["val_kid"]) for r in rows
    )
    assert (
        "augment_probability" in rows[0] and Image.open(run / "samples/training.gif").n_frames == 2
    )
    optimizer = model.discriminator_optimizer
    assert type(optimizer).__name__ == "SGD"
    assert (optimizer.iterations, optimizer.learning_rate) == (12, 0)

    main(
        "--mode=predict", f"--model_dir={run}", "--set=prediction={count: 3, classes: [tree, car]}"
    )
    names = sorted(path.name for path in (run / "predictions").glob("sample*"))
    assert [name.removesuffix(".png")[-1] for name in names] == ["3", "1", "3"]
    with pytest.raises(UserError, match="models that translate"):
        main("--mode=predict", f"--model_dir={run}", "--set=prediction.reverse=true")

    flags = (
        f"--initial_checkpoint={run}",
        "--set=initial.only=generator",
        "--epochs=1",
        "--mode=train",
    )
    main(f"--config={config}", "--trust_code", f"--model_dir={tmp_path / 'again'}", *flags)
    log = (tmp_path / "again" / "run.log").read_text()
    assert "loaded: generator/" in log and "as asked: adaptive, discriminator/" in log


@pytest.mark.parametrize(("reverse", "level"), [("false", 0), ("true", 255)])
def test_an_export_is_tried_on_the_domain_that_it_reads(reverse, level, tmp_path):
    for name, color in ("trainA", "black"), ("trainB", "white"):
        (tmp_path / name).mkdir()
        for index in range(10):
            Image.new("RGB", (16, 16), color).save(tmp_path / name / f"{index}.png")
    flags = f"--data_dir={tmp_path}", f"--set=prediction.reverse={reverse}"
    config = gan.command_line.parse(["--model_name=CycleGAN", *flags])
    assert np.unique(
        examples.example_images(tasks.of(config), config, tmp_path / "out", 3)
    ).tolist() == [level]


def test_translating_a_folder(tmp_path):
    picture_folders.write_pairs(root := tmp_path / "pairs", train=4, val=2, side=24)
    flags = "--config=demo", "--image_size=16", "--epochs=1", "--steps_per_epoch=2"
    main("--model_name=Pix2Pix", f"--data_dir={root}", f"--model_dir={tmp_path}", *flags)
    l1 = runs.scores(tmp_path)["l1"]
    main("--mode=eval", f"--model_dir={tmp_path}")
    assert runs.scores(tmp_path)["l1"] == pytest.approx(l1, abs=1e-4)
    main("--mode=predict", f"--model_dir={tmp_path}", f"--input={root / 'val'}")
    assert Image.open(tmp_path / "predictions" / "0005_translated.png").size == (48, 24)
    with pytest.raises(UserError, match="works at 16x16"):
        main("--mode=export", f"--model_dir={tmp_path}", "--image_size=32")


def test_what_carries_over_to_another_optimizer_and_to_the_discriminator():
    def parse(*settings):
        return gan.command_line.parse([f"--set={each}" for each in settings])

    assert parse("optimizer.name=rmsprop").optimizer.kwargs == {}
    config = parse(
        "discriminator.optimizer={name: Adam, kwargs: {beta_2: 0.9}}", "schedule.warmup_steps=7"
    )
    own = config.for_discriminator(steps=5)
    assert (own.optimizer.kwargs, own.optimizer.ema) == ({"beta_1": 0.5, "beta_2": 0.9}, None)
    assert own.schedule.warmup_steps == 35


@pytest.mark.parametrize("name", ["DCGAN", "Pix2Pix", "CycleGAN"])
def test_an_empty_folder_is_named(name, tmp_path):
    with pytest.raises(UserError, match=r"has no image|trainA is missing"):
        main(f"--model_name={name}", f"--data_dir={tmp_path}", "--mode=check_data")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("discriminator.optimizer.rate=1", "Unknown setting discriminator.optimizer.rate"),
        ("discriminator.optimizer.ema=0.9", "cannot set ema"),
        ("model.backbone=ResNet18", "Unknown setting model.backbone"),
        ("model.imports=[os.system('true')]", "Cannot import"),
    ],
)
def test_settings_that_cannot_hold(setting, message):
    with pytest.raises(UserError, match=message):
        main(f"--set={setting}")


@pytest.mark.parametrize(
    "path", sorted((processes.ROOT / "recipes/configs").glob("gan_*")), ids=lambda p: p.stem
)
def test_presets_build(path):
    preset = path.stem.removeprefix("gan_")
    names = models.list_models(models.GAN) if preset == "demo" else [None]
    for name in names:
        config = gan.command_line.parse(
            [f"--config={preset}", *[f"--model_name={name}"] * bool(name)]
        )
        networks = (dict(each) for each in (config.model.generator, config.model.discriminator))
        narrow = [each | {"kwargs": each["kwargs"] | {"filters": 2}} for each in networks]
        model = models.create(
            config.model.name,
            generator=narrow[0],
            discriminator=narrow[1],
            image_shape=(*config.data.image_size, 3),
        )
        model.compile(loss_weights=config.loss.weights)
        assert config.loss.weights.keys() <= model.default_loss_weights.keys()


@pytest.mark.slow(part="learn-gan")
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("DCGAN", ["--epochs=12", "--set=discriminator.optimizer.learning_rate=4e-4"]),
        ("SNGAN", ["--epochs=4", "--batch_size=16"]),
    ],
)
def test_cifar(name, flags, real_data, tmp_path, monkeypatch):
    with tarfile.open(real_data(".") / "cifar10_test.tar.gz") as archive:
        archive.extractall(root := tmp_path / "cifar", filter="data")
    model = command(
        *(f"--model_name={name}", f"--data_dir={root}", "--image_size=32", "--learning_rate=1e-3"),
        *("--set=augment.discriminator=null", "--set=evaluation.every_epochs=4", *flags),
        *(f"--set=model.{side}.kwargs.filters=32" for side in ("generator", "discriminator")),
        model_dir=tmp_path / "run",
        monkeypatch=monkeypatch,
    )
    images = np.stack(
        [record.read()["image"] for record in data.open_dataset(GanData(dir=root)).val]
    )
    pixels = images.reshape(len(images), -1).astype(np.float32)
    mixes = np.random.default_rng(0).standard_normal((1000, len(pixels)), np.float32)
    gaussian = pixels.mean(0) + mixes @ (pixels - pixels.mean(0)) / (len(pixels) - 1) ** 0.5
    untrained = type(model).from_config(model.get_config())
    network = evaluation.FeatureNetwork.named("ResNet18", 128)

    def features(batch):
        return np.concatenate([network(part) for part in np.split(np.asarray(batch), 20)])

    real, noise = features(images[:1000]), model.noise(1000)
    kid = {
        "trained": model.generate(noise),
        "untrained": untrained.generate(noise),
        "gaussian": gaussian.round().clip(0, 255).astype(np.uint8).reshape(-1, 32, 32, 3),
    }
    kid = {key: kernel_distance(features(each), real) for key, each in kid.items()}
    print(kid)
    assert kid["trained"] < min(kid["untrained"] / 3, kid["gaussian"])


@pytest.mark.slow(part="learn-gan")
def test_pix2pix_follows_its_input(real_data, tmp_path, monkeypatch):
    model = command(
        *("--model_name=Pix2Pix", f"--data_dir={real_data('facades')}", "--set=data.reverse=true"),
        *("--image_size=128", "--epochs=1", "--steps_per_epoch=1200", "--learning_rate=5e-4"),
        *(f"--set=model.{side}.kwargs.filters=24" for side in ("generator", "discriminator")),
        model_dir=tmp_path,
        monkeypatch=monkeypatch,
    )
    config = GanData(dir=real_data("facades"), reverse=True)
    samples = [record.read() for record in data.open_dataset(config, pictures="pairs").val]
    sources, photos = (np.stack([each[key] for each in samples]) for key in ("source", "image"))
    results = np.concatenate([model.translate(part) for part in np.split(sources, 10)]).astype(
        float
    )
    right, shuffled = (np.abs(np.roll(results, n, 0) - photos).mean() / 255 for n in (0, 1))
    print(f"L1 with the right labels {right:.4f}, with others {shuffled:.4f}")
    assert right < 0.9 * shuffled


@pytest.mark.slow(part="learn-gan")
def test_cyclegan_learns_a_known_mapping(tmp_path, monkeypatch):
    model = command("--model_name=CycleGAN", model_dir=tmp_path, monkeypatch=monkeypatch)
    day = np.stack([Image.open(path) for path in (demo_folder("domains") / "valA").iterdir()])
    sunset = picture_folders.at_sunset(day)
    unchanged = np.abs(day.astype(float) - sunset).mean()
    for source, target, reverse in (day, sunset, False), (sunset, day, True):
        error = np.abs(model.translate(source, reverse).numpy().astype(float) - target).mean()
        print(f"Off by {error:.1f} levels; unchanged, by {unchanged:.1f}")
        assert error < unchanged / 2
