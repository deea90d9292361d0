"""One small clip, written in each layout by hand and read back."""

import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tests.support.layouts import png
from zoo import data
from zoo.config.sections.data import PanopticData, SegmentationData, VideoData
from zoo.data import clips, transforms
from zoo.data.check import check_dataset
from zoo.data.sources.descriptions import describe
from zoo.errors import UserError

# Cityscapes' road, two cars, a crowd of persons, and void.
LABELS = np.array([[0, 13, 13, 11, 255]], np.int32).repeat(4, 0)
INSTANCES = np.array([[0, 1, 2, 0, 0]], np.int32).repeat(4, 0)
METRES = np.array([[0, 1.5, 20, 80, 3]], np.float32).repeat(4, 0)
STORED_DEPTH = (METRES * 256).astype(np.uint16)


def photo(frame):
    return np.full((*LABELS.shape, 3), frame, np.uint8)


def save(path, array, palette=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = Image.fromarray(array)
    if palette:
        picture.putpalette(bytes(range(256)) * 3)
    picture.save(path)


def in_step_format(instances=INSTANCES):
    return np.stack([LABELS, instances // 256, instances % 256], -1).astype(np.uint8)


def write_step(root, frames=range(3)):
    for split, offset in ("train", 0), ("val", 100):
        for frame in frames:
            save(root / f"images/{split}/0002/{frame:06d}.png", photo(frame + offset))
            save(root / f"panoptic_maps/{split}/0002/{frame:06d}.png", in_step_format())


def write_dvps(root, form):
    for frame in range(3):
        start = root / f"val/000007_{frame:06d}_frankfurt_000000_000294"
        files = {"leftImg8bit": photo(frame), "depth": STORED_DEPTH}
        if form == "two files":
            files = {"leftImg8bit": photo(frame), "depth_718.856": STORED_DEPTH}
            files |= {
                "gtFine_class": LABELS.astype("u1"),
                "gtFine_instance": INSTANCES.astype("u1"),
            }
        elif form == "ids":
            ids = np.minimum(LABELS, 32) * 1000 + INSTANCES
            files["gtFine_instanceTrainIds"] = ids.astype(np.uint16)
        else:
            files["gtFine_instanceTrainIds"] = in_step_format()
        for kind, array in files.items():
            save(start.with_name(f"{start.name}_{kind}.png"), array)


def write_deeplab2(root):
    def example(frame):
        ids = (LABELS * 1000 + INSTANCES).astype(np.int32).tobytes()
        texts = {
            "image/encoded": png(photo(frame)),
            "next_image/encoded": png(photo(frame + 1)),
            "image/segmentation/class/encoded": ids,
            "next_image/segmentation/class/encoded": ids,
            "image/segmentation/class/format": b"raw",
            "image/depth/encoded": STORED_DEPTH.astype(np.int32).tobytes(),
            "image/depth/format": b"raw",
            "video/sequence_id": b"0002",
            "video/frame_id": b"%06d" % frame,
        }
        features = {key: {"bytes_list": {"value": [each]}} for key, each in texts.items()}
        for key, side in zip(["image/height", "image/width"], LABELS.shape, strict=True):
            features[key] = {"int64_list": {"value": [side]}}
        return tf.train.Example(features={"feature": features}).SerializeToString()

    for shard, frame in enumerate([1, 0]):
        with tf.io.TFRecordWriter(str(root / f"val-0000{shard}-of-00002.tfrecord")) as writer:
            writer.write(example(frame))


def write_coco(path, image, categories, change=lambda document: None):
    ids = np.array([[70000, 5, 300, 9, 0]]).repeat(4, 0)
    save(path.with_suffix("") / "a.png", np.stack([ids, ids >> 8, ids >> 16], -1).astype("u1"))
    road, person, car = categories
    segments = [(70000, road, 0), (5, car, 0), (300, car, 0), (9, person, 1)]
    infos = [
        {"id": n, "category_id": category, "iscrowd": crowd} for n, category, crowd in segments
    ]
    document = {
        "images": [image],
        "annotations": [{"image_id": image["id"], "file_name": "a.png", "segments_info": infos}],
        "categories": [
            {"id": each, "name": name, "isthing": int(name != "road")}
            for each, name in zip(categories, ["road", "person", "car"], strict=True)
        ],
    }
    change(document)
    path.write_text(json.dumps(document))


def write_coco_folder(root, change=lambda document: None):
    save(root / "val2017/a.png", photo(0))
    image = {"id": 42, "file_name": "a.png"}
    write_coco(root / "annotations/panoptic_val2017.json", image, [149, 1, 3], change)


def write_cityscapes(root, form):
    name = "aachen_000000_000019"
    save(root / f"leftImg8bit/val/aachen/{name}_leftImg8bit.png", photo(0))
    if form == "json":
        image = {"id": name, "file_name": f"{name}_gtFine_leftImg8bit.png"}
        write_coco(root / "gtFine/cityscapes_panoptic_val_trainId.json", image, [0, 11, 13])
        return
    row = {"instanceIds": [7, 26000, 26001, 24, 29000], "labelIds": [7, 26, 26, 24, 29]}
    stored = np.array([row.get(form, LABELS[0])], np.uint16).repeat(4, 0)
    save(root / f"gtFine/val/aachen/{name}_gtFine_{form}.png", stored)


def validation(root, kind=PanopticData, **settings):
    return data.open_dataset(kind(dir=root, **settings), train=False, depth=True)


def errors(dataset):
    problems = check_dataset(dataset)["problems"]
    return "\n".join(each["message"] for each in problems if each["severity"] == "error")


@pytest.mark.parametrize(
    ("write", "settings", "frames", "has_depth"),
    [
        (write_step, {}, 3, False),
        (lambda root: write_dvps(root, "ids"), {}, 3, True),
        (lambda root: write_dvps(root, "rgb"), {"ignore_label": 255}, 3, True),
        (lambda root: write_dvps(root, "two files"), {"things": [11, "building", 13]}, 3, True),
        (write_deeplab2, {"description": "kitti_step"}, 3, True),
        (lambda root: write_cityscapes(root, "json"), {}, 1, False),
        (lambda root: write_cityscapes(root, "instanceIds"), {}, 1, False),
    ],
)
def test_each_layout_gives_the_same_sample(write, settings, frames, has_depth, tmp_path):
    write(tmp_path)
    dataset = validation(tmp_path, **settings)
    samples = list(data.validation_samples(dataset.val).as_numpy_iterator())
    assert errors(dataset) == "" and dataset.num_classes == 19
    assert [each["image"][0, 0, 0] % 100 for each in samples] == list(range(frames))
    counts_from_0 = any(tmp_path.rglob("*instanceTrainIds*"))  # Cityscapes-DVPS has no crowds.
    instances = INSTANCES + np.isin(LABELS, dataset.things) * counts_from_0
    for sample in samples:
        np.testing.assert_equal(
            sample["mask"], np.where(LABELS == 255, dataset.ignore_label, LABELS)
        )
        np.testing.assert_equal(sample["instances"], instances)
    np.testing.assert_equal(samples[0].get("depth"), METRES if has_depth else None)


def test_motchallenge_trains_on_0009_and_scores_0002(tmp_path):
    root = tmp_path / "MOTChallenge-STEP"
    for clip in "0002", "0009":
        save(root / f"images/train/{clip}/000001.png", photo(0))
        save(root / f"panoptic_maps/train/{clip}/000001.png", in_step_format())
    dataset = data.open_dataset(VideoData(dir=root))
    assert [each.image.parent.name for each in (*dataset.train, *dataset.val)] == ["0009", "0002"]


def test_coco_numbers_its_classes_by_their_ids(tmp_path):
    write_coco_folder(tmp_path)
    dataset = validation(tmp_path / "annotations")
    assert (dataset.class_names, dataset.things) == (["person", "car", "road"], [0, 1])
    assert (dataset.category_ids, dataset.val[0].id) == ([1, 3, 149], 42)
    sample = dataset.val[0].read()
    assert (sample["mask"][0].tolist(), sample["instances"][0].tolist()) == (
        [2, 1, 1, 0, 255],
        [0, 1, 2, 0, 0],
    )


@pytest.mark.parametrize("form", ["labelIds", "labelTrainIds"])
def test_cityscapes_for_semantic_segmentation(form, tmp_path):
    write_cityscapes(tmp_path, form)
    dataset = validation(tmp_path, SegmentationData)
    assert errors(dataset) == "" and dataset.class_names[13] == "car"
    np.testing.assert_equal(dataset.val[0].read()["mask"], LABELS)


@pytest.mark.parametrize(
    ("row", "palette", "labels", "tracks"),
    [
        ([0, 255, 255, 0, 0], False, [0, 1, 1, 0, 0], [0, 1, 1, 0, 0]),
        ([0, 1, 2, 0, 255], True, [0, 1, 1, 0, 255], [0, 1, 2, 0, 0]),
    ],
)
def test_davis_of_2016_and_2017(row, palette, labels, tracks, tmp_path):
    for clip in "bear", "dog":
        for frame in 9, 10:
            save(tmp_path / f"JPEGImages/480p/{clip}/{frame}.png", photo(frame))
            save(tmp_path / f"Annotations/480p/{clip}/{frame}.png", np.uint8([row] * 4), palette)
    (lists := tmp_path / "ImageSets" / ("2017" if palette else "480p")).mkdir(parents=True)
    line = "dog" if palette else "/JPEGImages/480p/dog/9.jpg /Annotations/480p/dog/9.png"
    (lists / "val.txt").write_text(line)
    records = validation(tmp_path, VideoData).val
    assert [record.name for record in records] == ["dog_9", "dog_10"]
    sample = records[0].read()
    assert (sample["mask"][0].tolist(), sample["instances"][0].tolist()) == (labels, tracks)


@pytest.mark.parametrize(("name", "held_out"), [("davis", {40, 52}), ("rgbd", {5})])
def test_real_clips_without_splits_hold_out_whole_clips_or_an_end(name, held_out, real_data):
    dataset = data.open_dataset(VideoData(dir=real_data(name)), depth=True)
    everything = validation(real_data(name), val_split="all").val
    assert len(dataset.val) in held_out and errors(dataset) == ""
    assert sorted(r.name for r in [*dataset.train, *dataset.val]) == sorted(
        r.name for r in everything
    )
    if name == "rgbd":
        depth = dataset.val[0].read()["depth"]
        assert depth.min() == 0 and 0.5 < np.median(depth) < depth.max() < 5


def test_a_description_of_ones_own(tmp_path):
    write_step(tmp_path)
    names = [f"c{label}" for label in range(14)]
    (tmp_path / "description.yaml").write_text(
        f"class_names: {names}\nthings: [c13, 11]\ndivisor: 50"
    )
    dataset = validation(tmp_path, divisor=60)
    assert (dataset.class_names, dataset.things, dataset.divisor) == (names, [11, 13], 60)
    for text, message in ("thing: [1]", "Did you mean things"), ("things: [cat]", "cat.*not among"):
        (tmp_path / "other.yaml").write_text(text)
        with pytest.raises(UserError, match=message):
            validation(tmp_path, description=str(tmp_path / "other.yaml"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda root: (root / "images/val/0002/000004.png").unlink(), "000004.png is missing"),
        (
            lambda root: [p.unlink() for p in root.glob("*/val/*/000002.png")],
            "between 000001 and 000003",
        ),
        (
            lambda root: save(
                root / "panoptic_maps/val/0002/000001.png", in_step_format(INSTANCES * 500)
            ),
            "instance 1000, but instance numbers must stay below",
        ),
        (
            lambda root: save(
                root / "panoptic_maps/val/0002/000001.png", in_step_format(INSTANCES + 1)
            ),
            "instances of road, which is stuff",
        ),
        (
            lambda root: save(root / "images/val/0002/000001.png", photo(0)[1:]),
            "Give each clip one size",
        ),
        (
            lambda root: save(root / "panoptic_maps/val/0002/000001.png", photo(0)[..., 0]),
            "RGB PNGs",
        ),
    ],
)
def test_faults_in_a_clip_are_named(damage, message, tmp_path):
    write_step(tmp_path, range(5))
    damage(tmp_path)
    assert message in errors(validation(tmp_path))


def test_a_segment_that_the_json_lacks_is_an_error(tmp_path):
    write_coco_folder(tmp_path, lambda document: document["annotations"][0]["segments_info"].pop(2))
    assert "segment id 300, which is absent" in errors(validation(tmp_path))


def test_stills_are_no_video_and_tfrecords_need_a_description(tmp_path):
    write_coco_folder(tmp_path / "coco")
    with pytest.raises(UserError, match="single images"):
        validation(tmp_path / "coco", VideoData)
    (tmp_path / "records").mkdir()
    write_deeplab2(tmp_path / "records")
    with pytest.raises(UserError, match=r"data\.description"):
        validation(tmp_path / "records")


@pytest.mark.parametrize(("other_frame", "others"), [(-1, [0, 0, 1]), (1, [1, 2, 2])])
def test_pairs_stay_within_their_clip(other_frame, others, tmp_path):
    write_step(tmp_path)
    dataset = data.open_dataset(VideoData(dir=tmp_path))
    pairs = data.frame_pairs([*dataset.train, *dataset.val], other_frame)
    found = [each.read()["other_image"][0, 0, 0] for each in pairs]
    assert found == others + [100 + each for each in others]


@pytest.mark.parametrize("seed", range(4))
def test_both_frames_and_all_maps_are_augmented_alike(seed):
    mask = np.random.default_rng(seed).integers(1, 5, (5, 8), np.int32).repeat(8, 0).repeat(8, 1)
    frame = {"image": np.uint8(40 * mask[..., None] + [0, 9, 20]), "mask": mask, "instances": mask}
    sample = frame | {f"other_{key}": each for key, each in frame.items()}
    sample |= {"depth": np.float32(mask), "seed": np.array([seed, 0])}
    sample = transforms.scale_jitter(
        tf.nest.map_structure(tf.constant, sample), (40, 64), (0.5, 0.5)
    )
    sample = transforms.color_jitter(
        transforms.random_flip(transforms.random_crop(sample, (16, 48))), 0.3
    )
    for key in frame:
        np.testing.assert_array_equal(sample[key], sample[f"other_{key}"])
    assert 255 in sample["mask"].numpy()
    np.testing.assert_array_equal(sample["instances"], sample["mask"] % 255)
    np.testing.assert_array_equal(sample["depth"], 2 * sample["instances"])


def test_things_without_instances_are_an_error(tmp_path):
    write_step(tmp_path)
    for path in tmp_path.glob("panoptic_maps/*/*/*"):
        save(path, in_step_format(0 * INSTANCES))
    assert "all of them count as crowds" in errors(validation(tmp_path))


def test_a_mask_with_soft_edges_is_an_error(tmp_path):
    save(tmp_path / "JPEGImages/dog/0.png", photo(0))
    save(tmp_path / "Annotations/dog/0.png", np.uint8([[0, 60, 190, 255, 255]] * 4))
    assert "soft edges" in errors(validation(tmp_path, val_split="all"))


def test_depth_frames_keep_their_splits_and_need_a_model_for_depth(tmp_path):
    for split, frame in ("train", 0), ("train", 1), ("val", 2):
        save(tmp_path / split / f"f{frame}.color.png", photo(frame))
        save(tmp_path / split / f"f{frame}.depth.png", STORED_DEPTH)
    dataset = data.open_dataset(VideoData(dir=tmp_path))
    assert [record.name for record in dataset.val] == ["val_f2"] and len(dataset.train) == 2
    assert "ViPDeepLab" in errors(dataset)


def test_other_classes_do_not_inherit_the_layouts_things_and_void(tmp_path):
    write_dvps(tmp_path, "rgb")
    dataset = validation(tmp_path, class_names=["road", "car"])
    assert (dataset.things, dataset.ignore_label) == ([1], 255)


def test_gaps_are_found_in_the_number_that_varies():
    names = [f"city_{frame}_leftImg8bit" for frame in (1, 2, 3, 90)]
    assert list(clips.gaps("clip", names)) == names[-1:]
    assert clips.gaps("clip", ["t100", "t133", "t167", "t202", "t300"]) == {}


def test_stating_the_known_number_of_classes_keeps_their_meaning(tmp_path):
    plain, stated = (
        describe(PanopticData(dir=tmp_path, description="cityscapes", **more), tmp_path, {})
        for more in ({}, {"num_classes": 19})
    )
    assert stated == plain and stated.class_names[0] == "road"
