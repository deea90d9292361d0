"""Folders of images and masks give the same labels however they are named and encoded."""

import unicodedata

import numpy as np
import pytest
from PIL import Image

from tests.data.test_check import check, messages
from tests.support.exports import put
from zoo import data
from zoo.config.sections.data import SegmentationData
from zoo.data.palette import PALETTE
from zoo.data.writers.masks import write_mask
from zoo.errors import UserError

LABELS = np.uint8([[0, 0, 1, 2], [0, 1, 1, 2], [0, 0, 0, 0]])
BINARY = np.minimum(LABELS, 1)
OWN_COLORS = np.uint8([[10, 20, 30], [250, 50, 83], [51, 221, 255]])


def write(
    root,
    mask=LABELS,
    images="images/{split}/{name}.jpg",
    masks="masks/{split}/{name}.png",
    splits=("train", "val"),
    names=("a", "b.v2"),
):
    """`mask` is an array or a PIL image, or a function from a name to one."""
    random = np.random.default_rng(0)
    for split in splits:
        for name in names:
            own = mask(name) if callable(mask) else mask
            own = own if isinstance(own, Image.Image) else Image.fromarray(own)
            photo = Image.fromarray(random.integers(0, 256, (*own.size[::-1], 3), np.uint8))
            for pattern, picture in (images, photo), (masks, own):
                picture.save(put(root / pattern.format(split=split, name=name), b""))
    return root


def opened(folder, **settings):
    return data.open_dataset(SegmentationData(dir=folder, **settings))


def assert_labels(dataset, expected):
    assert len(dataset.train) == len(dataset.val) == 2
    for record in [*dataset.train, *dataset.val]:
        np.testing.assert_array_equal(record.read()["mask"], expected)


def with_palette(indices, colors):
    picture = Image.fromarray(np.uint8(indices))
    picture.putpalette(np.uint8(colors).tobytes())
    return picture


@pytest.mark.parametrize(
    ("images", "masks", "splits"),
    [
        ("images/{split}/{name}.jpg", "masks/{split}/{name}.png", ("train", "val")),
        ("Images/{split}/{name}.JPG", "Labels/{split}/{name}.PNG", ("Train", "Valid")),
        ("images/{split}/{name}.jpg", "annotations/{split}/{name}.png", ("training", "validation")),
        ("img_dir/{split}/x/{name}.webp", "ann_dir/{split}/x/{name}.tif", ("train", "val")),
        ("{split}/imgs/{name}.png", "{split}/gt/{name}_gt.png", ("train", "val", "test")),
        ("{split}_images/{name}.jpg", "{split}_masks/{name}.jpg.png", ("train", "val")),
        ("{split}/{name}.png", "{split}_labels/{name}_L.png", ("train", "val")),
        ("{split}/{name}.png", "{split}annot/{name}.png", ("train", "val")),
        ("{split}/{name}_sat.jpg", "{split}/{name}_mask.png", ("train", "val")),
        ("{split}/{name}.jpg", "{split}/{name}_mask.png", ("train", "valid")),
    ],
)
def test_names_and_nestings(images, masks, splits, tmp_path):
    root = write(tmp_path / "my set [2]", LABELS, images, masks, splits)
    for path in list(root.rglob("a*.*")):
        for name in f"._{path.name}", "Thumbs.db", ".DS_Store":
            put(path.with_name(name), "junk")
    for folder in tmp_path, root:
        assert_labels(dataset := opened(folder), LABELS)
        assert dataset.class_names == ["class_0", "class_1", "class_2"] and not dataset.notes


def test_the_held_out_images_stay_as_files_are_added(tmp_path):
    def held_out(count):
        names = [f"{n}_jpg.rf.{copy}" for n in range(count) for copy in "xy"]
        write(tmp_path, LABELS, "images/{name}.jpg", "masks/{name}.png", [""], names)
        dataset = opened(tmp_path / "images")
        assert len(dataset.train) + len(dataset.val) == 2 * count
        return {each.name for each in dataset.val}

    few, more = held_out(40), held_out(60)
    assert 8 <= len(few) <= 26 and few == {each for each in more if int(each.split("_")[0]) < 40}
    assert {each[:-1] + copy for each in few for copy in "xy"} == few


def test_accents_match_however_they_are_stored(tmp_path):
    write(tmp_path, names=["é", "b"])
    for path in list(tmp_path.glob("masks/*/é.png")):
        path.rename(path.with_name(unicodedata.normalize("NFD", path.name)))
    assert_labels(opened(tmp_path), LABELS)


