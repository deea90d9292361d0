"""`predict` decodes bytes, file objects and arrays as it decodes a file."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image

import zoo
from tests.support.detectors import Twig
from tests.support.folders import photo
from zoo import limits, models
from zoo.data.readers.images.decoding import Decoding
from zoo.errors import UserError
from zoo.serving.inputs import as_input, images_in

DEEP = np.dstack([photo(1)[..., :2], photo(0)[..., ::-1]]).astype(np.uint16) * 4
DECODING = Decoding((5, 4, 3), (0, 1020))


def test_bytes_and_files_are_single_images_and_may_be_listed(tmp_path):
    models.Classifier(2, Twig(), image_size=32).save(tmp_path / "model.keras")
    model, exif = zoo.load(tmp_path / "model.keras"), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(photo(0))).save(written := io.BytesIO(), "PNG", exif=exif)
    (path := tmp_path / "a.png").write_bytes(content := written.getvalue())
    with path.open("rb") as file:
        sources = [written, content, bytearray(content), memoryview(content), file]
        results = [*map(model.predict, sources), *model.predict(sources)]
    assert len(results) == 10
    for result in results:
        np.testing.assert_array_equal(result.image, photo(0))


def test_the_models_bands_and_range_apply_to_all_but_rgb_bytes():
    tifffile.imwrite(file := io.BytesIO(), DEEP, photometric="minisblack", planarconfig="contig")
    for source in file, DEEP, DEEP.astype(np.float32), np.uint8(DEEP // 4), photo(0):
        np.testing.assert_array_equal(as_input(source, DECODING).image, photo(0))
    grey = as_input(Image.fromarray(DEEP[..., 0]), Decoding(None, (0, 1020))).image
    np.testing.assert_array_equal(grey, photo(1)[..., [0, 0, 0]])
    assert not as_input(np.ma.masked_less(DEEP, 2000), DECODING).image.any()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "is empty"),
        (b"hello", "not an image"),
        (io.StringIO("hello"), "not open to read bytes.*mode 'rb'"),
        (io.BufferedWriter(io.BytesIO()), "not open to read bytes.*mode 'rb'"),
        (io.BytesIO(bytes(200)), "has over"),
        (np.moveaxis(DEEP, 2, 0), "moveaxis"),
        (DEEP[..., :2], "has 2 bands"),
    ],
)
def test_mistakes(source, message, monkeypatch):
    monkeypatch.setattr(limits, "IMAGE_BYTES", 100)
    with pytest.raises(UserError, match=message):
        as_input(source, DECODING)


def test_a_folders_unreadable_pictures_are_named(tmp_path, caplog):
    Image.fromarray(photo(0)).save(tmp_path / "a.avif")
    Image.fromarray(photo(0)[..., 0]).save(tmp_path / "b.pgm")
    Image.fromarray(photo(0)).save(tmp_path / "c.dng", "TIFF")
    assert [path.name for path in images_in(tmp_path)] == ["a.avif", "b.pgm"]
    assert "c.dng" in caplog.text
