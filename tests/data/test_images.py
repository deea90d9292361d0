"""Any ordinary image file gives the clean file's pixels."""

import io

import numpy as np
import pytest
from PIL import Image

from zoo.data.readers.images.decoder import is_image, read_image, upright_size
from zoo.errors import UserError

UPRIGHT = np.random.default_rng(0).integers(0, 256, (2, 3, 3), np.uint8).repeat(16, 0).repeat(16, 1)
# What a camera stores for each value of the EXIF tag.
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.swapaxes(0, 1),
    6: np.rot90(UPRIGHT),
    7: np.rot90(UPRIGHT, 2).swapaxes(0, 1),
    8: np.rot90(UPRIGHT, -1),
}
FAITHFUL = {"lossless": True, "quality": 100, "subsampling": 0}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_all_orientations_come_out_upright(kind, tmp_path):
    for orientation, stored in STORED.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        options = {"TIFF": {}, "AVIF": FAITHFUL | {"subsampling": "4:4:4"}}.get(kind, FAITHFUL)
        Image.fromarray(stored).save(path := tmp_path / "photo.dat", kind, exif=exif, **options)
        np.testing.assert_allclose(read_image(path).astype(int), UPRIGHT, atol=3)
        assert is_image(path) and upright_size(path) == UPRIGHT.shape[:2]


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("RGBA", "PNG"),
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("P", "GIF"),
        ("RGB", "BMP"),
        ("LA", "PNG"),
        ("L", "JPEG"),
    ],
)
def test_modes_and_formats_under_a_wrong_suffix(mode, kind, tmp_path):
    picture = Image.fromarray(UPRIGHT).convert(mode, palette=Image.Palette.ADAPTIVE)
    picture.save(tmp_path / "photo.PNG", kind, **FAITHFUL if kind == "JPEG" else {})
    expected = (
        (UPRIGHT @ [0.299, 0.587, 0.114])[..., None].repeat(3, 2) if mode[0] == "L" else UPRIGHT
    )
    np.testing.assert_allclose(read_image(tmp_path / "photo.PNG").astype(int), expected, atol=3)


def test_16_bits_are_scaled_and_floats_are_refused(tmp_path):
    for name in "deep.png", "deep.tif":
        Image.fromarray(UPRIGHT[..., 0].astype(np.uint16) * 257).save(tmp_path / name)
        np.testing.assert_array_equal(read_image(tmp_path / name), UPRIGHT[..., [0, 0, 0]])
    Image.fromarray(UPRIGHT[..., 0] / np.float32(255)).save(tmp_path / "float.tif")
    with pytest.raises(UserError, match="no known range"):
        read_image(tmp_path / "float.tif")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF"])
def test_a_damaged_file_gives_pixels_or_our_error(kind, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(UPRIGHT).save(content := io.BytesIO(), kind, exif=exif)
    random, refused = np.random.default_rng(0), 0
    for _ in range(150):
        damaged = bytearray(content.getvalue())[: None if random.random() < 0.8 else 90]
        damaged[random.integers(min(len(damaged), 160))] = random.integers(256)
        (tmp_path / "photo").write_bytes(damaged)
        try:
            assert read_image(tmp_path / "photo").shape[2] == 3
        except UserError:
            refused += 1
    assert refused > 10
