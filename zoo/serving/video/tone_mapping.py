"""Maps HDR and wide-gamut colours to those of an SDR screen, by ITU-R BT.2100 and BT.2408.

PyAV's FFmpeg has no `zscale`. Its `scale` can map tones, but takes 6 CPU seconds to start and shows
white paper as grey. So the mapping is made here, as a table for FFmpeg's `lut3d`.
"""

import functools

import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc

GAMMA = 2.4  # Of an SDR screen, by BT.1886.
_WHITE = 203  # Nits of white paper in an HDR video.
_KNEE = 0.5  # Light above this share of white is compressed, to make room for the highlights.
_TABLE_SIDE = 49

# The x and y of red, green and blue. The white of all is D65.
_D65 = 0.3127, 0.3290
_BT709 = (0.64, 0.33), (0.30, 0.60), (0.15, 0.06)
_WIDE_GAMUTS: dict[int, tuple[tuple[float, float], ...]] = {
    ColorPrimaries.BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    ColorPrimaries.SMPTE432: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3.
}


def is_hdr(transfer: int) -> bool:
    return transfer in _TO_NITS


def is_needed(transfer: int, primaries: int) -> bool:
    return is_hdr(transfer) or primaries in _WIDE_GAMUTS


@functools.cache
def cube(transfer: int, primaries: int) -> str:
    """Returns the text of a `.cube` file that maps a video's RGB to an SDR screen's light.

    Clipping and `GAMMA` must follow it. Within the table, they would be too steep to interpolate.
    """
    levels = np.linspace(0, 1, _TABLE_SIDE)
    blue, green, red = np.meshgrid(levels, levels, levels, indexing="ij")
    table = _to_sdr(np.stack([red, green, blue], axis=-1).reshape(-1, 3), transfer, primaries)
    rows = "%.6f %.6f %.6f\n" * len(table) % tuple(table.ravel().tolist())
    return f"LUT_3D_SIZE {_TABLE_SIDE}\n{rows}"


def _to_sdr(signal: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """Converts RGB, `[N, 3]` in 0..1, to linear light in BT.709's primaries, with white at 1."""
    light = _TO_NITS[transfer](signal) / _WHITE if is_hdr(transfer) else signal**GAMMA
    to_bt709 = np.linalg.solve(_to_xyz(_BT709), _to_xyz(_WIDE_GAMUTS.get(primaries, _BT709)))
    light = light @ to_bt709.T
    if is_hdr(transfer):
        # Reinhard's curve above the knee. All channels get the same factor, which keeps the hue.
        brightest = np.maximum(light.max(axis=1, keepdims=True), _KNEE)
        excess = (brightest - _KNEE) / (1 - _KNEE)
        light *= (_KNEE + (1 - _KNEE) * excess / (1 + excess)) / brightest
    return light


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    """Returns the `[3, 3]` matrix from linear RGB to CIE XYZ."""
    x, y = np.transpose([*primaries, _D65])
    colors = np.stack([x, y, 1 - x - y]) / y
    return colors[:, :3] * np.linalg.solve(colors[:, :3], colors[:, 3])


def _pq_to_nits(signal: np.ndarray) -> np.ndarray:
    power = signal ** (1 / 78.84375)
    ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
    return 10_000 * ratio ** (1 / 0.1593017578125)


def _hlg_to_nits(signal: np.ndarray) -> np.ndarray:
    """Returns the light, `[N, 3]`, that the reference screen of 1,000 nits gives off."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, bright)
    luminance = scene @ _to_xyz(_WIDE_GAMUTS[ColorPrimaries.BT2020])[1]
    return 1000 * scene * luminance[:, None] ** 0.2


_TO_NITS = {int(ColorTrc.SMPTE2084): _pq_to_nits, int(ColorTrc.ARIB_STD_B67): _hlg_to_nits}
