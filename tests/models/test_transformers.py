"""The catalogue's models beside transformers and timm, on real photos."""

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.support import processes
from tests.support.published import DETR, PORTRAIT, SAM, pixels
from zoo import models
from zoo.hub.catalogue import PRETRAINED
from zoo.losses.set_prediction import Objects, QueryOutputs, SoftmaxClasses, set_losses

pytestmark = pytest.mark.peers

START = """
import sys
import numpy as np, torch, transformers
from PIL import Image

torch.set_grad_enabled(False)
output, repository, revision, *paths = sys.argv[1:]
photos = [Image.open(path).convert("RGB") for path in paths]
def load(kind):
    return kind.from_pretrained(repository, revision=revision)
"""
DETECT = """
processor, model = load(transformers.AutoImageProcessor), load(transformers.DetrForObjectDetection)
found = {}
for index, photo in enumerate(photos):
    outputs = model(**processor(photo, return_tensors="pt"))
    (own,) = processor.post_process_object_detection(outputs, 0.5, [photo.size[::-1]])
    found[f"pixels{index}"] = processor(photo, do_rescale=False, do_normalize=False).pixel_values[0]
    order = own["scores"].argsort(descending=True)
    found |= {f"{key}{index}": each[order] for key, each in own.items()}
np.savez(output, **found)
"""
SCORE = """
from transformers.loss.loss_for_object_detection import ForObjectDetectionLoss

torch.manual_seed(0)
logits, boxes = 2 * torch.randn(3, 20, 6), torch.rand(3, 20, 4) / 2 + 0.1
classes, true_boxes = torch.randint(5, (3, 7)), torch.rand(3, 7, 4) / 2 + 0.1
classes[0], classes[1, 3:] = -1, -1
labels = [{"class_labels": c[c >= 0], "boxes": b[c >= 0]} for c, b in zip(classes, true_boxes)]
config = transformers.DetrConfig.from_pretrained(repository, revision=revision, num_labels=5)
loss, _, _ = ForObjectDetectionLoss(logits, labels, "cpu", boxes, config)
np.savez(output, logits.log_softmax(-1), boxes, classes.int(), true_boxes, loss)
"""
OUTLINE = """
processor, model = load(transformers.SamProcessor), load(transformers.SamModel)
boxes = {"input_boxes": [[[160, 20, 370, 340]]]}
points = {"input_points": [[[[250, 480], [260, 200]]]], "input_labels": [[[1, 0]]]}
embedding = model.get_image_embeddings(processor(photos[0], return_tensors="pt").pixel_values)
found = {}
for name, prompt in {"boxes": boxes, "points": points, "both": boxes | points}.items():
    inputs = processor(photos[0], **prompt, return_tensors="pt")
    outputs = model(image_embeddings=embedding, **{key: inputs[key] for key in prompt})
    sizes = inputs.original_sizes, inputs.reshaped_input_sizes
    (found[name],) = processor.post_process_masks(outputs.pred_masks, *sizes)
    found[f"{name}_scores"] = outputs.iou_scores[0]
np.savez(output, **found)
"""
CLASSIFY = """
import timm

model = timm.create_model(f"hf_hub:{repository}@{revision}", pretrained=True).eval()
prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
np.savez(output, model(torch.stack([prepare(photo) for photo in photos])).softmax(1))
"""


@pytest.fixture
def peer(tmp_path):
    def ask(script, name, *photos):
        source, output = PRETRAINED[name].source, tmp_path / "peer.npz"
        processes.run("-c", START + script, output, source.repository, source.revision, *photos)
        return dict(np.load(output))

    return ask


@pytest.fixture
def photos(real_data):
    return [PORTRAIT, *sorted((real_data("coco_tiny") / "val2017").iterdir())[:3]]


def test_detr(peer, photos):
    expected, detr = peer(DETECT, DETR, *photos), zoo.load(DETR)
    for index, photo in enumerate(photos):
        # The peer resizes with torchvision, which is a level off from Pillow here and there.
        resized = expected[f"pixels{index}"].transpose(1, 2, 0).astype(np.uint8)
        gaps = np.abs(detr.model.to_training_scale(pixels(photo)[None]).images[0] - resized)
        assert np.max(gaps) <= 2 and np.mean(gaps) < 0.05

        found, size = detr.predict(resized), pixels(photo).shape[1::-1] * 2
        ids = np.take(detr.model.category_ids, found["classes"])
        np.testing.assert_array_equal(ids, expected[f"labels{index}"])
        np.testing.assert_allclose(found["scores"], expected[f"scores{index}"], atol=1e-4)
        boxes = found["boxes"] / (resized.shape[1::-1] * 2) * size
        np.testing.assert_allclose(boxes, expected[f"boxes{index}"].clip(0, size), atol=0.02)


def test_detrs_loss(peer):
    classes, boxes, *truth, expected = map(tf.constant, peer(SCORE, DETR).values())
    weights = models.DETR.default_loss_weights
    predicted = QueryOutputs(SoftmaxClasses(classes[:, None]), boxes[:, None])
    terms = set_losses([predicted], Objects(*truth), weights)
    found = sum(weights[name] * total / count for name, (total, count) in terms.items())
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_sam(peer):
    expected, sam = peer(OUTLINE, SAM, PORTRAIT), zoo.load(SAM)
    boxes = {"boxes": [160, 20, 370, 340]}
    points = {"points": [[250, 480], [260, 200]], "point_labels": [1, 0]}
    for name, prompt in {"boxes": boxes, "points": points, "both": boxes | points}.items():
        found = sam.predict(PORTRAIT, **prompt, multimask=True)
        np.testing.assert_allclose(found["scores"], expected[f"{name}_scores"], atol=2e-3)
        assert np.mean(found["masks"] != expected[name]) < 2e-4


@pytest.mark.parametrize("name", ["resnet18_imagenet", "resnet50_imagenet"])
def test_classifiers(name, peer, photos):
    (expected,), model = peer(CLASSIFY, name, *photos).values(), zoo.load(name)
    found = np.stack([model.predict(photo)["probabilities"] for photo in photos])
    np.testing.assert_allclose(found, expected, atol=0.03)
