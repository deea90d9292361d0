"""Which photos and frames a teacher gets: different ones, and no validation image."""

from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from tests.support import painted
from tests.support.published import pixels
from zoo.data import Record
from zoo.data.demo.scenes import Scene
from zoo.data.readers.images.decoding import PLAIN
from zoo.errors import UserError
from zoo.serving.unlabelled import list_unlabelled


def photo(seed):
    return Image.fromarray(Scene(seed, 120, 160).frame().image)


def saved(folder, **pictures):
    folder.mkdir(exist_ok=True)
    for name, picture in pictures.items():
        picture.save(folder / name.replace("_", "."))
    return [Record(path.stem, path) for path in sorted(folder.iterdir())]


def street(place):
    """A still camera's picture, in which only one small thing moves."""
    image = pixels()[:480, :480].copy()
    image[400:430, place : place + 20] = 255
    return image


def names(sources, limit=1000, **known):
    return [record.image.name for record in list_unlabelled(sources, PLAIN, limit, **known)]


def test_copies_of_validation_images_and_of_labelled_ones_are_left_out(tmp_path):
    original = Image.fromarray(pixels())
    val = saved(tmp_path / "val", a_png=original, b_rf_1_png=photo(1))
    labelled = saved(tmp_path / "train", c_png=photo(2))
    saved(
        tmp_path / "photos",
        same_png=original,
        compressed_jpg=original,
        small_jpg=original.resize((200, 150)),
        darker_jpg=ImageEnhance.Brightness(original).enhance(0.7),
        mirrored_png=ImageOps.mirror(original),
        turned_png=original.rotate(90, expand=True),
        b_rf_2_png=photo(1).rotate(20),
        labelled_jpg=photo(2),
        new_png=photo(3),
        repeated_jpg=photo(3),
        other_png=photo(4),
    )
    assert names([tmp_path / "photos"], labelled=labelled, val=val) == ["new.png", "other.png"]


def test_a_still_camera_keeps_each_change_but_not_the_frames_around_a_validation_frame(tmp_path):
    frames = [street(40 * (number // 10)) for number in range(80)]  # It moves once a second.
    video = painted.write_video(tmp_path / "street.mp4", frames, Fraction(10))
    assert names([video]) == [f"street_mp4-{number:06d}.jpg" for number in range(0, 80, 10)]
    val = saved(tmp_path / "val", a_jpg=Image.fromarray(frames[35]))
    kept = [int(name[-10:-4]) for name in names([video], val=val)]
    assert kept == [0, 10, 20, 50, 60, 70]  # Frame 40 is within half a second of one like it.


def test_quick_motion_is_thinned_but_each_new_shot_is_kept(tmp_path):
    moving = painted.write_video(tmp_path / "a.mp4", map(street, range(0, 400, 8)), Fraction(25))
    assert len(names([moving])) == 10  # Five a second.
    shots = [np.roll(pixels()[:480, :480], 97 * number, (0, 1)) for number in range(5)]
    assert len(names([painted.write_video(tmp_path / "b.mp4", shots, Fraction(25))])) == 5


def test_the_limit_takes_an_even_sample(tmp_path):
    saved(tmp_path / "photos", **{f"{number}_png": photo(number) for number in range(9)})
    assert names([tmp_path / "photos"], limit=3) == ["0.png", "3.png", "6.png"]
    video = painted.write_video(tmp_path / "a.mp4", map(street, range(0, 400, 10)), Fraction(5))
    assert [int(name[-10:-4]) for name in names([video], limit=4)] == [0, 10, 20, 30]


def test_a_damaged_photo_is_named_and_nothing_new_is_an_error(tmp_path, caplog):
    val = saved(tmp_path / "photos", a_png=photo(0))
    with pytest.raises(UserError, match=r"no new image.*validation images, or copies of them: 1"):
        names([tmp_path / "photos"], val=val)
    (tmp_path / "photos" / "broken.jpg").write_bytes(b"nothing")
    (tmp_path / "photos" / "cut.mp4").write_bytes(b"nothing")
    assert names([tmp_path / "photos"]) == ["a.png"]
    assert "broken.jpg" in caplog.text and "cut.mp4" in caplog.text
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match="no image or video"):
        names([tmp_path / "empty"])


def test_things_that_differ_only_in_colour_are_different(tmp_path):
    def disc(color):
        ImageDraw.Draw(picture := Image.new("RGB", (90, 90))).ellipse((20, 20, 70, 70), color)
        return picture

    val = saved(tmp_path / "val", red_png=disc((200, 40, 40)))
    saved(tmp_path / "photos", green_png=disc((40, 120, 40)), blue_png=disc((70, 70, 225)))
    assert names([tmp_path / "photos"], val=val) == ["blue.png", "green.png"]


def test_the_neighbours_of_a_validation_frame_in_a_long_video_and_in_a_folder(tmp_path):
    frames = [np.roll(pixels()[:256, :256], 2 * number, axis=1) for number in range(100)]
    video = painted.write_video(tmp_path / "pan.mp4", frames, Fraction(20))
    val = saved(tmp_path / "val", frame43_png=Image.fromarray(frames[43]))
    kept = [int(name[-10:-4]) for name in names([video], limit=10, val=val)]
    assert kept == [0, 10, 20, 30, 60, 70, 80, 90]

    noise = np.random.default_rng(0).integers(0, 255, (40, 40, 3))
    (tmp_path / "frames").mkdir()
    for number in 41, 42, 44, 45:  # Each has something of its own, and so is no copy.
        frames[43][:40, :40] = np.roll(noise, number, 0) * (number % 2)
        frames[43][200:, :8] = 50 * (number - 40)
        Image.fromarray(frames[43]).save(tmp_path / "frames" / f"pan_mp4-{number}.png")
    val = [Record("pan_mp4-43", val[0].image.rename(tmp_path / "val" / "pan_mp4-43.png"))]
    assert names([tmp_path / "frames"], val=val) == ["pan_mp4-41.png", "pan_mp4-45.png"]
