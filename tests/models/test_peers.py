"""Our backbones beside timm's. PyTorch runs in its own process: it can clash with TensorFlow."""

import json

import numpy as np
import pytest

from tests.support import processes
from zoo import models

pytestmark = pytest.mark.peers

TIMM = """
import json, sys
import numpy as np, safetensors.torch, timm, torch

folder, name, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
torch.manual_seed(0)
model = timm.create_model(name, **options).eval()
if not options.get("pretrained"):
    for key, value in model.state_dict().items():
        if value.ndim == 1:
            is_scale = key.endswith(("weight", "running_var"))
            value.uniform_(*((0.4, 0.7) if is_scale else (-0.1, 0.1)))
    safetensors.torch.save_file(model.state_dict(), f"{folder}/model.safetensors")
mean, std = (np.float32(model.pretrained_cfg[key]) for key in ("mean", "std"))
images = torch.from_numpy((np.load(f"{folder}/images.npy") / 255 - mean) / std)
with torch.no_grad():
    np.save(f"{folder}/logits.npy", model(images.permute(0, 3, 1, 2)))
"""


@pytest.mark.parametrize(
    ("name", "options", "peer", "peer_options"),
    [
        ("ResNet18", {"weights": "imagenet"}, "resnet18.a1_in1k", {"pretrained": True}),
        ("ResNet50", {"weights": "imagenet"}, "resnet50.a1_in1k", {"pretrained": True}),
        ("ResNet34", {"output_stride": 8}, "resnet34", {"output_stride": 8}),
        ("ResNet50", {"deep_stem": True}, "resnet50c", {}),
        ("ResNet101", {"output_stride": 16}, "resnet101", {"output_stride": 16}),
        ("ResNet152", {}, "resnet152", {}),
        ("ResNet50V2", {"output_stride": 16}, "resnetv2_50", {"output_stride": 16}),
        ("ResNet50V2", {"deep_stem": True}, "resnetv2_50", {"stem_type": "deep"}),
        ("ResNet101V2", {}, "resnetv2_101", {}),
    ],
)
def test_logits_match_timm(name, options, peer, peer_options, tmp_path):
    images = np.random.default_rng(0).uniform(0, 255, (2, 150, 203, 3)).astype("float32")
    np.save(tmp_path / "images.npy", images)
    processes.run("-c", TIMM, tmp_path, peer, json.dumps(peer_options))
    expected = np.load(tmp_path / "logits.npy")

    options = {"weights": tmp_path / "model.safetensors", **options}
    model = models.create(name, include_top=True, classifier_activation=None, **options)
    gap = np.abs(model(images) - expected).max()
    print(f"{name} {peer}: gap {gap:.1e}, logits up to {np.abs(expected).max():.1e}")
    assert gap < 1e-3 * min(1, np.abs(expected).max())


@pytest.mark.parametrize("kind", [models.MobileNetV4ConvSmall, models.MobileNetV3Large100])
def test_a_mobilenets_embedding_matches_timm(kind, tmp_path):
    images = np.random.default_rng(0).uniform(0, 255, (2, 150, 203, 3)).astype("float32")
    np.save(tmp_path / "images.npy", images)
    peer = kind.imagenet.repository.removeprefix("timm/")
    processes.run("-c", TIMM, tmp_path, peer, json.dumps({"pretrained": True, "num_classes": 0}))
    expected = np.load(tmp_path / "logits.npy")
    assert np.abs(kind(weights="imagenet").embed(images) - expected).max() < 1e-4 < expected.std()
