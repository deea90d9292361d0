import numpy as np
import pytest

from tests.support import detectors
from tests.support.dinov2 import Seedling
from tests.support.tensors import liven
from zoo import models
from zoo.errors import UserError


def test_a_window_sees_only_itself_until_a_global_block():
    images = np.random.default_rng(0).uniform(0, 255, (1, 32, 64, 3)).astype(np.float32)
    other = images.copy()
    other[:, 16:24, :8] = 0  # In the bottom left window of a grid that is not square.
    backbone = liven(detectors.small_vit(windows=2, taken=[1, 2], global_blocks=[2]))
    changed = np.abs(backbone(images) - backbone(other))[0].reshape(4, 8, 2, 64).max(-1) > 1e-6
    assert changed[2:, :4, 0].all() and changed[..., 0].sum() == 8 and changed[..., 1].all()


def test_inference_is_the_first_group_and_no_group_sees_another():
    model = liven(detectors.detector("RFDETRSeg"))
    features = {"P4": model.backbone.features(detectors.images_with_objects()["image"])["P4"]}
    alone, among = (model.predictions(features, training)[-1] for training in (False, True))
    assert among.boxes.shape[1:3] == (2, 12)
    np.testing.assert_allclose(alone.boxes, among.boxes[:, :1], rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(alone.masks.logits(), among.masks.logits()[..., :12], atol=1e-3)


def test_it_reads_several_blocks_of_a_dinov2_and_has_no_more_queries_than_cells():
    model = models.RFDETR(1, Seedling(), **detectors.small_arguments("RFDETR"))
    assert model.backbone.channels == {"P4": 256}
    found = model.detect(np.zeros((1, 28, 42, 3), np.uint8), models.Selection(score_threshold=0))
    assert found["count"] == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filters": 6}, "a multiple of 4"),
        ({"cross_heads": 3}, "of the 3 heads"),
        ({"stretch": True}, "needs an image_size"),
    ],
)
def test_arguments_that_cannot_work(options, message):
    with pytest.raises(UserError, match=message):
        detectors.detector("RFDETR", **options)