OPAQUE = np.full((*LABELS.shape, 1), 255, np.uint8)
ENCODINGS = {
    "palette": (with_palette(LABELS, OWN_COLORS), LABELS),
    "16 bits": (LABELS.astype(np.uint16), LABELS),
    "grey in RGB": (np.dstack([LABELS] * 3), LABELS),
    "red alone": (np.dstack([LABELS, 0 * LABELS, 0 * LABELS]), LABELS),
    "VOC's colours": (PALETTE[LABELS], LABELS),
    "VOC's with void and alpha": (
        np.dstack([PALETTE[np.where(LABELS == 1, 255, LABELS)], OPAQUE]),
        np.where(LABELS == 1, 255, LABELS),
    ),
    "0 and 255": (BINARY * 255, BINARY),
    "0 and 255 in RGB": (np.dstack([BINARY * 255] * 3), BINARY),
    "0 and 255 with a palette": (Image.fromarray(BINARY * 255).convert("P"), BINARY),
    "white on nothing": (np.dstack([*[OPAQUE] * 3, BINARY * 255]), BINARY),
    "black on nothing": (np.dstack([*[0 * OPAQUE] * 3, BINARY * 255]), BINARY),
    "one bit": (BINARY > 0, BINARY),
    "0 and 65535": (BINARY * np.uint16(65535), BINARY),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings_are_recognised(encoding, tmp_path):
    mask, expected = ENCODINGS[encoding]
    assert_labels(opened(write(tmp_path, mask)), expected)
    assert not messages(check(tmp_path), "error")


def test_255_is_void_where_any_mask_has_other_labels(tmp_path):
    dataset = opened(write(tmp_path, lambda name: LABELS if name == "a" else BINARY * 255))
    np.testing.assert_array_equal(dataset.val[1].read()["mask"], BINARY * 255)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("labelmap.txt", "# label:rgb::\r\nsky:10,20,30::\r\na:b:250,50,83::\r\n=c:51,221,255::"),
        ("class_dict.csv", '\ufeffname,r,g,b\nsky, 10, 20, 30\n\n"a:b",250,50,83\n=c,51,221,255'),
        ("class_dict.csv", "Colours\nName;R;G;B\nsky;10;20;30\na:b;250;50;83\n=c;51;221;255"),
    ],
)
def test_a_colour_map_in_a_file(file, text, tmp_path):
    put(write(tmp_path, OWN_COLORS[LABELS]) / file, text)
    assert_labels(dataset := opened(tmp_path), LABELS)
    assert dataset.class_names == ["sky", "a:b", "=c"]


def test_a_colour_map_in_the_settings_and_an_unlisted_colour(tmp_path):
    write(tmp_path, OWN_COLORS[LABELS])
    with pytest.raises(UserError, match=r"data\.colors=\[\[10, 20, 30\]"):
        check(tmp_path)
    assert_labels(opened(tmp_path, colors=["#0a141e", *OWN_COLORS[1:].tolist()]), LABELS)
    first = check(tmp_path, colors=OWN_COLORS[:2].tolist())["problems"][0]
    assert (
        first["file"].endswith("train/a.png") and "(51, 221, 255) on 2 pixels" in first["message"]
    )


def test_palettes_that_differ_from_file_to_file_are_not_taken_for_ids(tmp_path):
    def shuffled(colors):
        return lambda name: (
            with_palette(2 - LABELS, colors[::-1]) if name == "a" else with_palette(LABELS, colors)
        )

    assert_labels(opened(write(tmp_path / "1", shuffled(PALETTE[:3]))), LABELS)
    with pytest.raises(UserError, match="one index different colours"):
        opened(write(tmp_path / "2", shuffled(OWN_COLORS)))


def test_grey_levels_and_soft_edges_are_not_taken_for_ids(tmp_path):
    write(tmp_path, LABELS * 100)
    with pytest.raises(UserError, match="0, 100, 200, which do not look like class ids"):
        opened(tmp_path)
    assert_labels(opened(tmp_path, colors=[0, 100, 200]), LABELS)
    assert_labels(opened(tmp_path, mask_format="binary"), LABELS == 2)


def test_lossy_masks_need_a_threshold(tmp_path):
    large = BINARY.repeat(7, 0).repeat(7, 1)
    write(tmp_path, large * 255, masks="masks/{split}/{name}.jpg")
    with pytest.raises(UserError, match=r"--set data\.mask_format=binary"):
        check(tmp_path)
    assert_labels(opened(tmp_path, mask_format="binary"), large)


def test_roboflows_class_table_and_more_than_256_classes(tmp_path):
    write(tmp_path, LABELS, "{split}/{name}.jpg", "{split}/{name}_mask.png")
    put(tmp_path / "train/_classes.csv", "Pixel Value, Class\n0, background\n1, cat\n2, dog")
    assert opened(tmp_path).class_names == ["background", "cat", "dog"]
    write_mask(tmp_path / "val/a_mask.png", LABELS.astype(int) * 200)
    assert opened(tmp_path, num_classes=401).val[0].read()["mask"].max() == 400


