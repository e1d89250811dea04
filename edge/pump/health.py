"""Whether a window came from a working sensor."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from edge.pump.arrays import Floats

CLIPPED_SHARE = 0.005
_FLAT_PIECES = 8  # a constant eighth of a window is a dropout
_LARGEST = 1e9  # no sensor reads this in any unit, and float32 fourth powers end soon after
_SMALLEST = 1e-9


class Defect(StrEnum):
    NON_FINITE = "non-finite"
    FLAT = "flat"
    CLIPPED = "clipped"


def find_defects(window: Floats, full_scales: Sequence[float | None]) -> list[Defect | None]:
    """What is wrong with each channel of (channels, samples)."""
    n = window.shape[1]
    starts = np.arange(_FLAT_PIECES) * n // _FLAT_PIECES
    highs = np.maximum.reduceat(window, starts, axis=1)
    lows = np.minimum.reduceat(window, starts, axis=1)
    tops, bottoms = highs.max(axis=1).tolist(), lows.min(axis=1).tolist()
    flat = (highs == lows).any(axis=1).tolist()
    least = max(3.0, CLIPPED_SHARE * n)
    defects: list[Defect | None] = []
    for signal, top, bottom, dropout, full_scale in zip(
        window, tops, bottoms, flat, full_scales, strict=True
    ):
        if not -_LARGEST < bottom <= top < _LARGEST:
            defects.append(Defect.NON_FINITE)
        elif dropout or top - bottom < _SMALLEST:
            defects.append(Defect.FLAT)
        elif _clipped(signal, top, bottom, full_scale, least):
            defects.append(Defect.CLIPPED)
        else:
            defects.append(None)
    return defects


def _clipped(
    signal: Floats, top: float, bottom: float, full_scale: float | None, least: float
) -> bool:
    # Float files may exceed their nominal full scale, so only samples close to it count.
    if full_scale and max(top, -bottom) >= 0.99 * full_scale:
        at_rail = np.abs(np.abs(signal) - full_scale) <= 0.002 * full_scale
        if np.count_nonzero(at_rail) >= least:
            return True
    for rail in (top, bottom):
        count = np.count_nonzero(signal == rail)
        if count >= least:
            # A coarse converter repeats its extreme too, but less often than the values below it.
            depths = np.abs(signal[signal != rail] - rail)
            reach = max(0.025 * (top - bottom), 1.001 * float(depths.min()))
            if count > 1.5 * np.count_nonzero(depths <= reach) or reach >= top - bottom:
                return True
    return False
