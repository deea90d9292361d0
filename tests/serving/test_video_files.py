"""Frames are what a player shows, and a player shows our files as they were meant."""

import os
import signal
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.support import videos
from tests.support.videos import BT601, BT709, BT2020, CHART, colors_of, frame, stripes, write
from zoo import limits
from zoo.errors import UserError
from zoo.serving.video import video_files
from zoo.serving.video.encoding import Mp4Encoder

BT709_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
PQ, HLG = 16, 18


def grey(level, size=(32, 48)):
    return frame(np.full((*size, 3), level))


def levels(path):
    return [image[len(image) // 2, image.shape[1] // 2, 1] for image in videos.images(path)]


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270, 30])
def test_a_point_lands_where_the_display_matrix_puts_it(degrees, mirror, tmp_path):
    (image := np.zeros((48, 64, 3)))[12:20, 12:20] = 255  # At x = -16, y = -8 from the centre.
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrix = np.array([[mirror * cos, sin], [-mirror * sin, cos]])
    (shown,) = videos.images(write(tmp_path / "a.mp4", [frame(image)], matrix=matrix.ravel()))
    assert shown.shape == ((64, 48, 3) if degrees in (90, 270) else (48, 64, 3))
    centre = np.argwhere(shown[..., 0] > 128).mean(axis=0) + 0.5 - np.divide(shown.shape[:2], 2)
    np.testing.assert_allclose(centre[::-1], [-16, -8] @ matrix, atol=0.6)


@pytest.mark.parametrize(
    ("name", "aspect", "matrix", "shape"),
    [
        ("a.mp4", Fraction(2), None, (32, 96)),
        ("a.ts", Fraction(3, 4), None, (32, 36)),
        ("a.mov", Fraction(2), (0, 1, -1, 0), (96, 32)),
    ],
)
def test_pixels_become_square(name, aspect, matrix, shape, tmp_path):
    path = write(tmp_path / name, [grey(200)] * 3, matrix=matrix, sample_aspect_ratio=aspect)
    np.testing.assert_allclose(videos.images(path), np.full((3, *shape, 3), 200), atol=3)


@pytest.mark.parametrize(
    ("weights", "tags", "size", "bits"),
    [
        (BT601, {}, (80, 480), 8),
        (BT709, {}, (160, 720), 8),
        (BT709, {"colorspace": 1}, (16, 16), 8),
        (BT601, {"colorspace": 6}, (160, 720), 8),
        (BT709, {"colorspace": 1, "color_range": 2}, (16, 16), 8),
        (BT709, {"colorspace": 1, "color_range": 2}, (16, 16), 10),
        (BT601, {"colorspace": 3, "color_trc": 3, "color_primaries": 3}, (16, 16), 8),  # Reserved.
    ],
)
def test_sdr_has_its_own_matrix_and_range(weights, tags, size, bits, tmp_path):
    stored = frame(stripes(CHART, *size), weights, bits, is_full_range="color_range" in tags)
    (shown,) = videos.images(write(tmp_path / "a.mkv", [stored], **tags))
    np.testing.assert_allclose(colors_of(shown, len(CHART)), CHART, atol=3)


