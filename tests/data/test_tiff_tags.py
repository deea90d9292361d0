"""A TIFF looks as in a viewer, whatever its tags, and a mask in one keeps its ids."""

import numpy as np
import pytest
import tifffile

from tests.data.test_deep_images import scenes
from tests.support.folders import advice, check, lay_out, mask, photo, refusal, samples
from zoo.data.readers.images.decoder import is_image, read_image
from zoo.data.readers.images.decoding import Decoding
from zoo.data.readers.masks.decoder import read_mask

GREY = photo(0)[..., 0]


def no_data(text):
    return {"extratags": [(42113, "s", 0, text, True)]}


@pytest.mark.parametrize(
    ("dtype", "value", "tag"),
    [
        ("int16", -9999, "-9999"),
        ("uint16", 65535, "65535"),
        ("uint16", 0, "0"),
        ("float32", 0, "0"),
        ("float32", np.finfo("f4").min, "-3.40282e+38"),
        ("float32", np.nan, "nan"),
    ],
)
def test_no_data_is_black_and_does_not_count_in_the_advised_range(dtype, value, tag, tmp_path):
    offset = 0 if dtype == "uint16" else -1001

    def stored(number):
        levels = (photo(number).astype(int) * 16 + 8 + offset).astype(dtype)
        levels[:5] = value
        return levels

    root = scenes(tmp_path, stored, photometric="rgb", **no_data(tag))
    said = refusal("segmentation", root) if offset else check("segmentation", root).notes
    record = check("segmentation", root, *advice(said)).train[0]
    image = record.read_image()
    assert not image[:5].any()
    np.testing.assert_allclose(image[5:].astype(int), photo(int(record.name))[5:], atol=1)


def test_in_bytes_only_a_whole_pixel_has_no_data(tmp_path):
    pixels = np.uint8([[[255, 255, 255], [255, 0, 9]]])
    tifffile.imwrite(path := tmp_path / "a.tif", pixels, photometric="rgb", **no_data("255"))
    assert read_image(path).tolist() == [[[0, 0, 0], [255, 0, 9]]]


@pytest.mark.parametrize(("dtype", "value"), [("int16", -9999), ("uint16", 65535), ("uint8", 0)])
def test_a_mask_without_data_is_ignored_unless_the_mark_is_a_class(dtype, value, tmp_path):
    root = lay_out(tmp_path, **{"images/{n}.png": photo})
    (root / "masks").mkdir()
    for number in range(6):
        ids = mask(number).astype(dtype)
        ids[0] = value
        tifffile.imwrite(root / f"masks/{number}.tif", ids, **no_data(str(value)))
    ids = samples(check("segmentation", root))[0]["mask"]
    np.testing.assert_array_equal(ids[1:], mask(0)[1:])
    assert set(ids[0]) == {255 if value else 0}


@pytest.mark.parametrize("byteorder", "<>")
def test_white_is_zero_inverts_an_image_and_not_a_mask(byteorder, tmp_path):
    path, options = tmp_path / "a.tif", {"photometric": "miniswhite", "byteorder": byteorder}
    for stored, value_range, shown in [
        (GREY > 127, None, 255 * (GREY <= 127)),
        (GREY, None, 255 - GREY),
        (GREY * np.uint16(257), None, 255 - GREY),
        (GREY * np.uint16(16), (0, 4080), 255 - GREY),
        (GREY / np.float32(255), (0, 1), 255 - GREY),
    ]:
        tifffile.imwrite(path, stored, **options)
        np.testing.assert_array_equal(read_image(path, Decoding(None, value_range))[..., 1], shown)
    for ids in mask(0) > 0, mask(0), mask(0).astype(np.uint16):
        tifffile.imwrite(path, ids, **options)
        np.testing.assert_array_equal(read_mask(path), ids)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (photo(0), {"photometric": "rgb"}),
        (photo(0), {"photometric": "rgb", "extratags": [(274, "H", 1, 6, True)]}),
        (photo(0), {"compression": "jpeg"}),
        (GREY, {"photometric": "minisblack"}),
        (GREY > 127, {"photometric": "minisblack"}),
        (GREY, {"colormap": np.arange(768, dtype=np.uint16).reshape(3, 256) * 85}),
        (np.dstack([photo(0), GREY]), {"photometric": "separated"}),
    ],
)
def test_a_big_endian_bigtiff_equals_a_plain_tiff(stored, options, tmp_path):
    tifffile.imwrite(plain := tmp_path / "plain.tif", stored, **options)
    tifffile.imwrite(big := tmp_path / "big.dat", stored, bigtiff=True, byteorder=">", **options)
    assert is_image(big)
    np.testing.assert_allclose(read_image(big).astype(int), read_image(plain), atol=1)
    if stored.ndim == 2:
        np.testing.assert_array_equal(read_mask(big), stored)
