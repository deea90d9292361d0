"""A detector whose right answers are known: it finds patches of pure red, green and blue."""

import json
from fractions import Fraction

import numpy as np
import scipy.ndimage
import tensorflow as tf
from PIL import Image

from tests.support.detectors import Twig
from zoo import models
from zoo.serving.video import video_files

NAMES = ["red <b>", "grün", "=blue"]
_ROWS, _CELLS = 20, 28


@models.register
class PatchFinder(models.Detector):
    """A patch's brightness is its score."""

    predicts_instance_masks = True

    def __init__(self, num_classes=3, backbone=None, **kwargs):
        kwargs = {"class_names": NAMES, "category_ids": [3, 7, 90], "image_size": 32} | kwargs
        super().__init__(num_classes, backbone or Twig(), None, {}, **kwargs)
        self.build()

    def detect(self, images, selection=None):
        def find(batch):
            least = (selection or self.selection).score_threshold
            return [np.stack(part) for part in zip(*(_find(e, least) for e in batch), strict=True)]

        kinds = [tf.float32, tf.float32, tf.int32, tf.int32, tf.float32]
        keys = "boxes", "scores", "classes", "count", "instance_masks"
        return dict(zip(keys, tf.numpy_function(find, [images], kinds), strict=True))


def _find(image, least):
    found = []
    for label in range(3):
        inside = (image[..., label] > 15) & (image.argmax(axis=-1) == label)
        parts, _ = scipy.ndimage.label(inside)
        for number, (rows, columns) in enumerate(scipy.ndimage.find_objects(parts), 1):
            part = parts[rows, columns] == number
            score = np.median(image[rows, columns, label][part]) / 255
            if score > least and min(part.shape) > 5:
                cells = [((np.arange(_CELLS) + 0.5) * n / _CELLS).astype(int) for n in part.shape]
                box = columns.start, rows.start, columns.stop, rows.stop
                found.append((box, score, label, part[np.ix_(*cells)]))
    found.sort(key=lambda each: -each[1])
    padding = [((0, 0, 0, 0), 0, -1, np.zeros((_CELLS, _CELLS)))] * (_ROWS - len(found))
    boxes, scores, classes, masks = zip(*found, *padding, strict=True)
    return (
        *(np.float32(boxes), np.float32(scores), np.int32(classes)),
        *(np.int32(len(found)), np.float32(masks)),
    )


def scene(shift=0, scores=(0.9, 0.6, 0.2)):
    """A red ring that moves right, a green square that moves left, and a blue bar."""
    image = np.zeros((96, 160, 3), np.uint8)
    rows, columns = np.ogrid[:96, :160]
    distance = np.hypot(rows - 25, columns - 25 - shift)
    image[(distance < 20) & (distance > 8), 0] = 255 * scores[0]
    image[52:76, 120 - shift : 144 - shift, 1] = 255 * scores[1]
    image[82:92, 10:60, 2] = 255 * scores[2]
    return image


def patches(seed, scores=(0.9, 0.9, 0.9)):
    """Returns an image with a rectangle of each class at a random place, and their boxes."""
    random, image, boxes = np.random.default_rng(seed), np.zeros((96, 160, 3), np.uint8), []
    for label, column in enumerate(random.permutation(3)):
        left, top = 53 * column + random.integers(2, 20), random.integers(2, 60)
        width, height = random.integers(20, 32, 2)
        image[top : top + height, left : left + width, label] = 255 * scores[label]
        boxes.append([int(each) for each in (left, top, left + width, top + height)])
    return image, boxes


def write_boxes(root, **splits):
    """Writes a COCO data set. A split is a list of an image and its (box, class) pairs."""
    for split, samples in splits.items():
        images, annotations = [], []
        for number, (image, objects) in enumerate(samples):
            (root / split).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(root / split / (name := f"{split}{'x' * number}.png"))
            images.append({"id": number, "file_name": name, "height": 96, "width": 160})
            for (left, top, right, bottom), label in objects:
                box = [left, top, right - left, bottom - top]
                entry = {"image_id": number, "category_id": label + 1, "bbox": box}
                annotations.append(entry | {"id": len(annotations) + 1})
        categories = [{"id": label + 1, "name": name} for label, name in enumerate(NAMES)]
        document = {"images": images, "annotations": annotations, "categories": categories}
        (root / split / "_annotations.coco.json").write_text(json.dumps(document))
    return root


def labelled(seeds):
    """Returns a split for `write_boxes`, with right labels."""
    return [
        (image, list(zip(boxes, range(3), strict=True))) for image, boxes in map(patches, seeds)
    ]


def write_video(path, frames, rate=Fraction(30000, 1001)):
    with video_files.writing(path, rate) as append:
        for frame in frames:
            append(frame)
    return path