def to_pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def to_hlg(nits):
    luminance = np.maximum(nits @ [0.2627, 0.6780, 0.0593], 1e-9)[:, None]
    scene = nits / 1000 * (luminance / 1000) ** (-0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


@pytest.mark.parametrize(("transfer", "encode", "white"), [(PQ, to_pq, 0.58), (HLG, to_hlg, 0.75)])
def test_hdr_keeps_its_colours_and_its_highlights(transfer, encode, white, tmp_path):
    highlights = np.outer([203, 400, 1000], np.ones(3))
    np.testing.assert_allclose(encode(highlights)[0], white, atol=0.002)  # As BT.2408 lists it.
    nits = np.vstack([203 * (CHART / 255) ** 2.4 @ np.transpose(BT709_TO_BT2020), highlights])
    stored = frame(stripes(255 * encode(nits)), BT2020, bits=10)
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    (shown,) = videos.images(write(tmp_path / "a.mov", [stored], **tags))
    colors, (paper, lamp, sun) = np.split(colors_of(shown, len(nits)), [len(CHART)])
    np.testing.assert_allclose(colors, CHART, atol=3)
    assert 220 < paper[0] < lamp[0] - 5 < sun[0] - 10 and np.ptp(paper) <= 1


def test_a_wide_gamut_is_not_pale(tmp_path):
    wide = 255 * ((CHART / 255) ** 2.4 @ np.transpose(BT709_TO_BT2020)) ** (1 / 2.4)
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": 14}
    (shown,) = videos.images(write(tmp_path / "a.mkv", [frame(stripes(wide), BT2020, 10)], **tags))
    np.testing.assert_allclose(colors_of(shown, len(CHART)), CHART, atol=3)


@pytest.mark.parametrize("codec", ["qtrle", "h264"])
def test_drawing_on_a_frame_does_not_change_the_next(codec, tmp_path):
    stored = grey(99, (32, 64)).reformat(format="rgb24" if codec == "qtrle" else "yuv420p")
    for item in video_files.read_inputs(write(tmp_path / "a.mov", [stored] * 4, codec)):
        np.testing.assert_allclose(item.image, 99, atol=3)
        item.image[:] = 0


def test_interlaced_frames_have_no_comb(tmp_path):
    woven = np.zeros((4, 48, 128, 3))
    for field in range(8):  # A bar that moves between the fields. The lower field is first.
        woven[field // 2, 1 - field % 2 :: 2, 16 * field : 16 * field + 16] = 255
    options = {"flags": "+ildct+ilme"}
    path = write(tmp_path / "a.ts", list(map(frame, woven)), options=options)
    assert videos.times(path) == pytest.approx([0, 0.1, 0.2, 0.3])
    for number, image in enumerate(videos.images(path)[1:3], 1):
        assert np.mean((image[..., 0] > 128) == (woven[number, 1:2, :, 0] > 128)) > 0.98


def test_joined_recordings_keep_the_first_size_and_go_on_in_time(tmp_path):
    content = b""
    for size, aspect in ((32, 64), 1), ((64, 128), 1), ((32, 32), 2), ((64, 64), 1):
        settings = {"sample_aspect_ratio": Fraction(aspect)}
        content += write(tmp_path / "a.ts", [grey(200, size)] * 4, **settings).read_bytes()
    (path := tmp_path / "joined.ts").write_bytes(content)
    expected = np.full((16, 32, 64, 3), 200)
    expected[12:, :, :16] = expected[12:, :, 48:] = 0
    np.testing.assert_allclose(videos.images(path), expected, atol=3)
    assert videos.times(path) == pytest.approx(np.arange(16) / 10)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ([7000, 7030, 7500, 9000], [0, 0.03, 0.5, 2]),
        ([0, 100, 100, 200, 900], [0, 0.1, 0.15, 0.2, 0.9]),
        ([0, 100, 300, 200, 400], [0, 0.1, 0.3, 0.35, 0.4]),
        ([500, 500, 500], [0, 0.1, 0.2]),
        ([0, 2000, 2100, 100, 300], [0, 2, 2.1, 2.2, 2.4]),
    ],
)
def test_times_rise_from_0(stored, expected, tmp_path, caplog):
    path = write(tmp_path / "a.mkv", [grey(0)] * len(stored), milliseconds=stored)
    assert videos.times(path) == pytest.approx(expected)
    assert not caplog.text


def test_a_file_without_timestamps_goes_by_its_rate(tmp_path):
    path = write(tmp_path / "a.avi", [grey(10 * n) for n in range(12)])
    assert videos.times(path) == pytest.approx(np.arange(12) / 10)


def damage(path, numbers):
    with av.open(path) as container:
        packets = [bytes(packet) for packet in container.demux(video=0)]
    content = path.read_bytes()
    for packet in (packets[number] for number in numbers):
        assert content.count(packet) == 1
        content = content.replace(packet, b"\xff" * len(packet))
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "h264"), ("a.avi", "mpeg4"), ("a.mkv", "vp8")]
)
def test_damaged_packets_cost_only_their_frames(name, codec, tmp_path, caplog):
    path = write(tmp_path / name, [grey(20 * n) for n in range(10)], codec, gop_size=1)
    whole = levels(path)
    assert not caplog.text
    damage(path, [3, 7])
    kept = [0, 1, 2, 4, 5, 6, 8, 9]
    assert levels(path) == [whole[number] for number in kept]
    assert f"{name}: skipped 2 frames" in caplog.text
    assert videos.times(path) == pytest.approx(np.divide(kept, 10))


def test_frames_lost_with_a_part_of_the_container_are_counted(tmp_path, caplog):
    content = write(tmp_path / "a.ts", [grey(n) for n in range(100)], gop_size=1).read_bytes()
    middle = len(content) // 2
    (path := tmp_path / "b.ts").write_bytes(content[:middle] + content[middle + 3000 :])
    assert 90 <= (count := len(videos.images(path))) < 99
    assert f"jump over {100 - count} frames" in caplog.text


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "h264"), ("a.avi", "ffv1")])
def test_a_file_that_was_cut_short_gives_its_first_frames(name, codec, tmp_path, caplog):
    path = write(tmp_path / name, [grey(n) for n in range(100)], codec, gop_size=1)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 30 < len(videos.images(path)) < 70
    assert "of its 10.0 seconds" in caplog.text


def test_a_trimmed_video_is_not_taken_for_one_that_was_cut_short(tmp_path, caplog):
    """Phones trim with an edit list, and leave the earlier frames in the file."""
    milliseconds = list(range(-6000, 4000, 100))
    path = write(tmp_path / "a.mp4", [grey(2 * n) for n in range(100)], milliseconds=milliseconds)
    np.testing.assert_allclose(levels(path), 2 * np.arange(60, 100), atol=3)
    assert not caplog.text


