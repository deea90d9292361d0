import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from tests.support.tensors import liven
from zoo import models
from zoo.errors import UserError
from zoo.hub.catalogue import RESNET18
from zoo.hub.download import fetch

IMAGES = np.random.default_rng(0).uniform(0, 255, (1, 64, 96, 3)).astype("float32")


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("ResNet18", 11_689_512),
        ("ResNet34", 21_797_672),
        pytest.param("ResNet101", 44_549_160, marks=pytest.mark.slow),
        pytest.param("ResNet152", 60_192_808, marks=pytest.mark.slow),
        ("ResNet50V2", 25_549_352),
        pytest.param("ResNet101V2", 44_541_480, marks=pytest.mark.slow),
    ],
)
def test_parameter_counts_are_timms(name, published):
    model = models.create(name, include_top=True)
    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == published


@pytest.mark.parametrize("name", ["ResNet18", "ResNet50V2"])
def test_dilation_computes_the_strided_features_more_densely(name):
    strided = liven(models.create(name))
    expected = strided.features(IMAGES)
    for output_stride in 16, 8:
        dilated = models.create(name, output_stride=output_stride)
        dilated.set_weights(strided.get_weights())
        for level, features in dilated.features(IMAGES).items():
            stride = dilated.strides[level]
            assert features.shape == (1, 64 // stride, 96 // stride, dilated.channels[level])
            every = strided.strides[level] // stride
            tolerance = 1e-4 * np.abs(expected[level]).max()
            np.testing.assert_allclose(
                features[:, ::every, ::every], expected[level], atol=tolerance
            )
        assert dilated.strides["P5"] == output_stride


def test_multi_grid_multiplies_the_last_stages_rates():
    model = models.ResNet50(output_stride=16, multi_grid=(1, 2, 4))
    rates = [model.get_layer(f"stage4_block{n}_2_conv").dilation_rate[0] for n in (1, 2, 3)]
    assert rates == [2, 4, 8]


def test_without_rescaling_images_are_in_zero_to_one():
    model, unit = (
        liven(models.ResNetMini()),
        models.ResNetMini(include_rescaling=False, pooling="avg"),
    )
    unit.set_weights(model.get_weights())
    np.testing.assert_allclose(unit(IMAGES / 255), np.mean(model(IMAGES), (1, 2)), atol=1e-4)


@pytest.mark.parametrize("name", ["ResNet18", "ResNet50"])
def test_imagenet_weights_recognise_a_photograph(name, voc2007):
    model = models.create(name, weights="imagenet", include_top=True)
    with Image.open(next(voc2007.rglob("JPEGImages/000033.jpg"))) as airliner:
        image = np.asarray(airliner.resize((320, 224)), "float32")
    assert np.argmax(model(image[None])) == 404


def test_a_local_file_loads_and_another_models_file_is_refused(tmp_path):
    pretrained = models.ResNet18(weights="imagenet")
    path = fetch(RESNET18)
    kernel = safetensors.numpy.load_file(path)["layer2.0.downsample.0.weight"][:, :, 0, 0].T
    pretrained.save_weights(tmp_path / "own.weights.h5")
    for weights, norm in (path, "frozen"), (path, "group"), (tmp_path / "own.weights.h5", "batch"):
        layer = models.ResNet18(weights=weights, norm=norm).get_layer("stage2_block1_shortcut_conv")
        np.testing.assert_array_equal(layer.kernel[0, 0], kernel)
    with pytest.raises(UserError, match="is not for this ResNet34"):
        models.ResNet34(weights=path)
    with pytest.raises(UserError, match="--initial_checkpoint"):
        models.ResNet34(weights=tmp_path / "own.weights.h5")


def test_a_failed_download_names_the_ways_out(monkeypatch, tmp_path):
    def offline(*_, **__):
        raise huggingface_hub.errors.LocalEntryNotFoundError("no connection")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(UserError, match=r"no connection.*weights=PATH.*--backbone_weights=none"):
        models.ResNet34(weights="imagenet")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output_stride": 4}, "8, 16 or 32"),
        ({"stackwise_dilations": [1, 2, 1, 2]}, "stackwise_dilations must be"),
        ({"stackwise_dilations": [1, 1, 1, 2], "output_stride": 8}, "stackwise_dilations must be"),
        ({"multi_grid": [1, 2, 4], "output_stride": 16}, "2 blocks"),
        ({"norm": "layer"}, "Unknown norm"),
        ({"weights": "absent.safetensors"}, "no weights file"),
        ({"weights": __file__}, "not a safetensors file"),
        ({"weights": "imagenet", "deep_stem": True}, "No ImageNet weights"),
        ({"input_shape": (64, 64, 1)}, "input_shape"),
        ({"output_strides": 8}, "Did you mean output_stride"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(UserError, match=message):
        models.create("ResNet18", **options)
