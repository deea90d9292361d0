"""Every layout gives the same objects, and every mistake in one is named."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO

from tests.support import layouts
from zoo import data
from zoo.config.sections.data import DetectionData
from zoo.data import rle
from zoo.data.check import check_dataset
from zoo.errors import UserError

WRITERS = {
    "voc": layouts.write_voc_objects,
    "coco": layouts.write_coco,
    "model garden": layouts.write_model_garden,
    "tfds": layouts.write_tfds,
}


def opened(folder, masks=False, **settings):
    return data.open_dataset(DetectionData(dir=folder, **settings), instance_masks=masks)


def problems(folder, severity="error", **options):
    """What stops a run, whether opening or the check finds it."""
    try:
        found = check_dataset(opened(folder, **options))["problems"]
    except UserError as error:
        return str(error)
    return "\n".join(each["message"] for each in found if each["severity"] == severity)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


@pytest.mark.parametrize("layout", WRITERS)
def test_each_layout_gives_the_same_objects(layout, tmp_path):
    WRITERS[layout](tmp_path / ("deep" if layout == "tfds" else "é [1]*"))
    dataset = opened(tmp_path, masks=layout != "tfds")
    assert dataset.class_names == ["cat", "dog"] and dataset.objects_per_image == 2
    assert dataset.category_ids == ([1, 2] if layout in ("voc", "tfds") else [3, 90])
    for records in dataset.train, dataset.val:
        samples = {each["image"].shape[:2]: each for each in data.validation_samples(records)}
        assert len(samples) == len(records) == 3
        for name, (size, objects) in layouts.OBJECTS.items():
            sample = samples[size]
            np.testing.assert_array_equal(sample["image"], layouts.photo(name))
            boxes = np.reshape([box for _, box in objects], (-1, 4))
            np.testing.assert_allclose(sample["boxes"], boxes, atol=1e-4)
            assert [dataset.class_names[c] for c in sample["classes"]] == [c for c, _ in objects]
            for mask in sample.get("instance_masks", ()):
                np.testing.assert_array_equal(mask > 0.5, [np.arange(56) < 28] * 56)
    assert check_dataset(dataset)["splits"]["train"]["classes"] == {"cat": 2, "dog": 1}


def test_tfds_by_name_prepares_once_and_asks_no_bucket(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    prepared, splits = layouts.write_tfds(tmp_path / "elsewhere"), []

    class Kennel(tfds.core.GeneratorBasedBuilder):
        VERSION = "1.0.0"

        def _info(self):
            features = tfds.features.FeatureConnector.from_config(str(prepared))
            return self.dataset_info_from_configs(features=features)

        def _split_generators(self, _):
            splits.append(None)
            assert tfds.core.utils.gcs_utils._is_gcs_disabled
            return {name: self._generate_examples() for name in ("train", "validation")}

        def _generate_examples(self):
            return layouts.tfds_examples()

    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))
    for name in "kennel", "kennel", prepared:
        assert len(data.open_dataset(DetectionData(dataset=f"tfds:{name}")).val) == 3
    assert len(splits) == 1

    monkeypatch.delattr(tfds.core.DatasetBuilder, "download_and_prepare")
    with pytest.raises(UserError, match="no instance masks"):
        data.open_dataset(DetectionData(dataset="tfds:coco/2017"), instance_masks=True)
    with pytest.raises(UserError, match="mnist has no objects"):
        data.open_dataset(DetectionData(dataset="tfds:mnist"))
    with pytest.raises(UserError, match="cannot provide no_such_set"):
        data.open_dataset(DetectionData(dataset="tfds:no_such_set"))
    for name in "voc/2007", "coco/2017":  # These get as far as the download.
        with pytest.raises(UserError, match="download_and_prepare"):
            data.open_dataset(DetectionData(dataset=f"tfds:{name}"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d["annotations"][1].update(category_id=7), "annotation 2 has the unknown cat"),
        (lambda d: d["annotations"][2].update(image_id=5), "annotation 3 (image_id 5)"),
        (lambda d: d["images"][0].update(file_name="gone.png"), "image 10 names"),
        (lambda d: d["images"][1].update(id=10), "image id 10 twice"),
        (lambda d: d["images"][2].update(width=21), "is 21x20 pixels"),
        (lambda d: d["annotations"][1].update(bbox=[1, 2, 3]), "annotations[1].bbox"),
        (lambda d: d["annotations"][0].pop("segmentation"), "annotation 1 has no usable seg"),
        (lambda d: d["annotations"][0].update(segmentation=[[1, 2, 3]]), "odd number"),
        (lambda d: d["annotations"][0].update(segmentation=[[1e12] * 6]), "far outside"),
        (lambda d: d["annotations"][1]["segmentation"].update(counts="xyz"), "do not add up"),
        (lambda d: d["annotations"][2]["segmentation"].update(size=[24, 40]), "mask is 40x24"),
        (lambda d: d.pop("categories"), "categories: field required"),
    ],
)
def test_mistakes_in_coco(change, message, tmp_path):
    change(document := layouts.coco_document())
    found = problems(layouts.write_coco(tmp_path, document), masks=True)
    assert message in found and "instances_train2017.json" in found


@pytest.mark.parametrize(
    ("fields", "severity", "message"),
    [
        ({"segmentation": [[]]}, "error", "masks are empty"),
        ({"bbox": [0.1, 0.1, 0.5, 0.5]}, "error", "Give them in pixels"),
        ({"bbox": [15, 10, 35, 19]}, "warning", "as if a corner were read as a size (3)"),
    ],
)
def test_a_converters_mistake_in_every_annotation(fields, severity, message, tmp_path):
    for annotation in (document := layouts.coco_document())["annotations"]:
        annotation.update(fields)
    assert message in problems(layouts.write_coco(tmp_path, document), severity, masks=True)


def test_coco_as_other_tools_write_it(tmp_path):
    document = layouts.coco_document()
    document["categories"].append({"id": 0, "name": "_background_"})
    document["images"][2]["id"] = "000012"
    document["annotations"][0].update(image_id="10", iscrowd=1, segmentation=[])
    document["annotations"][1].update(bbox=[5, 5, 0, 0], segmentation=[])
    dataset = opened(layouts.write_coco(tmp_path, document), masks=True)
    assert (dataset.category_ids, dataset.val[2].id) == ([3, 90], "000012")
    assert problems(tmp_path, masks=True) == ""


def test_a_models_class_that_the_data_lacks_gets_a_spare_id(tmp_path):
    config = DetectionData(dir=layouts.write_coco(tmp_path))
    dataset = data.open_dataset(config, categories={"cat": 1, "bird": 3, "dog": 2})
    assert dataset.category_ids == [3, 91, 90]


def test_a_tfrecord_belongs_to_one_split(tmp_path):
    for path in list(layouts.write_model_garden(tmp_path).iterdir()):
        path.rename(path.with_name(f"train_val_split_{path.name}"))
    assert (len(opened(tmp_path).train), len(opened(tmp_path).val)) == (3, 3)


def test_malformed_json(tmp_path):
    path = layouts.write_coco(tmp_path) / "annotations" / "instances_val2017.json"
    path.write_text('{"images": [],\n"annotations": [,]}')
    assert f"{path} is not valid JSON" in problems(tmp_path) and "line 2" in problems(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</annotation>", "", "a.xml is not valid XML (no element found: line"),
        ("<annotation>", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>', "a.xml is not valid XML"),
        ("<xmax>38", "<xmax>wide", "a.xml, object 2 has 'wide' for <bndbox/xmax>"),
        ("<name>dog</name>", "", "a.xml, object 1 has no <name>"),
        ("<name>cat", "<name>kat", "a.xml, object 2 has the unknown category 'kat'"),
        ("40</width><height>30", "30</width><height>40", "EXIF"),
    ],
)
def test_mistakes_in_voc(old, new, message, tmp_path):
    edit(layouts.write_voc_objects(tmp_path) / "Annotations" / "a.xml", old, new)
    (tmp_path / "JPEGImages" / "b.png").unlink()
    found = problems(tmp_path, class_names="dog,cat")
    assert message in found and "b.jpg is missing" in found


def test_mistakes_in_tfrecords(tmp_path):
    layouts.write_model_garden(tmp_path, without=["object/mask", "object/class/text"])
    assert opened(tmp_path).class_names == ["class_3", "class_90"]
    assert "record 1 has 2 objects" in problems(tmp_path, masks=True)
    assert "0 matches for the split 'test'" in problems(tmp_path, val_split="test")
    path = tmp_path / "my_val.record"
    path.write_bytes(path.read_bytes()[:-9])
    assert f"{path}, record 3 cannot be read" in problems(tmp_path)


def test_bad_boxes_are_named_and_dropped_and_crowds_are_not_trained_on(tmp_path):
    document = layouts.coco_document()
    boxes = [[5, 5, 0, 9], [5, 5, -3, 4], [50, 5, 9, 9], [float("nan"), 0, 5, 5], [35, 25, 20, 20]]
    first = document["annotations"][0]
    document["annotations"] += [first | {"id": 7 + n, "bbox": box} for n, box in enumerate(boxes)]
    first["iscrowd"] = 1
    dataset = opened(layouts.write_coco(tmp_path, document))
    np.testing.assert_array_equal(
        dataset.train[0].read()["boxes"], [[22, 10, 38, 30], [35, 25, 40, 30]]
    )
    named = check_dataset(dataset)["splits"]["train"]["bad_boxes"]
    assert [each.rpartition(" ")[2] for each in named] == ["7", "8", "9", "10"]
    warnings = problems(tmp_path, "warning", max_objects=1)
    assert "empty, inverted or outside their image (4)" in warnings
    assert "1 train image has over 1 object (a)" in warnings and "max_objects=2" in warnings


def test_classes_go_by_name_across_sets(tmp_path):
    main, extra = layouts.write_coco(tmp_path / "1"), layouts.write_voc_objects(tmp_path / "2")
    edit(extra / "Annotations" / "b.xml", "<name>cat", "<name>ant")
    dataset = opened(main, extra_train=[{"dir": extra}])
    assert (dataset.class_names, dataset.category_ids) == (["cat", "dog", "ant"], [3, 90, 91])
    assert [each.read()["classes"].tolist() for each in dataset.train[3:]] == [[1, 0], [2], []]

    edit(main / "annotations" / "instances_val2017.json", '"id": 90', '"id": 4')
    assert "number their classes differently" in problems(main)


def test_a_parent_category_is_dropped_unless_it_is_used(tmp_path):
    document = layouts.coco_document()
    document["categories"] = [each | {"supercategory": "pets"} for each in document["categories"]]
    document["categories"].append({"id": 0, "name": "pets", "supercategory": "none"})
    assert opened(layouts.write_coco(tmp_path / "1", document)).category_ids == [3, 90]
    document["annotations"][0]["category_id"] = 0
    assert opened(layouts.write_coco(tmp_path / "2", document)).category_ids == [0, 3, 90]


@pytest.mark.parametrize(
    ("layout", "file"),
    [("coco", "annotations/instances_val2017.json"), ("voc", "Annotations/a.xml")],
)
def test_a_damaged_file_gives_data_or_our_error(layout, file, tmp_path):
    WRITERS[layout](tmp_path)
    path = tmp_path / file
    original, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(60):
        damaged = bytearray(original)
        damaged[random.integers(len(damaged))] = random.choice(list(b'0-9"<]e \xff'))
        path.write_bytes(damaged)
        refused += bool(problems(tmp_path, masks=True))
    assert refused > 10


def test_real_coco_masks_are_those_of_pycocotools(real_data):
    root = real_data("coco_tiny")
    official = COCO(root / "annotations" / "instances_val2017.json")
    dataset, crowds = opened(root, masks=True), 0
    for record in dataset.val:
        for mask, each in zip(record.objects.masks(), official.imgToAnns[record.id], strict=True):
            np.testing.assert_array_equal(rle.decode(mask), official.annToMask(each))
            crowds += each["iscrowd"]
    assert crowds and dataset.category_ids == sorted(official.cats)


def test_real_voc_masks_lie_in_their_boxes(voc2007):
    dataset, shares = opened(voc2007, masks=True), []
    assert dataset.num_classes == 20 and any(r.objects.is_difficult.any() for r in dataset.val)
    for record in dataset.val[:60]:
        for mask, box in zip(record.objects.masks(), record.objects.boxes.astype(int), strict=True):
            if area := rle.area(mask):
                shares.append(rle.decode(mask)[box[1] : box[3], box[0] : box[2]].sum() / area)
    assert np.median(shares) > 0.99 and np.quantile(shares, 0.05) > 0.9


def test_the_clicks_in_real_bccd_are_dropped(real_data):
    report = check_dataset(opened(real_data("bccd")))
    bad = json.dumps([each["bad_boxes"] for each in report["splits"].values()])
    assert bad.count(".xml") == 2 and "00338" in bad and "00343" in bad


def test_tfrecords_in_split_folders(tmp_path):
    flat = layouts.write_model_garden(tmp_path / "flat")
    expected = [record.read() for record in opened(flat).val]
    for number, path in enumerate(sorted(flat.iterdir())):
        (folder := tmp_path / "split" / ("valid" if "val" in path.name else "train")).mkdir(
            parents=True, exist_ok=True
        )
        path.rename(folder / f"test tubes {number}.tfrecord")
    np.testing.assert_equal([record.read() for record in opened(tmp_path / "split").val], expected)


def test_rolabelimgs_rotated_boxes_become_the_upright_ones_around_them(tmp_path):
    root = layouts.write_voc_objects(tmp_path)
    (root / "Annotations" / "a.xml").write_text(
        "<annotation><object><type>robndbox</type><name>cat</name><robndbox><cx>20</cx><cy>15</cy>"
        f"<w>10</w><h>5</h><angle>{np.arctan2(3, 4)}</angle></robndbox></object></annotation>"
    )
    dataset = data.open_dataset(DetectionData(dir=root))
    np.testing.assert_allclose(dataset.train[0].objects.boxes, [[14.5, 10, 25.5, 20]])
    assert any("1 rotated box" in note for note in dataset.notes)