def test_sound_may_go_on_after_the_last_frame(tmp_path, caplog):
    with av.open(path := tmp_path / "a.mkv", "w") as container:
        video = container.add_stream("h264", 10, width=48, height=32)
        sound = container.add_stream("pcm_s16le", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 64_000), np.int16), layout="mono")
        silence.sample_rate, silence.pts = 8000, 0
        for stream, frames in (video, [grey(0), grey(99)]), (sound, [silence]):
            for each in *frames, None:
                container.mux(stream.encode(each))
    assert len(videos.images(path)) == 2 and not caplog.text


def test_a_pause_is_not_called_damage(tmp_path, caplog):
    milliseconds = [*range(0, 2000, 100), *range(5000, 7000, 100)]
    path = write(tmp_path / "a.mkv", [grey(0)] * 40, milliseconds=milliseconds)
    assert videos.times(path) == pytest.approx(np.divide(milliseconds, 1000))
    assert "jump over 30 frames" in caplog.text and "skipped" not in caplog.text


def test_a_file_with_no_whole_frame_is_refused(tmp_path):
    damage(path := write(tmp_path / "a.mp4", [grey(0), grey(99)]), [0, 1])
    with pytest.raises(UserError, match=r"a\.mp4 cannot be read .*no frame"):
        videos.images(path)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "h264"), ("a.mp4", "hevc"), ("a.webm", "vp9"), ("a.avi", "mpeg4")]
)
@pytest.mark.parametrize("has_true_header", [True, False])
def test_a_frame_over_the_limit_is_refused(name, codec, has_true_header, tmp_path, monkeypatch):
    path = write(tmp_path / name, [grey(0, (128, 128))], codec)
    if not has_true_header:
        with av.open(path) as source, av.open(path := tmp_path / f"false_{name}", "w") as copy:
            stream = copy.add_stream_from_template(source.streams.video[0], opaque=True)
            stream.width = stream.height = 32
            (packet := next(source.demux())).stream = stream
            copy.mux(packet)
    assert len(videos.images(path)) == 1
    monkeypatch.setattr(limits, "PIXELS", 10_000)
    with pytest.raises(limits.TooManyPixelsError, match=name):
        videos.images(path)


def test_a_later_frame_over_the_limit_is_refused(tmp_path, monkeypatch):
    parts = (write(tmp_path / "a.ts", [grey(0, (side, side))] * 80) for side in (32, 128))
    (path := tmp_path / "grows.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    monkeypatch.setattr(limits, "PIXELS", 10_000)
    with pytest.raises(limits.TooManyPixelsError):
        videos.images(path)


def test_an_aspect_ratio_cannot_pass_the_limit(tmp_path, monkeypatch):
    path = write(tmp_path / "a.mp4", [grey(0)], sample_aspect_ratio=Fraction(8))
    monkeypatch.setattr(limits, "PIXELS", 10_000)
    with pytest.raises(limits.TooManyPixelsError, match="stretched"):
        videos.images(path)


def test_our_colours_are_as_tagged_and_the_index_comes_first(tmp_path):
    with video_files.writing(path := tmp_path / "a.mp4", Fraction(25)) as append:
        append(stripes(CHART, 32, 32).astype(np.uint8))
    with av.open(path) as container:
        (stored,) = container.decode(video=0)
    tags = stored.colorspace, stored.color_primaries, stored.color_trc, stored.color_range
    assert tags == (1, 1, 1, 1)  # BT.709, in the limited range.
    yuv = np.moveaxis(stored.to_ndarray(format="yuv444p"), 0, -1)
    np.testing.assert_allclose(colors_of(yuv, len(CHART)), videos.to_yuv(CHART, BT709), atol=2)
    np.testing.assert_allclose(colors_of(videos.images(path)[0], len(CHART)), CHART, atol=5)
    assert 0 < path.read_bytes().find(b"moov") < path.read_bytes().find(b"mdat")


def test_a_frame_is_written_at_its_time_or_else_at_the_rate(tmp_path):
    with video_files.writing(path := tmp_path / "a.mp4", Fraction(25)) as append:
        for time in None, None, 0.05, 0.05, 3, None:
            append(np.zeros((15, 17, 3), np.uint8), time)
    assert videos.stored_times(path) == pytest.approx([0, 0.04, 0.05, 0.05, 3, 3.04], abs=1e-3)
    with av.open(path) as container:
        assert container.duration / av.time_base == pytest.approx(3.08)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_within_a_frame_leaves_a_whole_video(tmp_path, monkeypatch):
    encode = Mp4Encoder._encode

    def interrupted(self, frame):
        if frame is not None and round(frame.time) == 60:
            os.kill(os.getpid(), signal.SIGINT)
        encode(self, frame)

    monkeypatch.setattr(Mp4Encoder, "_encode", interrupted)
    path = tmp_path / "a.mp4"
    with pytest.raises(KeyboardInterrupt), video_files.writing(path, Fraction(1)) as append:
        for level in range(100):
            append(np.full((16, 16, 3), 2 * level, np.uint8))
    np.testing.assert_allclose(levels(path), 2 * np.arange(61), atol=4)
