"""TIFFs as GDAL writes them, and images of more than 8 bits."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import zoo
from tests.support import processes, runs
from tests.support.folders import advice, check, lay_out, mask, photo, refusal, samples
from zoo.data.readers.images.decoder import read_image, upright_size
from zoo.data.readers.images.decoding import Decoding
from zoo.data.readers.masks.decoder import read_mask


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd"])
@pytest.mark.parametrize("is_planar", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_tiffs_of_any_arrangement(dtype, is_planar, compression, tmp_path):
    stored = photo(0).astype(dtype) * (257 if dtype == np.uint16 else 1)
    options = {"compression": compression, "tile": (16, 16), "photometric": "minisblack"}
    with tifffile.TiffWriter(path := tmp_path / "a.tif", bigtiff=is_planar) as file:
        for reduced, pixels in enumerate([stored, stored[::2, ::2]]):  # With an overview.
            layout = (np.moveaxis(pixels, 2, 0), "separate") if is_planar else (pixels, "contig")
            file.write(layout[0], planarconfig=layout[1], subfiletype=reduced, **options)
    np.testing.assert_array_equal(read_image(path), photo(0))
    assert upright_size(path) == photo(0).shape[:2]
    tifffile.imwrite(path, mask(0).astype(dtype), **options)
    np.testing.assert_array_equal(read_mask(path), mask(0))


def scenes(root, stored, **options):
    lay_out(root, **{"masks/{n}.png": mask})
    (root / "images").mkdir()
    for number in range(6):
        tifffile.imwrite(root / f"images/{number}.tif", stored(number), **options)
    return root


def test_bands_and_range_reach_training_and_prediction(tmp_path):
    def stored(n):
        return np.dstack([photo(n + 9), photo(n)[..., ::-1]]).astype(np.int16) * 4 - 20

    root = scenes(tmp_path / "data", stored, photometric="minisblack", planarconfig="contig")
    bands = advice(refusal("segmentation", root))
    assert check("segmentation", root, *bands, *advice(refusal("segmentation", root, *bands)))
    flags = "--set=data.bands=[6, 5, 4]", "--set=data.value_range=[-20, 1000]"
    assert len(samples(check("segmentation", root, *flags))) == 6  # Each is its photo again.

    runs.train(root, tmp_path / "run", "--epochs=1", *flags)
    model = zoo.load(tmp_path / "run")
    np.testing.assert_array_equal(model.predict(root / "images")[2].image, photo(2))
    assert len(list(model.save_predictions(root / "images").glob("*.png"))) == 6


@pytest.mark.parametrize(
    ("fourth", "is_alpha"), [(mask(0) * 0 + 255, True), (photo(9)[..., 0], False)]
)
def test_a_fourth_band_is_named_unless_it_is_alpha(fourth, is_alpha, tmp_path):
    root = scenes(tmp_path, lambda n: np.dstack([photo(n), fourth]), extrasamples=["unassalpha"])
    notes = check("segmentation", root).notes
    assert ("further bands" not in notes) == is_alpha
    assert is_alpha or check("segmentation", root, *advice(notes)).notes == ""


def test_a_stack_is_refused(tmp_path):
    root = scenes(tmp_path, lambda n: np.stack([mask(n)] * 5), photometric="minisblack")
    assert "a stack of 5 pages" in refusal("segmentation", root)


def test_twelve_bits_are_stretched_by_the_advice(tmp_path):
    root = scenes(tmp_path, lambda n: photo(n).astype(np.uint16) * 16, photometric="rgb")
    dataset = check("segmentation", root, *advice(check("segmentation", root).notes))
    np.testing.assert_allclose(
        dataset.train[0].read_image(), photo(int(dataset.train[0].name)), atol=1
    )
    (path := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(photo(0).astype(np.uint16) * 4))
    np.testing.assert_array_equal(read_image(path, Decoding(value_range=(0, 1020))), photo(0))


def test_an_odd_exif_field_does_no_harm(tmp_path):
    """The resolution should be a ratio, and is text."""
    fields = struct.pack("<H HHIHH HHI4s I", 2, 274, 3, 1, 6, 0, 282, 2, 4, b"big", 0)
    Image.fromarray(photo(0)).save(
        path := tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + fields
    )
    np.testing.assert_array_equal(read_image(path), np.rot90(Image.open(path), -1))


@pytest.mark.slow
def test_pillows_own_size_warning_stays_quiet(tmp_path):
    Image.new("1", (10_000, 10_000)).save(content := io.BytesIO(), "PNG")
    (path := tmp_path / "a.png").write_bytes(content.getvalue())
    code = (
        f"from zoo.data.readers.images.decoder import *; print(upright_size(Path({str(path)!r})))"
    )
    printed = processes.run("-c", code)
    assert "(10000, 10000)" in printed and "Bomb" not in printed
