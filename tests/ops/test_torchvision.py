"""Box operations beside torchvision's. PyTorch runs in a process of its own."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support import processes
from tests.support.tensors import random_boxes, relative_gap
from zoo import ops
from zoo.losses.detection import focal_loss
from zoo.ops.detection import boxes
from zoo.ops.detection.nms import batched_nms
from zoo.ops.detection.roi_align import roi_align

pytestmark = pytest.mark.peers

STRIDES, WEIGHTS = (4, 8, 16, 32), (10.0, 10.0, 5.0, 5.0)
TORCHVISION = """
import sys
import numpy as np, torch
from torchvision import ops
from torchvision.models.detection._utils import BoxCoder

given = {key: torch.from_numpy(value) for key, value in np.load(sys.argv[1]).items()}
boxes, logits, answers = given["boxes"], given["logits"].requires_grad_(), {}

levels = ops.poolers.LevelMapper(2, 5)(list(boxes))
regions = torch.cat([torch.arange(2.0).repeat_interleave(512)[:, None], boxes.flatten(0, 1)], 1)
crops, maps = torch.zeros(1024, 7, 7, 5), [given[str(s)].requires_grad_() for s in (4, 8, 16, 32)]
for level, features in enumerate(maps):
    chosen = regions[levels == level]
    own = ops.roi_align(features.permute(0, 3, 1, 2), chosen, 7, 1 / (4 << level), 2, aligned=True)
    crops[levels == level] = own.permute(0, 2, 3, 1)
crops.backward(given["direction"].flatten(0, 1))
answers |= {"crops": crops, **{f"gradient{4 << n}": each.grad for n, each in enumerate(maps)}}

answers["kept"] = ops.batched_nms(boxes[0].clamp(min=0), given["scores"], given["groups"], 0.5)
coder = BoxCoder((10.0, 10.0, 5.0, 5.0))
answers["encoded"] = coder.encode_single(boxes[0], boxes[1])
answers["decoded"] = coder.decode_single(4 * logits, boxes[1])
answers["focal"] = ops.sigmoid_focal_loss(logits, given["truth"], 0.25, 2.0)
answers["focal_gradient"], = torch.autograd.grad(answers["focal"].sum(), logits)
np.savez(sys.argv[2], **{key: value.detach() for key, value in answers.items()})
"""


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("torchvision")
    given = {
        **{str(s): random.normal(size=(2, 640 // s, 768 // s, 5)) for s in STRIDES},
        "boxes": random_boxes((2, 512), 900) - 20,  # Some reach over each edge.
        "direction": random.normal(size=(2, 512, 7, 7, 5)),
        "scores": random.uniform(size=512),
        "groups": random.integers(0, 3, 512),
        "logits": random.normal(0, 4, (512, 4)),
        "truth": random.integers(0, 2, (512, 4)),
    }
    given = {key: np.float32(value) for key, value in given.items()}
    np.savez(folder / "given.npz", **given)
    processes.run("-c", TORCHVISION, folder / "given.npz", folder / "answers.npz")
    return tf.nest.map_structure(tf.constant, given), np.load(folder / "answers.npz")


def assert_close(actual, expected):
    print(f"gap: {relative_gap(actual, expected):.1e}")
    assert relative_gap(actual, expected) < 2e-5


@pytest.mark.parametrize("kernels", ["tuned", "stock"])
def test_roi_align(case, kernels):
    given, answers = case
    maps = {stride: given[str(stride)] for stride in STRIDES}
    align = roi_align if kernels == "tuned" else ops.stock_kernels()(roi_align)
    with tf.GradientTape() as tape:
        tape.watch(maps)
        crops = align(maps, given["boxes"], 7)
    assert_close(crops, answers["crops"])
    for stride, gradient in tape.gradient(crops, maps, given["direction"]).items():
        assert_close(gradient, answers[f"gradient{stride}"])


def test_suppression(case):
    given, answers = case
    inputs = tf.nn.relu(given["boxes"][:1]), given["scores"][None], given["groups"][None]
    indices, scores = batched_nms(*inputs, 512, iou_threshold=0.5)
    assert 50 < len(answers["kept"]) < 450
    np.testing.assert_array_equal(indices[scores > 0], answers["kept"])


def test_coding(case):
    given, answers = case
    targets, anchors = given["boxes"]
    assert_close(boxes.encode(targets, anchors, WEIGHTS), answers["encoded"])
    assert_close(boxes.decode(4 * given["logits"], anchors, WEIGHTS), answers["decoded"])


def test_focal_loss(case):
    given, answers = case
    with tf.GradientTape() as tape:
        tape.watch(given["logits"])
        losses = focal_loss(given["truth"], given["logits"])
    assert_close(losses, answers["focal"])
    assert_close(tape.gradient(losses, given["logits"]), answers["focal_gradient"])