def test_what_does_not_pair_up_is_named(tmp_path):
    (write(tmp_path) / "masks/train/a.png").rename(tmp_path / "masks/train/z.png")
    report = check(tmp_path)
    assert "masks/train/a.png is missing" in messages(report, "error")[0]
    assert "no image" in messages(report, "warning")[-1]
    write(tmp_path, masks="labels/{split}/{name}.png")
    with pytest.raises(UserError, match="pair up in several ways"):
        opened(tmp_path)


@pytest.mark.parametrize("file", ["masks/val/a.png", "class_dict.csv"])
def test_a_damaged_file_gives_data_or_our_error(file, tmp_path):
    rows = "".join(f"c{n},{r},{g},{b}\n" for n, (r, g, b) in enumerate(OWN_COLORS))
    put(write(tmp_path, OWN_COLORS[LABELS]) / "class_dict.csv", f"name,r,g,b\n{rows}")
    original, random, refused = (tmp_path / file).read_bytes(), np.random.default_rng(0), 0
    for _ in range(50):
        damaged = bytearray(original)
        damaged[random.integers(len(damaged))] = random.choice(list(b'0-9",\n\0\xff'))
        put(tmp_path / file, bytes(damaged))
        try:
            refused += bool(messages(check(tmp_path), "error"))
        except UserError:
            refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    ("mask", "colors"),
    [
        (with_palette(2 - LABELS, OWN_COLORS[::-1]), OWN_COLORS),
        (LABELS * 100, [[0] * 3, [100] * 3, [200] * 3]),
        (np.uint8([255, 0, 0])[LABELS], [[255] * 3, [0] * 3]),
    ],
)
def test_a_class_files_colours_win_over_indices_and_over_0_and_255(mask, colors, tmp_path):
    rows = "".join(f"{b}\t{g}\t{r}\tc{n}\n" for n, (r, g, b) in enumerate(colors))
    put(write(tmp_path, mask) / "class_dict.csv", f"Blue\tGreen\tRed\tName\n{rows}")
    assert_labels(opened(tmp_path), np.minimum(LABELS, len(colors) - 1))


def test_a_stray_value_does_not_turn_white_objects_into_void(tmp_path):
    write(tmp_path, lambda name: BINARY if name == "a" else BINARY * 255, names="abcde")
    with pytest.raises(UserError, match="mostly 255"):
        opened(tmp_path)
    for record in opened(tmp_path, mask_format="binary").train:
        np.testing.assert_array_equal(record.read()["mask"], BINARY)


def test_a_validation_folder_that_goes_unused_is_warned_of(tmp_path, caplog):
    write(tmp_path, images="{split}/images/{name}.jpg", masks="{split}/masks/{name}.png")
    (tmp_path / "val/masks").rename(tmp_path / "val/drawings")
    opened(tmp_path)
    assert "val is not used" in caplog.text


def test_scoring_a_folder_in_one_piece_says_how_to_score_all_of_it(tmp_path, caplog):
    write(tmp_path, images="images/{name}.jpg", masks="masks/{name}.png", names="abcde")
    assert len(data.open_dataset(SegmentationData(dir=tmp_path), train=False).val) < 5
    assert "data.val_split=all scores every image" in caplog.text
    everything = SegmentationData(dir=tmp_path, val_split="all")
    assert len(data.open_dataset(everything, train=False).val) == 5


def test_a_test_split_passes_neither_for_train_nor_for_val(tmp_path):
    with pytest.raises(UserError, match="0 matches for the split 'train'"):
        opened(write(tmp_path, splits=["test"]))
    with pytest.raises(UserError, match=r"data.val_split=test to score it"):
        opened(write(tmp_path) / "images" / "test")


def test_class_ids_are_not_erased_as_a_dark_binary_mask(tmp_path):
    with pytest.raises(UserError, match="reaches only 2"):
        opened(write(tmp_path), mask_format="binary").val[0].read()


def test_an_extra_sets_void_does_not_become_a_class(tmp_path):
    main, extra = write(tmp_path / "main"), [{"dir": write(tmp_path / "extra", 255 * BINARY)}]
    with pytest.raises(UserError, match="black and white, and the main set has 3"):
        opened(main, extra_train=extra)
    mask = opened(main, extra_train=extra, mask_format="index").train[-1].read()["mask"]
    np.testing.assert_array_equal(mask, 255 * BINARY)


def test_palette_has_vocs_published_colours():
    published = {
        1: (128, 0, 0),
        2: (0, 128, 0),
        3: (128, 128, 0),
        8: (64, 0, 0),
        255: (224, 224, 192),
    }
    assert {label: tuple(PALETTE[label]) for label in published} == published
