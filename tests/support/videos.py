"""Writes videos as cameras store them, from the formulas of the standards."""

from fractions import Fraction

import av
import numpy as np

from zoo.serving.video import video_files

# The weights of red and blue in luma.
BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)
CHART = np.array(
    [
        *([level] * 3 for level in (0, 32, 118, 180)),
        *([180, 40, 40], [40, 160, 60], [50, 60, 180], [185, 140, 110]),
    ]
)
_MILLISECOND = Fraction(1, 1000)


def stripes(colors, width=16, height=16):
    """An image with an upright stripe of each colour."""
    return np.tile(np.repeat(colors, width, axis=0), (height, 1, 1))


def colors_of(image, count):
    """The colours in the middle of each of `count` stripes."""
    return image[len(image) // 2, ((np.arange(count) + 0.5) * image.shape[1] / count).astype(int)]


def to_yuv(rgb, weights, bits=8, is_full_range=False):
    """Converts RGB in 0..255, `[..., 3]`, to YUV of that many bits."""
    (red, green, blue), (kr, kb) = np.moveaxis(rgb / 255, -1, 0), weights
    luma = kr * red + (1 - kr - kb) * green + kb * blue
    yuv = np.stack([luma, (blue - luma) / (2 - 2 * kb), (red - luma) / (2 - 2 * kr)], axis=-1)
    levels = yuv * 255 + [0, 128, 128] if is_full_range else yuv * [219, 224, 224] + [16, 128, 128]
    return (levels * 2 ** (bits - 8)).round().astype(np.uint8 if bits == 8 else np.uint16)


def frame(image, weights=BT601, bits=8, is_full_range=False):
    """Converts an RGB image in 0..255, `[H, W, 3]`, to a frame without tags."""
    yuv = to_yuv(image, weights, bits, is_full_range)
    made = av.VideoFrame(*image.shape[1::-1], "yuv420p" if bits == 8 else f"yuv420p{bits}le")
    planes = yuv[..., 0], yuv[::2, ::2, 1], yuv[::2, ::2, 2]
    for plane, values in zip(made.planes, planes, strict=True):
        np.frombuffer(plane, yuv.dtype).reshape(plane.height, -1)[:, : plane.width] = values
    return made


def write(path, frames, codec="h264", options=None, milliseconds=None, matrix=None, **settings):
    """Stores 10 frames a second. `settings` are the codec's; `matrix` is a, b, c, d of display."""
    with av.open(path, "w") as container:
        options = ({"crf": "1"} if codec == "h264" else {}) | (options or {})
        stream = container.add_stream(codec, 10, options)
        first = frames[0]
        shape = {"width": first.width, "height": first.height, "pix_fmt": first.format.name}
        for key, value in (shape | settings).items():
            setattr(stream.codec_context, key, value)
        if matrix is not None:
            a, b, c, d = (round(value * 2**16) for value in matrix)
            stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 2**30])
        if milliseconds:
            stream.time_base = _MILLISECOND
            stream.codec_context.max_b_frames = 0
        packets = []
        for number, each in enumerate(frames):
            each.pts, each.time_base = number, Fraction(1, 10)
            packets += stream.encode(each)
        for number, packet in enumerate(packets + stream.encode()):
            if milliseconds:
                packet.time_base, packet.pts = _MILLISECOND, milliseconds[number]
                packet.dts = min(milliseconds[number:])
            container.mux(packet)
    return path


def images(path):
    return [item.image for item in video_files.read_inputs(path)]


def times(path):
    return [item.time for item in video_files.read_inputs(path)]


def stored_times(path):
    with av.open(path) as container:
        return [each.time for each in container.decode(video=0)]
