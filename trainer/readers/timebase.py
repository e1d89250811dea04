"""The step and the gaps of a time or index column."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_GAP_STEPS = 1.5
_ROUNDING_STEPS = 2.5  # stamps rounded to a coarse unit advance by one unit or by two


@dataclass(frozen=True)
class Axis:
    """In the column's own unit."""

    start: float
    step: float
    error: float  # of `step`, relative, from the rounding of the stamps
    gaps: NDArray[np.int64]  # the samples that come after a jump
    is_whole: bool  # every value is an integer


def survey(blocks: Iterable[NDArray[np.float64]]) -> Axis | None:
    """None unless the values rise evenly, apart from rounding and a few jumps."""
    start, span, steps, spread, is_whole = np.nan, 0.0, 0, 0.0, True
    gaps, position = [], 0
    last, last_row = np.empty(0), np.empty(0, np.int64)
    usual = np.inf
    for block in blocks:
        known = np.flatnonzero(np.isfinite(block))
        values, rows = np.append(last, block[known]), np.append(last_row, known + position)
        position += len(block)
        if not len(values):
            continue
        start = values[0] if np.isnan(start) else start
        last, last_row = values[-1:], rows[-1:]
        is_whole = is_whole and not (values % 1).any()
        counts = np.diff(rows)
        advances = np.diff(values)
        each = advances / counts
        rising = each[each > 0]
        if len(rising) > 50 or (len(rising) and usual == np.inf):
            median, usual = np.quantile(rising, [0.5, 0.98], method="lower")
            if usual > _ROUNDING_STEPS * median:
                return None
        jumps = (each < 0) | (each > _GAP_STEPS * usual)
        gaps.append(rows[1:][jumps])
        if not jumps.all():
            span += advances[~jumps].sum()
            steps += int(counts[~jumps].sum())
            spread = max(spread, float(np.ptp(each[~jumps])))
    all_gaps = np.concatenate(gaps) if gaps else last_row
    if span <= 0 or len(all_gaps) > max(1, position // 50):
        return None
    error = spread * (len(all_gaps) + 1) / span + 1e-7
    return Axis(float(start), float(span / steps), float(error), all_gaps, bool(is_whole))
