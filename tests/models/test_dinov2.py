import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tests.support import detectors, panoptic
from tests.support.dinov2 import Seedling
from tests.support.tensors import labelled_images
from zoo import evaluation, models
from zoo.errors import UserError
from zoo.layers.guided import GuidedUpsampling


@pytest.fixture(scope="module")
def pretrained():
    return models.DINOv2Small(weights="imagenet")


def transformers_tokens(reference, images):
    import torch

    pixels = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        return reference(torch.tensor(pixels).float().permute(0, 3, 1, 2)).last_hidden_state.numpy()


@pytest.mark.peers
@pytest.mark.parametrize(
    ("name", "width", "depth"), [("Small", 384, 12), ("Base", 768, 12), ("Large", 1024, 24)]
)
def test_features_match_the_transformers_library(name, width, depth, tmp_path):
    """Small has its real weights, and the others random ones."""
    import transformers

    if name == "Small":
        reference, weights = (
            transformers.AutoModel.from_pretrained("facebook/dinov2-small"),
            "imagenet",
        )
    else:
        sizes = {
            "hidden_size": width,
            "num_hidden_layers": depth,
            "num_attention_heads": width // 64,
        }
        reference = transformers.Dinov2Model(transformers.Dinov2Config(**sizes, image_size=518))
        reference.eval().save_pretrained(tmp_path)
        weights = tmp_path / "model.safetensors"
    encoder = models.create(f"DINOv2{name}", weights=weights).encoder
    for size in [(70, 126), *[(224, 224), (518, 518), (602, 154)] * (name == "Small")]:
        images = np.random.default_rng(0).uniform(0, 255, (1, *size, 3)).astype(np.float32)
        expected, found = transformers_tokens(reference, images), encoder(images)
        patches = found["patches"].numpy()[..., -width:].reshape(1, -1, width)
        print(name, size, np.abs(patches - expected[:, 1:]).max())
        np.testing.assert_allclose(patches, expected[:, 1:], atol=1e-3)
        np.testing.assert_allclose(found["summary"][:, -width:], expected[:, 0], atol=1e-3)


def test_the_published_weights_tell_aeroplanes_from_other_things(pretrained, voc2007):
    def embedded(name):
        picture = Image.open(next(voc2007.rglob(f"JPEGImages/{name}.jpg"))).resize((256, 192))
        return tf.math.l2_normalize(pretrained.embed(np.asarray(picture)[None])[0])

    plane, other_plane, monitor, dog = map(embedded, ["000032", "000033", "000039", "000063"])
    assert np.dot(plane, other_plane) > 0.2 + max(np.dot(plane, monitor), np.dot(plane, dog))


def test_a_gans_feature_network_gives_its_embeddings(pretrained):
    network = evaluation.FeatureNetwork.named("DINOv2Small", 64)
    images = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)
    np.testing.assert_allclose(network(images), pretrained.embed(images), atol=1e-4)


@pytest.mark.parametrize(("output_stride", "last"), [(32, (2, 3)), (16, (4, 5))])
def test_the_levels_have_a_resnets_sizes(output_stride, last):
    features = Seedling(output_stride=output_stride).features(np.zeros((1, 50, 70, 3), "f4"))
    assert [each.shape[1:3] for each in features.values()] == [(13, 18), (7, 9), (4, 5), last]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["RetinaNet", "DeepLabV3Plus", "MaskRCNN", "PanopticDeepLab"])
def test_other_heads_learn_on_it(name):
    options, batch = {"filters": 8}, dict(zip(["image", "mask"], labelled_images(4), strict=True))
    if name in detectors.NAMES:
        options, batch = detectors.small_arguments(name), detectors.images_with_objects()
    elif name == "PanopticDeepLab":
        batch = panoptic.batch_with_targets(name)
    model = models.create(name, num_classes=5, backbone=Seedling(filters=16), **options)
    model.compile("adam")
    losses = model.fit(tf.data.Dataset.from_tensors(batch), epochs=15, verbose=0).history["loss"]
    assert np.mean(losses[-3:]) < np.mean(losses[:3])


def test_guided_upsampling_moves_a_boundary_to_the_guides_edge():
    for edge in 13, 15, 18:
        truth = np.broadcast_to(np.arange(32) >= edge, (1, 16, 32)).astype("f4")[..., None]
        coarse = truth.reshape(1, 4, 4, 8, 4, 1).mean((2, 4))
        guided = GuidedUpsampling(4)([coarse, 20 * truth]).numpy()
        assert (
            np.abs(guided - truth).max()
            < 0.01
            < np.abs(tf.image.resize(coarse, (16, 32)) - truth).max()
        )
    constant = GuidedUpsampling(4)(
        [0 * coarse + 3, np.random.default_rng(0).normal(size=(1, 16, 32, 5))]
    )
    np.testing.assert_allclose(constant, 3, 1e-5)


@pytest.mark.parametrize("size", [(32, 32), (33, 34), (35, 47)])
def test_the_light_head_takes_any_size(size):
    model = models.LightSegmenter(3, detectors.Twig())
    model.compile("sgd", run_eagerly=True)
    images, masks = labelled_images(2, size)
    assert model(images).shape == (2, *size, 3)
    doubled = model.test_on_batch(images, masks, np.full(masks.shape, 2, "f4"))
    assert 0 < doubled == pytest.approx(2 * model.test_on_batch(images, masks))


def test_mistakes():
    class Mislabelled(Seedling):
        repository, revision = models.DINOv2Small.repository, models.DINOv2Small.revision

    with pytest.raises(UserError, match="not for this size of DINOv2"):
        Mislabelled(weights="imagenet")
    with pytest.raises(UserError, match="16 or 32"):
        Seedling(output_stride=8)
    with pytest.raises(UserError, match="no first conv to widen"):
        models.MotionDeepLab(2, Seedling(filters=8), filters=8)
