"""The MobileNets take timm's weights. `test_peers.py` holds their outputs to timm's own."""

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from tests.support.published import PORTRAIT
from zoo import models
from zoo.errors import UserError
from zoo.hub import class_names
from zoo.hub.download import fetch


@pytest.mark.parametrize(
    ("kind", "published"),
    [
        (models.MobileNetV4ConvSmall, 3_774_024),
        pytest.param(models.MobileNetV3Large100, 5_483_032, marks=pytest.mark.slow),
    ],
)
def test_timms_classifier_recognises_a_photo_from_the_embedding(kind, published):
    backbone = kind(weights="imagenet")
    top = safetensors.numpy.load_file(fetch(kind.imagenet, ""))
    weight, bias = top["classifier.weight"], top["classifier.bias"]
    assert sum(np.prod(each.shape) for each in backbone.trainable_weights) == published - 1_281_000
    photo = np.float32(Image.open(PORTRAIT).resize((224, 262)))[None]
    best = np.argmax(backbone.embed(photo) @ weight.T + bias)
    assert class_names.imagenet()[best].name == "military uniform"


def test_another_networks_file_and_a_dilation_are_refused():
    other = fetch(models.MobileNetV3Large100.imagenet, "")
    with pytest.raises(UserError, match="is not for this MobileNetV4ConvSmall"):
        models.MobileNetV4ConvSmall(weights=other, include_head=False)
    with pytest.raises(UserError, match="output_stride of 32"):
        models.MobileNetV4ConvSmall(output_stride=16)
