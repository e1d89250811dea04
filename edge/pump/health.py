"""Whether a window came from a working sensor, and from a machine that moves."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from edge.basics.arrays import Floats

CLIPPED_SHARE = 0.005
_FLAT_PIECES = 8  # a constant eighth of a window is a dropout
_LARGEST = 1e9  # no sensor reads this in any unit, and float32 fourth powers end soon after
_SMALLEST = 1e-9
IMPACT_KURTOSIS = 5.0  # tones have 1.5 and noise 3
_FEWEST_STEPS = 16


class Defect(StrEnum):
    NON_FINITE = "non-finite"
    FLAT = "flat"
    CLIPPED = "clipped"


def find_defects(window: Floats, full_scales: Sequence[float | None]) -> list[Defect | None]:
    """What is wrong with each channel of (channels, samples)."""
    n = window.shape[1]
    starts = np.arange(0, n - n % _FLAT_PIECES, n // _FLAT_PIECES)
    highs = np.maximum.reduceat(window, starts, axis=1)
    lows = np.minimum.reduceat(window, starts, axis=1)
    tops, bottoms = highs.max(axis=1), lows.min(axis=1)
    flat = (highs == lows).any(axis=1).tolist()
    least = max(3.0, CLIPPED_SHARE * n)
    at_ends = np.count_nonzero(window == tops[:, None]) + np.count_nonzero(
        window == bottoms[:, None]
    )
    defects: list[Defect | None] = []
    for signal, top, bottom, dropout, full_scale in zip(
        window, tops.tolist(), bottoms.tolist(), flat, full_scales, strict=True
    ):
        if not -_LARGEST < bottom <= top < _LARGEST:
            defects.append(Defect.NON_FINITE)
        elif dropout or top - bottom < _SMALLEST:
            defects.append(Defect.FLAT)
        elif (full_scale and _at_full_scale(signal, max(top, -bottom), full_scale, least)) or (
            at_ends >= least and _piled_up(signal, top, bottom, least)
        ):
            defects.append(Defect.CLIPPED)
        else:
            defects.append(None)
    return defects


def has_impacts(centred: Floats) -> bool:
    """Whether one channel (samples,) has impacts in most of its quarters, unlike a single knock."""
    squares = centred[: len(centred) // 4 * 4].reshape(4, -1).astype(np.float64) ** 2
    kurtosis = (squares**2).mean(axis=1) / squares.mean(axis=1) ** 2
    # At rest, a coarse converter's rare steps look like impacts too.
    return bool(np.sort(kurtosis)[1] > IMPACT_KURTOSIS) and len(np.unique(centred)) > _FEWEST_STEPS


def _at_full_scale(signal: Floats, peak: float, full_scale: float, least: float) -> bool:
    """Float files may exceed their nominal full scale, so only samples close to it count."""
    if peak < 0.998 * full_scale:
        return False
    return bool(np.count_nonzero(np.abs(np.abs(signal) / full_scale - 1) <= 0.002) >= least)


def _piled_up(signal: Floats, top: float, bottom: float, least: float) -> bool:
    """A coarse converter repeats its extreme too, but less often than the values next to it."""
    for rail in (top, bottom):
        count = np.count_nonzero(signal == rail)
        if count >= least:
            depths = np.abs(signal[signal != rail] - rail)
            reach = max(0.025 * (top - bottom), 1.001 * float(depths.min()))
            if count > 1.5 * np.count_nonzero(depths <= reach) or reach >= top - bottom:
                return True
    return False
