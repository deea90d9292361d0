"""The masks of a label map equal those that dense masks give, and need far less memory."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.ndimage

from zoo.data import rle
from zoo.serving.results import label_maps
from zoo.serving.results.base import Input
from zoo.serving.results.panoptic import PanopticResult
from zoo.serving.results.segmentation import SegmentationResult


def results_of(labels, instances, ids):
    item, names = Input(np.zeros((*labels.shape, 3), np.uint8)), list(map(str, range(255)))
    model = SimpleNamespace(class_names=names, things=[1], ignore_label=2, max_depth=None)
    objects = {"ids": ids, "classes": np.ones_like(ids), "scores": np.ones(len(ids))}
    maps = {"labels": labels, "instances": instances}
    return SegmentationResult({"labels": labels}, item, names), PanopticResult(
        maps | objects, item, model
    )


def regions_of(inside):
    parts, count = scipy.ndimage.label(inside, np.ones((3, 3)))
    return [rle.encode(parts == number) for number in range(1, count + 1)]


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (17, 23)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_masks_and_regions_equal_those_of_dense_masks(shape, dtype, monkeypatch):
    monkeypatch.setattr(label_maps, "_PIXELS_AT_ONCE", 60)
    random = np.random.default_rng(0)
    labels = random.choice([0, 2, 5, 200], shape, p=[0.5, 0.2, 0.2, 0.1]).astype(dtype)
    instances = random.choice([0, 3, 7], shape, p=[0.8, 0.1, 0.1]).astype(dtype)
    semantic, panoptic = results_of(labels, instances, ids := np.array([7, 4, 3]))

    present = np.unique(labels).tolist()
    assert semantic.names == list(map(str, present)) and semantic.to_dict()["classes"] == present
    assert semantic.to_dict()["masks"] == [rle.encode(labels == label) for label in present]
    expected = [(label, mask) for label in present for mask in regions_of(labels == label)]
    assert [(each.label, each.mask) for each in semantic.instances()] == expected
    assert f"{present[0]} {np.mean(labels == present[0]):.0%}" in repr(semantic)

    stuff = {n: (labels == n) & (instances == 0) for n in np.setdiff1d(labels[instances == 0], 2)}
    sent, objects = panoptic.to_dict(), [rle.encode(instances == number) for number in ids]
    assert sent["masks"] == objects
    assert sent["stuff"] == {str(label): rle.encode(inside) for label, inside in stuff.items()}
    regions = [mask for inside in stuff.values() for mask in regions_of(inside)]
    assert [each.mask for each in panoptic.instances()] == objects + regions
    assert ", ".join(map(str, stuff)) in repr(panoptic)


def test_nothing_holds_a_dense_mask_for_each_class():
    labels = np.arange(150, dtype=np.int32).reshape(10, 15).repeat(100, 0).repeat(100, 1)
    for result in results_of(labels, labels * (labels > 99), np.arange(100, 150)):
        tracemalloc.start()
        result.plot(), result.to_dict(), result.instances(), result.names, repr(result)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 20 * labels.size
