"""Look-up tables from the colours that FFmpeg's scaler leaves wrong to those of an ordinary (BT.709) screen."""

from functools import lru_cache

import numpy as np
from PIL.ImageFilter import Color3DLUT

# Tags are numbered as in ITU-T H.273.
YCGCO, BT2020_CONSTANT, DERIVED, DERIVED_CONSTANT, ICTCP = OWN_MATRICES = 8, 10, 12, 13, 14
LINEAR, PQ, HLG = OWN_TRANSFERS = 8, 16, 18
BT709, BT2020 = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06), (0.708, 0.292, 0.17, 0.797, 0.131, 0.046)  # x and y of R, G, B
P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
WIDE_PRIMARIES = {9: BT2020, 11: P3, 12: P3}
D65 = (0.95046, 1, 1.08906)
GAMMA = 2.4  # of a BT.1886 screen
WHITE_NITS, PEAK_NITS = 203, 1000  # BT.2408's white of paper, and the usual mastering display
KNEE = 0.5  # of white; darker light is shown as it is
TO_ICTCP = np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096
TO_ICTCP_HLG = np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) / 4096
TO_LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
TABLE_SIDE = 52  # a point at every fifth level


def _to_xyz(primaries: tuple[float, ...]) -> np.ndarray:
    x, y = np.reshape(primaries, (3, 2)).T
    return (xyz := np.array([x, y, 1 - x - y])) * np.linalg.solve(xyz, D65)


def _to_light(signal: np.ndarray, transfer: int) -> np.ndarray:
    signal = signal.clip(0, 1)
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        return ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610) * 10000 / WHITE_NITS
    if transfer == HLG:
        return np.where(signal < 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return signal if transfer == LINEAR else signal**GAMMA


def _decode(values: np.ndarray, matrix: int, transfer: int, is_full: bool, weights: np.ndarray) -> np.ndarray:
    """Linear RGB from the scaler's output, which is RGB unless the matrix is one of our own."""
    zero, extent = ([0, 128, 128], [255] * 3) if is_full else ([16, 128, 128], [219, 224, 224])
    y, u, v = planes = ((255 * values.T - zero) / extent).T
    if matrix == ICTCP:
        lms = np.linalg.solve(TO_ICTCP_HLG if transfer == HLG else TO_ICTCP, planes)
        return np.linalg.solve(TO_LMS, _to_light(lms, transfer)).clip(0)
    if matrix == YCGCO:
        values = np.array([y - u + v, y + u, y - u - v])
    elif matrix == DERIVED:
        red, blue = y + 2 * v * (1 - weights[0]), y + 2 * u * (1 - weights[2])
        values = np.array([red, (y - weights[0] * red - weights[2] * blue) / weights[1], blue])
    elif matrix in (BT2020_CONSTANT, DERIVED_CONSTANT):  # defined on the camera's curve, not on the screen's
        red, blue = y + v * np.where(v < 0, 1.7184, 0.9936), y + u * np.where(u < 0, 1.9404, 1.5816)
        red, y, blue = (
            np.where(s < 0.081, s / 4.5, ((s.clip(0) + 0.099) / 1.099) ** (1 / 0.45)) for s in (red, y, blue)
        )
        return np.array([red, (y - weights[0] * red - weights[2] * blue) / weights[1], blue]).clip(0)
    return _to_light(values, transfer)


@lru_cache(8)
def table(matrix: int, transfer: int, primaries: int, is_full: bool) -> Color3DLUT | None:
    """None for ordinary video, which needs no table."""
    if matrix not in OWN_MATRICES and transfer not in OWN_TRANSFERS and primaries not in WIDE_PRIMARIES:
        return None
    is_hdr = transfer in (PQ, HLG)
    to_xyz = _to_xyz(WIDE_PRIMARIES.get(primaries, BT2020 if is_hdr and primaries != 1 else BT709))
    weights = _to_xyz(BT2020)[1] if matrix == BT2020_CONSTANT else to_xyz[1]
    grid = np.indices([TABLE_SIDE] * 3).reshape(3, -1)[::-1] / (TABLE_SIDE - 1)
    light, peak = _decode(grid, matrix, transfer, is_full, weights), PEAK_NITS / WHITE_NITS
    if transfer == HLG:
        light *= peak * (weights @ light) ** 0.2
    light = np.linalg.solve(_to_xyz(BT709), to_xyz @ light).clip(0)
    if is_hdr:  # a Möbius curve takes the light from knee to peak into what is left, and keeps the hue
        over = ((light**4).mean(0) ** 0.25).clip(KNEE) - KNEE  # a smooth maximum, which a table can follow
        light *= np.minimum(KNEE + over / (1 + over * (1 / (1 - KNEE) - 1 / (peak - KNEE))), 1) / (KNEE + over)
    return Color3DLUT(TABLE_SIDE, (light.clip(0, 1).T ** (1 / GAMMA)).astype(np.float32).ravel())
